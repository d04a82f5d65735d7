import { unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import type { Allow } from '../policy/decide.js'
import type { Policy, Rule } from '../policy/model.js'
import { observingRule } from '../policy/observe.js'

/** A rule of any kind, `require` included. */
export type NamedRule = Pick<Rule, 'id' | 'place' | 'why'>

/** The target's `unsafeObserve`, if this very call passed only by it. */
export const observedBy = ({ lacks, target }: Allow): Rule[] =>
  lacks.some(({ link }) => link === undefined) ? [observingRule(target)] : []

/** The one rule to cite for an allowed call. */
export const mainRule = (allow: Allow): Rule | undefined => observedBy(allow)[0] ?? allow.rules[0]

/** Empty for a refusal that comes from a limit, or from the lack of a grant. */
export function decidingRules(policy: Policy, decision: Allow | Refusal): NamedRule[] {
  if (!(decision instanceof Refusal)) return [...observedBy(decision), ...unique(decision.rules)]
  const { rule } = decision.fields
  return rule === undefined
    ? []
    : [...policy.rules, ...policy.requirements, ...policy.totals].filter(({ id }) => id === rule)
}

export const causeOf = ({ fields, message }: Refusal) => fields.detail ?? message
