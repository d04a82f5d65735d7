import { unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import type { Allow } from '../policy/decide.js'
import type { Policy, Rule } from '../policy/model.js'

/** A rule of any kind, `require` included. */
export type NamedRule = Pick<Rule, 'id' | 'place' | 'why'>

/** Empty for a refusal that comes from a limit, or from the lack of a grant. */
export function decidingRules(policy: Policy, decision: Allow | Refusal): NamedRule[] {
  if (!(decision instanceof Refusal)) return unique(decision.rules)
  const { rule } = decision.fields
  return rule === undefined ? [] : [...policy.rules, ...policy.requirements].filter(({ id }) => id === rule)
}

export const causeOf = ({ fields, message }: Refusal) => fields.detail ?? message
