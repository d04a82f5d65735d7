// What a call does to its chain's memory, as the audit record tells it.
import type { Facts } from './facts.js'
import { memoryOf } from './memory.js'
import type { Policy, Total } from './model.js'

/** They take effect only if the call is allowed. */
export interface Effects {
  /** The marks that it sets. */
  readonly sets?: readonly string[] | undefined
  /** By id, what it adds to each total, as decimals. `key` changes when an edit makes the total start from zero. */
  readonly totals?: Readonly<Record<string, { amount: string; max: string; key: string }>> | undefined
}

export const sumKey = ({ key, every }: Total) => (every === undefined ? key : `${key}/${every}`)

export function effectsOf(policy: Policy, facts: Facts): Effects | undefined {
  const memory = memoryOf(policy, facts)
  if (!memory) return undefined
  const { sets, spends } = memory
  const totals = spends.map(({ total, amount, max }) => [total.id, { amount, max, key: sumKey(total) }])
  return {
    sets: sets.length > 0 ? sets : undefined,
    totals: totals.length > 0 ? Object.fromEntries(totals) : undefined,
  }
}
