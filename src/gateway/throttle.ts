import { setTimeout as sleep } from 'node:timers/promises'
import { LRUCache } from 'lru-cache'
import type { Person } from '../chain/person.js'
import type { Ticket } from '../chain/ticket.js'
import { tenantOf } from '../core/names.js'
import { Refusal } from '../core/refusal.js'
import type { Party, RateLimit } from '../policy/model.js'
import type { Store } from '../store/store.js'

const MAX_FAILURES_PER_SECOND = 100
const HOLD_BACK_MS = 1000
const STREAM_RETRY_SECONDS = 5

/** Who a call is counted against. */
export interface Payer {
  readonly caller: { readonly agent: Party }
  readonly ticket: Ticket | undefined
  readonly person: Person | undefined
}

/** The tenant that a call is for. A shared agent's work counts against that of its chain's first caller. */
export const originTenant = ({ caller, ticket }: Payer) => tenantOf(ticket?.origin.agent ?? caller.agent.name)

function accountOf({ id, per }: RateLimit, payer: Payer): string {
  if (per === 'person' && payer.person) return `person ${payer.person.key} ${id}`
  // A shared agent's work for each tenant is counted apart, so that one tenant cannot use up its allowance.
  return `${per === 'tenant' ? payer.caller.agent.tenant : payer.caller.agent.name} ${originTenant(payer)} ${id}`
}

const limited = ({ id }: RateLimit, retryAfter: number, message: string) =>
  new Refusal('rate_limited', { rule: id, retryAfter, message })

/** Applies the policy's `rateLimits`, and slows down whoever keeps failing to authenticate. */
export class Throttle {
  readonly #openStreams = new Map<string, number>()
  readonly #failures = new LRUCache<string, { second: number; count: number }>({ max: 10_000 })

  constructor(private readonly store: Store) {}

  async countRequest(payer: Payer, now: number): Promise<Refusal | undefined> {
    for (const limit of payer.caller.agent.rateLimits) {
      if (limit.requests === undefined) continue
      // Replicas must agree on a window, so it follows the wall clock.
      const expiresAt = (Math.floor(now / limit.every) + 1) * limit.every
      if (await this.store.count({ name: `rate ${accountOf(limit, payer)}`, expiresAt }, limit.requests)) continue
      return limited(limit, Math.ceil((expiresAt - now) / 1000), 'Too many requests.')
    }
    return undefined
  }

  /** Takes a place under each cap, and returns how to give them back. Counted on this replica. */
  openStream(payer: Payer): (() => void) | Refusal {
    const caps = payer.caller.agent.rateLimits.filter(({ streams }) => streams !== undefined)
    const full = caps.find((limit) => (this.#openStreams.get(accountOf(limit, payer)) ?? 0) >= (limit.streams ?? 0))
    if (full) return limited(full, STREAM_RETRY_SECONDS, 'Too many streams are open.')
    const adjust = (by: number) => {
      for (const account of caps.map((limit) => accountOf(limit, payer))) {
        const open = (this.#openStreams.get(account) ?? 0) + by
        if (open > 0) this.#openStreams.set(account, open)
        else this.#openStreams.delete(account)
      }
    }
    adjust(1)
    return () => adjust(-1)
  }

  /** Only failures wait, so honest callers behind the same proxy lose nothing. */
  holdBackFailure(address = ''): Promise<void> | undefined {
    const second = Math.floor(performance.now() / 1000)
    const known = this.#failures.get(address)
    const count = known?.second === second ? known.count + 1 : 1
    this.#failures.set(address, { second, count })
    return count > MAX_FAILURES_PER_SECOND ? sleep(HOLD_BACK_MS) : undefined
  }
}
