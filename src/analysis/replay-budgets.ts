import { LRUCache } from 'lru-cache'
import type { Facts } from '../policy/facts.js'
import type { ReadRecord } from './audit-reader.js'
import type { Bound, GoesOn } from './candidate-memory.js'

/** Memory stays bounded whatever the log's size. */
const MAX_OPEN_CHAINS = 200_000

/** Of a chain's delegated calls: how many would have gone on, and by how many that exceeds those that did. */
interface Count {
  readonly calls: number
  readonly extra: number
}

const NO_CALLS: Count = { calls: 0, extra: 0 }

/** How many delegated calls each chain would have made under a candidate policy. */
export class Budgets {
  readonly #chains = new LRUCache<string, Record<Bound, Count>>({ max: MAX_OPEN_CHAINS })

  /** The facts, with the candidate's count. */
  recount({ chainId = '' }: ReadRecord, facts: Facts, bound: Bound): Facts {
    const { chain, intent } = facts
    const count = this.#chains.get(chainId)?.[bound]
    if (!count || intent !== 'work' || chain.ticket !== 'live') return facts
    // A record with `links` holds the gateway's own count. One of version 0.1 holds it only once the budget is spent.
    const calls = chain.links ? Math.max(0, chain.calls + count.extra) : Math.max(chain.calls, count.calls)
    return { ...facts, chain: { ...chain, calls } }
  }

  note({ chainId, decision }: ReadRecord, { chain, intent }: Facts, wouldSpend: GoesOn): void {
    if (chainId === undefined || intent !== 'work') return
    const { least = NO_CALLS, most = NO_CALLS } = this.#chains.get(chainId) ?? {}
    if (chain.ticket === 'live') {
      const add = ({ calls, extra }: Count, one: number) => ({
        calls: calls + one,
        extra: extra + one - Number(decision === 'allow'),
      })
      this.#chains.set(chainId, { least: add(least, Number(wouldSpend === true)), most: add(most, wouldSpend ? 1 : 0) })
    }
    // A first caller's follow-up keeps the chain's id, and gets a fresh budget.
    if (chain.ticket !== 'none' || !this.#chains.has(chainId)) return
    if (wouldSpend === true) this.#chains.delete(chainId)
    if (wouldSpend === 'maybe') {
      this.#chains.set(chainId, {
        least: { calls: 0, extra: Math.min(0, least.extra) },
        most: { calls: most.calls, extra: Math.max(0, most.extra) },
      })
    }
  }
}
