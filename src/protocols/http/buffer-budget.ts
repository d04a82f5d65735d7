// Bodies that are held in memory share a third of the budget, and are charged there for what has arrived. One that
// outgrows its share needs a reservation, from the rest, for all that it may become, so that half-received ones cannot
// block each other. A tenant has one reservation at a time. That one may be waiting for another hop of its own chain,
// so other hops may borrow one each, beyond the budget.
// While another tenant waits, a slow body's reservation shrinks to what has arrived, and it needs a new turn to grow.
// Such bodies hold at most one reservation's worth together, so any of them can still finish.
// Open calls need memory too. While there are many, the budget is lean: bodies get about half of it.
import { entry } from '../../core/collections.js'
import { Turns } from '../../core/turns.js'

/** A body of this size costs less than its connection does, and is not counted. */
export const UNCOUNTED_BYTES = 8 * 1024
/** The same for a caller that has many calls waiting, since thousands more may be about to. */
const UNCOUNTED_IN_A_CROWD = 2 * 1024
/** Each waiting call keeps what its socket had already read. */
const MAX_WAITING = 1024
/** How long a reservation keeps room that it has not filled from another tenant. */
const TURN_MS = 1000
/** How long a very large body may keep what it has filled from another tenant. */
const OVERDUE_MS = 10_000

/** What a lean budget leaves of the shared part, and of the second reservation. */
const LEAN_SHARED = 1 / 4
const LEAN_SECOND = 1 / 3
/** A tenant with less than this of the shared part does not wait for others' bodies to shrink to a lean budget. */
const MODEST = 1 / 64

/** Room for one body. Its promises never reject, and resolve early if the call ends or the room is released. */
export interface Room {
  /** For a body that is still arriving. Gives a promise if the source must pause until there is room for `size` in all. */
  grow(size: number): Promise<void> | undefined
  /** For a body that is whole. A smaller size than before never waits. */
  hold(size: number): Promise<void> | undefined
  /** The room may be used again afterwards. */
  release(): void
  /** Whether it has part of a reservation, for which others may be waiting. */
  isReserved?(): boolean
  /** Of the tenant that pays, for the work on the body. */
  readonly turns?: Turns
}

export interface Payer {
  readonly tenant: string
  readonly caller: string
  /** How many calls of its chain lie above this one. */
  readonly hop?: number | undefined
}

class Usage {
  bytes = 0
  waiting = 0
  /** When it last had a reservation. */
  servedAt = 0
}

class Tenant extends Usage {
  readonly callers = new Map<string, Usage>()
  hasReservation = false
  /** Where it has a reservation, its own or a borrowed one. */
  readonly hops = new Set<number>()
  readonly turns = new Turns()
}

/** Each may have only a part of what is still free, so that something is always left for a newcomer. */
const isFair = (free: number, tenants: number, callers: number) => callers <= 2 * (free - tenants)

/** Smaller bodies may go further into what is free, so that a caller's large ones do not hold them up. */
const reachOf = (size: number) => (size <= 64 * 1024 ? 2 : size <= 1024 * 1024 ? 1 : 0.5)

interface Want {
  readonly room: Room
  readonly size: number
  /** The most that the body can become. */
  readonly limit: number
  readonly resume: () => void
}

export class BufferBudget {
  readonly shared = new Usage()
  readonly reserved = new Usage()
  readonly borrowed = new Usage()
  readonly queue = new Set<Lease>()
  /** Those with a reservation that is not borrowed. */
  readonly holders = new Set<Lease>()
  isLean = () => false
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

  /** Lets waiting bodies go on. Reservations go round the tenants, and round the callers of each. */
  admit(): void {
    if (!this.#admitAll() || this.#review) return
    this.#review = setTimeout(() => {
      this.#makeWay()
      this.#review = undefined
      this.admit()
    }, TURN_MS / 4).unref()
  }

  /** Gives the call whose turn it is, if other tenants' reservations leave no room for it. */
  #admitAll(): Lease | undefined {
    while (this.queue.size > 0) {
      let next: Lease | undefined
      for (const lease of this.queue) {
        lease.retry()
        if (!this.queue.has(lease)) continue
        if (!lease.isShrunk && (lease.tenant.hops.has(lease.hop) || lease.borrow() || lease.tenant.hasReservation))
          continue
        if (!next || isBefore(lease, next)) next = lease
      }
      if (!next?.reserve()) return next
      next.tenant.servedAt = next.caller.servedAt = ++this.#reservations
    }
    return undefined
  }

  #makeWay(): void {
    if (!this.#admitAll()) return
    let shrunk = 0
    for (const holder of this.holders) if (holder.isShrunk) shrunk += holder.reserved
    for (const holder of this.holders) shrunk += holder.shrink(shrunk)
    const next = this.#admitAll()
    if (!next) return
    const overdue = [...this.holders].filter((holder) => holder !== next && holder.isOverdue)
    overdue.sort((a, b) => b.reserved - a.reserved)[0]?.onOverdue?.()
  }
}

