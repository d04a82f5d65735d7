// Bodies that are held in memory share a third of the budget, and are charged there for what has arrived. One that
// outgrows its share needs a reservation, from the rest, for all that it may become, so that half-received ones cannot
// block each other. A tenant has one reservation at a time. That one may be waiting for another hop of its own chain,
// so other hops may borrow one each, beyond the budget.
// While others wait, a slow body's reservation shrinks to what has arrived, and it needs a new turn to grow.
// Such bodies leave room for the largest reservation, so any of them can still finish.
// Open calls need memory too. While there are many, the budget is lean: bodies get about half of it.
import { entry } from '../../core/collections.js'
import { type Budget, LEAN_SHARED, Lease, type Pool, TURN_MS } from './lease.js'
import { Tenant, Usage } from './shares.js'

/** What a lean budget leaves of the second reservation. */
const LEAN_SECOND = 1 / 3

export interface Payer {
  readonly tenant: string
  readonly caller: string
  /** How many calls of its chain lie above this one. */
  readonly hop?: number | undefined
}

/** Decides whose turn it is for a reservation. */
export class BufferBudget implements Budget {
  readonly shared = new Usage()
  readonly reserved: Pool = { bytes: 0, holders: new Set(), spare: () => (this.isLean() ? LEAN_SECOND : 1) }
  readonly borrowed: Pool = { bytes: 0, holders: new Set(), spare: () => 1 / 2 }
  readonly queue = new Set<Lease>()
  openCalls = () => 0
  isLean = () => false
  readonly #pools = [this.reserved, this.borrowed]
  // Tenants and callers are those of the policy, so there are few.
  readonly #tenants = new Map<string, Tenant>()
  #reservations = 0
  #review: NodeJS.Timeout | undefined

  lease({ tenant: name, caller, hop = 0 }: Payer, capacity: number): Lease {
    const tenant = entry(this.#tenants, name, () => new Tenant())
    return new Lease(
      this,
      tenant,
      entry(tenant.callers, caller, () => new Usage()),
      hop,
      capacity,
    )
  }

  /** How much bodies have of what a lean budget would not give them, from 0 to 1. */
  excess(capacity: number): number {
    const third = capacity / 3
    const shared = Math.max(0, this.shared.bytes - third * LEAN_SHARED)
    const reserved = Math.max(0, this.reserved.bytes - third * (1 + LEAN_SECOND))
    return Math.min(1, (shared + reserved) / (third * (2 - LEAN_SHARED - LEAN_SECOND)))
  }

  admit(): void {
    if (this.queue.size === 0) return
    for (const { holders } of this.#pools) for (const holder of holders) holder.settle()
    for (const lease of this.queue) lease.retry()
    const isFull = this.#pools.filter((pool) => this.#admitTo(pool)).length > 0
    if (this.#review || !(isFull || [...this.queue].some((lease) => lease.awaitsValuesRoom))) return
    this.#review = setTimeout(() => {
      for (const pool of this.#pools) this.#makeWay(pool)
      this.#review = undefined
      this.admit()
    }, TURN_MS / 4).unref()
  }

  /** Reservations go round the tenants, and round the callers of each. Gives the call whose turn it is, if it must wait. */
  #admitTo(pool: Pool): Lease | undefined {
    for (;;) {
      const next = firstOf(this.queue, pool)
      if (!next) return undefined
      // What is in its way may be waiting too, and only finishing makes room.
      const admitted = next.fits(pool) ? next : firstOf(pool.holders, pool)
      if (!admitted || !(admitted.fits(pool) || isStuck(pool))) return next
      admitted.reserve(pool)
      admitted.tenant.servedAt = admitted.caller.servedAt = ++this.#reservations
      // It has left the shared part.
      for (const lease of this.queue) lease.retry()
    }
  }

  #makeWay(pool: Pool): void {
    if (!this.#admitTo(pool)) return
    const holders = [...pool.holders]
    let paused = sum(holders.filter(isPaused))
    for (const holder of holders) if (!isPaused(holder)) paused += holder.shrink(paused)
    const next = this.#admitTo(pool)
    if (!next) return
    const heldBy = ({ tenant }: Lease) =>
      holders.reduce((bytes, other) => bytes + (other.tenant === tenant ? other.held : 0), 0)
    const overdue = holders.filter((holder) => holder.tenant !== next.tenant && holder.isOverdue(heldBy(holder)))
    overdue.sort((a, b) => b.reserved - a.reserved)[0]?.onOverdue?.()
  }
}

const sum = (leases: Lease[]) => leases.reduce((bytes, { reserved }) => bytes + reserved, 0)

const isPaused = (holder: Lease) => holder.isShrunk || holder.needsReservation

/** Bodies that shrank before the budget turned lean would wait for each other for ever. */
const isStuck = ({ holders }: Pool) => [...holders].every(isPaused)

function firstOf(leases: Iterable<Lease>, pool: Pool): Lease | undefined {
  let first: Lease | undefined
  for (const lease of leases) if (lease.waitsFor(pool) && (!first || isBefore(lease, first))) first = lease
  return first
}

const isBefore = (a: Lease, b: Lease) =>
  (a.tenant.servedAt - b.tenant.servedAt || a.caller.servedAt - b.caller.servedAt) < 0
