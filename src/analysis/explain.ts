import { unique } from '../core/collections.js'
import { formatPlace } from '../core/problem.js'
import { type Reason, Refusal } from '../core/refusal.js'
import { earlierLinks, needsLiveWork } from '../policy/chain-checks.js'
import { decide } from '../policy/decide.js'
import { outcomeOf } from '../policy/described-call.js'
import type { Facts } from '../policy/facts.js'
import type { Policy } from '../policy/model.js'
import { type FailedCheck, failedCheck } from './failed-check.js'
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

/** A check with `isMade` needs a fact that not every call has, and must not be shown as passed without it. */
type Check = readonly [
  failures: readonly FailedCheck[],
  check: string,
  isMade?: (policy: Policy, facts: Facts) => boolean,
]

/** In the order in which `decide` makes them. */
const CHECKS: readonly Check[] = [
  [['unknown_caller'], 'The policy knows the caller'],
  [['not_found'], 'The target exists for this caller'],
  [['deny'], 'No deny rule matches anyone in the chain'],
  [['chain_required', 'chain_invalid'], 'The caller starts chains, or has a good ticket'],
  [['revoked'], 'No revocation stops the call'],
  [['chain_ended'], "The ticket's work has not ended, or the call may outlive it"],
  [['chain_too_deep'], 'The chain is within maxHops'],
  [['chain_loop'], 'The target is within maxVisits'],
  [['chain_budget'], 'The chain is within maxCallsPerChain'],
  [['task_not_found'], "Any task or session named is the caller's own"],
  [
    ['link'],
    "The chain's earlier calls are still allowed",
    (policy, facts) => Boolean(needsLiveWork(facts)) && earlierLinks(policy, facts).length > 0,
  ],
  [['not_allowed'], 'An allow rule covers the call and its tenants'],
  [
    ['unlisted'],
    'The policy lists every skill that the agent may choose',
    (_, facts) => Boolean(facts.unlistedSkills?.length),
  ],
  [['not_delegable'], 'The skill being served may make the call'],
  [['never'], 'No never rule matches anyone in the chain'],
  [['bad_input'], 'The declared inputs are there'],
  [['missing_scope'], 'The caller holds the scopes'],
  [['webhook_refused'], 'Any webhook is on the allow-list'],
]

export function explain(policy: Policy, facts: Facts): Explanation {
  const decision = decide(policy, facts)
  const refusal = decision instanceof Refusal ? decision : undefined
  const failure = refusal && failedCheck(policy, facts, refusal)
  const checks = CHECKS.filter(([, , isMade]) => isMade?.(policy, facts) ?? true)
  const failedAt = failure === undefined ? checks.length : checks.findIndex(([failures]) => failures.includes(failure))
  const rules =
    decision instanceof Refusal
      ? [...policy.rules, ...policy.requirements].filter(({ id }) => id === decision.fields.rule)
      : unique(decision.rules)
  return {
    outcome: outcomeOf(decision),
    checks: checks.map(([, check], at) => ({
      check,
      result: at < failedAt ? 'passed' : at === failedAt ? 'failed' : 'not reached',
    })),
    cause: refusal && (refusal.fields.detail ?? refusal.message),
    rules: rules.map(({ id, place, why }) => ({ id, at: formatPlace(place), source: place.source.trim(), why })),
    changes: smallestChange(policy, facts),
  }
}