const isBefore = (a: Lease, b: Lease) =>
  (a.tenant.servedAt - b.tenant.servedAt || a.caller.servedAt - b.caller.servedAt) < 0

/** One call's part of the budget. */
export class Lease {
  /** Ends the call, whose body has kept another tenant waiting for too long. */
  onOverdue: (() => void) | undefined
  /** Its reservation covers only what has arrived. */
  isShrunk = false
  #sizes: Map<Room, number> | undefined
  #wants: Want[] = []
  #held = 0
  #reserved = 0
  #reservedAt = 0
  #turnAt = 0
  /** Where the reservation is from. */
  #pool: Usage | undefined
  /** Under a reservation, the bodies of one call arrive one at a time. */
  #arriving: Room | undefined
  #ended = false
  /** Bodies that are being read. */
  #readings = 0

  constructor(
    private readonly budget: BufferBudget,
    readonly tenant: Tenant,
    readonly caller: Usage,
    readonly hop: number,
    private readonly capacity: number,
  ) {}

  /** So many of the caller's calls are waiting that it should start no more. */
  get isCrowded(): boolean {
    const { waiting } = this.caller
    return waiting > 0 && !isFair((MAX_WAITING - this.budget.shared.waiting) / 2, this.tenant.waiting, waiting)
  }

  get reserved(): number {
    return this.#reserved
  }

  /** Under default limits no request is this large, so only a reply to a slow reader or from a slow upstream can be. */
  get isOverdue(): boolean {
    return this.#held > this.#largest / 3 && performance.now() - this.#reservedAt > OVERDUE_MS
  }

  /** For work of the same payer that may outlast this call. */
  another(): Lease {
    return new Lease(this.budget, this.tenant, this.caller, this.hop, this.capacity)
  }

