import { LRUCache } from 'lru-cache'
import type { Facts } from '../policy/facts.js'
import type { ReadRecord } from './audit-reader.js'

/** Memory stays bounded whatever the log's size. */
const MAX_OPEN_CHAINS = 200_000

/** How many delegated calls each chain would have made under a candidate policy. */
export class Budgets {
  readonly #chains = new LRUCache<string, { were: number; wouldBe: number }>({ max: MAX_OPEN_CHAINS })

  /** The facts, with the candidate's count. */
  recount({ chainId = '' }: ReadRecord, facts: Facts): Facts {
    const { chain, intent } = facts
    const allowed = this.#chains.get(chainId)
    if (!allowed || intent !== 'work' || chain.ticket !== 'live') return facts
    // A record with `links` holds the gateway's own count. One of version 0.1 holds it only once the budget is spent.
    const calls = chain.links
      ? Math.max(0, chain.calls + allowed.wouldBe - allowed.were)
      : Math.max(chain.calls, allowed.wouldBe)
    return { ...facts, chain: { ...chain, calls } }
  }

  note({ chainId, decision }: ReadRecord, { chain, intent }: Facts, wouldSpend: boolean): void {
    if (chainId === undefined || intent !== 'work') return
    // A first caller's follow-up keeps the chain's id, and gets a fresh budget.
    if (chain.ticket === 'none' && wouldSpend) this.#chains.delete(chainId)
    if (chain.ticket !== 'live') return
    const { were = 0, wouldBe = 0 } = this.#chains.get(chainId) ?? {}
    this.#chains.set(chainId, { were: were + Number(decision === 'allow'), wouldBe: wouldBe + Number(wouldSpend) })
  }
}
