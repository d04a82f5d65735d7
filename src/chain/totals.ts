// Which of the store's sums a call adds to.
import { tenantOf } from '../core/names.js'
import { sha256 } from '../core/text.js'
import { callersOf, type Facts } from '../policy/facts.js'
import type { Spend } from '../policy/totals.js'
import { chainSum } from '../store/chain-sums.js'
import type { Addition } from '../store/sums.js'

export interface Spender {
  readonly facts: Facts
  readonly chainId: string
  /** No ticket that the chain has now, or gains by this call, is live after this. */
  readonly until: number
  /** The key of the chain's person. */
  readonly person: string | undefined
}

export function additionOf({ total, amount, max }: Spend, { facts, chainId, until, person }: Spender): Addition {
  const { key, per, every } = total
  if (every === undefined) return { ...chainSum(chainId, key, until), amount, max }
  // Replicas must agree on a period, so it follows the wall clock.
  const expiresAt = (Math.floor(facts.now / every) + 1) * every
  const tenant = tenantOf(callersOf(facts)[0] ?? facts.caller)
  const whose = per === 'person' ? person : per === 'caller' ? facts.caller : undefined
  const account = sha256(JSON.stringify([tenant, whose])).slice(0, 22)
  return { name: `${per} ${account} ${key} ${every} ${expiresAt}`, expiresAt, amount, max }
}