  /** For a body of at most `limit` bytes. */
  room(limit: number): Room {
    const whole = () => {
      if (this.#arriving !== room) return
      this.#arriving = undefined
      this.retry()
    }
    const room: Room = {
      turns: this.tenant.turns,
      grow: (size) => this.#grow(room, size, limit),
      hold: (size) => {
        if (size >= (this.#sizes?.get(room) ?? 0)) return this.#grow(room, size, limit)?.then(whole) ?? void whole()
        if (this.#ended) return undefined
        this.#resize(room, size)
        whole()
        this.#unreserve()
        this.budget.admit()
        return undefined
      },
      isReserved: () => this.#pool !== undefined && this.#sizes?.has(room) === true,
      release: () => {
        if (this.#wants.length > 0) this.#resume((want) => want.room === room)
        void room.hold(0)
      },
    }
    return room
  }

  /** What is held now only has to be written, so a slow reader keeps no more than that. */
  trim(): void {
    if (!this.#pool || this.#arriving) return
    this.#reserveJust(Math.min(this.#reserved, this.#held))
    this.#unreserve()
    this.budget.admit()
  }

  /** Gives up unfilled room once its turn is over, unless the `others` that did so keep too much. Gives what it keeps. */
  shrink(others: number): number {
    const isDue = !this.isShrunk && this.#reserved > this.#held && performance.now() - this.#turnAt >= TURN_MS
    if (!isDue || others + this.#held > this.#second) return 0
    this.isShrunk = true
    this.#reserveJust(this.#held)
    return this.#held
  }

  end(): void {
    this.#ended = true
    if (!this.#sizes) return
    this.#resume(() => true)
    if (this.#readings > 0) return
    for (const room of this.#sizes.keys()) this.#resize(room, 0)
    this.#unreserve()
    this.budget.admit()
  }

  /** Puts off the end, for work that goes on when the caller has left. */
  keepUntil(over: Promise<void>): void {
    this.#readings++
    void over.then(() => {
      this.#readings--
      if (this.#ended) this.end()
    })
  }

  /** For memory that is in use already, and so cannot wait. False if the caller's other calls leave no room for it. */
  charge(size: number): boolean {
    if (this.#ended) return true
    if (!this.#pool && this.caller.bytes > this.#held && !this.#fitsShare(size, 0)) return false
    this.#sizes ??= new Map()
    this.#resize(this.room(size), size)
    return true
  }

  /** Counts the call among the waiting ones, or stops doing so. */
  countWaiting(by: 1 | -1): void {
    for (const usage of [this.budget.shared, this.tenant, this.caller]) usage.waiting += by
  }

  retry(): void {
    if (this.#wants.length > 0) this.#resume(({ room, size }) => this.#take(room, size))
  }

  /** False if the call must wait for other reservations to end. */
  reserve(): boolean {
    const fits = this.budget.reserved.bytes - this.#reserved + this.#wanted <= this.#largest + this.#second
    // Bodies that shrank before the budget turned lean would wait for each other for ever.
    if (!fits && !(this.isShrunk && [...this.budget.holders].every(({ isShrunk }) => isShrunk))) return false
    this.#turnAt = performance.now()
    if (!this.#pool) this.#reservedAt = this.#turnAt
    this.isShrunk = false
    this.tenant.hasReservation = true
    this.budget.holders.add(this)
    this.#reserveFrom(this.budget.reserved)
    return true
  }

  /** False if no other hop holds up this one, or too much is borrowed already. */
  borrow(): boolean {
    const { borrowed } = this.budget
    if (this.tenant.hops.size === 0 || borrowed.bytes > this.#largest / 2) return false
    this.#reserveFrom(borrowed)
    return true
  }

  get #largest(): number {
    return Math.floor(this.capacity / 3)
  }

  /** The room beside the largest reservation, so that one tenant cannot keep the others waiting. */
  get #second(): number {
    return this.#largest * (this.budget.isLean() ? LEAN_SECOND : 1)
  }

  get #wanted(): number {
    return Math.min(this.#largest, Math.max(...this.#wants.map(({ limit }) => limit)))
  }

  #reserveFrom(pool: Usage): void {
    if (!this.#pool) this.#share(-this.#held)
    this.#pool = pool
    this.#reserveJust(this.#wanted)
    this.tenant.hops.add(this.hop)
    this.retry()
  }

  #reserveJust(size: number): void {
    if (this.#pool) this.#pool.bytes += size - this.#reserved
    this.#reserved = size
  }

  #grow(room: Room, size: number, limit: number): Promise<void> | undefined {
    const isUncounted = size <= UNCOUNTED_IN_A_CROWD || (size <= UNCOUNTED_BYTES && !this.isCrowded)
    if (isUncounted || this.#ended || this.#take(room, size)) return undefined
    return new Promise((resume) => {
      if (this.#wants.push({ room, size, limit, resume }) === 1) this.#queue(1)
      if (this.isShrunk || !this.tenant.hops.has(this.hop)) this.budget.admit()
    })
  }

  #take(room: Room, size: number): boolean {
    this.#sizes ??= new Map()
    const more = size - (this.#sizes.get(room) ?? 0)
    if (more <= 0) return true
    if (this.#pool) {
      this.#arriving ??= room
      if (this.#arriving !== room || (this.isShrunk && this.#held + more > this.#reserved)) return false
    } else if (!this.#fitsShare(more, size)) return false
    this.#resize(room, size)
    return true
  }

  #resize(room: Room, size: number): void {
    const more = size - (this.#sizes?.get(room) ?? 0)
    if (size > 0) this.#sizes?.set(room, size)
    else this.#sizes?.delete(room)
    this.#held += more
    if (!this.#pool) this.#share(more)
  }

  #fitsShare(more: number, size: number): boolean {
    const whole = this.capacity / 3
    const isLean = this.tenant.bytes + more > whole * MODEST && this.budget.isLean()
    const free = (whole * (isLean ? LEAN_SHARED : 1) - this.budget.shared.bytes - more) * reachOf(size)
    return isFair(free, this.tenant.bytes + more, this.caller.bytes + more)
  }

  /** Ends the reservation, if what is left can do without. */
  #unreserve(): void {
    const held = this.#held
    if (!this.#pool || (held > UNCOUNTED_BYTES && (this.#arriving || !this.#fitsShare(held, held)))) return
    this.#reserveJust(0)
    if (this.budget.holders.delete(this)) this.tenant.hasReservation = false
    this.tenant.hops.delete(this.hop)
    this.#pool = undefined
    this.isShrunk = false
    this.#arriving = undefined
    this.#share(held)
  }

  #share(bytes: number): void {
    this.budget.shared.bytes += bytes
    this.tenant.bytes += bytes
    this.caller.bytes += bytes
  }

  #resume(mayGo: (want: Want) => boolean): void {
    if (this.#wants.length === 0) return
    this.#wants = this.#wants.filter((want) => !mayGo(want) || want.resume())
    if (this.#wants.length === 0) this.#queue(-1)
  }

  #queue(by: 1 | -1): void {
    if (by > 0) this.budget.queue.add(this)
    else this.budget.queue.delete(this)
    this.countWaiting(by)
  }
}
