import { unique } from '../core/collections.js'
import { formatPlace } from '../core/problem.js'
import { type Reason, Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import { outcomeOf } from '../policy/described-call.js'
import type { Facts } from '../policy/facts.js'
import type { Policy } from '../policy/model.js'
import { smallestChange } from './remedies.js'

export interface Explanation {
  readonly outcome: Reason | 'allow'
  readonly checks: readonly { readonly check: string; readonly result: 'passed' | 'failed' | 'not reached' }[]
  readonly cause: string | undefined
  /** The rules that decided. */
  readonly rules: readonly {
    readonly id: string
    readonly at: string
    readonly source: string
    readonly why: string | undefined
  }[]
  readonly changes: readonly string[]
}

/** In the order in which `decide` makes them, each by the reason that it gives. */
const CHECKS: readonly (readonly [failures: readonly string[], check: string])[] = [
  [['unknown_caller'], 'The policy knows the caller'],
  [['not_found'], 'The target exists for this caller'],
  [['deny'], 'No deny rule matches anyone in the chain'],
  [['chain_required', 'chain_invalid'], 'The caller starts chains, or has a good ticket'],
  [['chain_too_deep'], 'The chain is within maxHops'],
  [['chain_loop'], 'The target is within maxVisits'],
  [['chain_budget'], 'The chain is within maxCallsPerChain'],
  [['task_not_found'], "Any task or session named is the caller's own"],
  [['not_allowed'], 'An allow rule covers the call and its tenants'],
  [['not_delegable'], 'The skill being served may make the call'],
  [['never'], 'No never rule matches anyone in the chain'],
  [['bad_input'], 'The declared inputs are there'],
  [['missing_scope'], 'The caller holds the scopes'],
  [['webhook_refused'], 'Any webhook is on the allow-list'],
]

export function explain(policy: Policy, facts: Facts): Explanation {
  const decision = decide(policy, facts)
  const refusal = decision instanceof Refusal ? decision : undefined
  const failure = refusal?.reason === 'denied' ? refusal.fields.rule?.split('.', 1)[0] : refusal?.reason
  const failedAt = failure === undefined ? CHECKS.length : CHECKS.findIndex(([failures]) => failures.includes(failure))
  const rules =
    decision instanceof Refusal
      ? [...policy.rules, ...policy.requirements].filter(({ id }) => id === decision.fields.rule)
      : unique(decision.rules)
  return {
    outcome: outcomeOf(decision),
    checks: CHECKS.map(([, check], at) => ({
      check,
      result: at < failedAt ? 'passed' : at === failedAt ? 'failed' : 'not reached',
    })),
    cause: refusal && (refusal.fields.detail ?? refusal.message),
    rules: rules.map(({ id, place, why }) => ({ id, at: formatPlace(place), source: place.source.trim(), why })),
    changes: smallestChange(policy, facts),
  }
}
