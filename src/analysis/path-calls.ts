import { splitName } from '../core/names.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import { factsOf } from '../policy/described-call.js'
import type { Facts } from '../policy/facts.js'
import { skillsNeeded } from '../policy/lookup.js'
import type { Policy } from '../policy/model.js'

/** Each call of a path at its best: with good inputs, and a token that holds whatever is needed. */
export const callsAlong = (policy: Policy, path: readonly string[], now: number): Facts[] =>
  path.slice(1).map((step, at) => {
    const { agent, skill } = splitName(step)
    const target = policy.parties.get(agent)
    const scopes = target ? skillsNeeded(target, skill).flatMap((needed) => needed.scopes) : []
    return { ...factsOf(policy, { path: path.slice(0, at + 2), scopes }, now), intent: 'manage' }
  })

/** Where a chain of these calls would stop. Calls are numbered from 1. */
export function firstRefused(policy: Policy, calls: readonly Facts[]) {
  for (const [at, facts] of calls.entries()) {
    const refusal = decide(policy, facts)
    if (refusal instanceof Refusal) return { call: at + 1, facts, refusal }
  }
  return undefined
}
