import { unique } from '../core/collections.js'
import { formatPlace } from '../core/problem.js'
import { type Reason, Refusal } from '../core/refusal.js'
import { earlierLinks, needsLiveWork } from '../policy/chain-checks.js'
import { decide } from '../policy/decide.js'
import { type DescribedCall, factsOf, outcomeOf } from '../policy/described-call.js'
import { type Facts, INTENTS } from '../policy/facts.js'
import { skillsNeeded } from '../policy/lookup.js'
import type { Policy, Skill } from '../policy/model.js'
import { describeLack, type Lack } from '../policy/observe.js'
import { causeOf, decidingRules } from './deciding-rules.js'
import { type FailedCheck, failedCheck } from './failed-check.js'
import { type Membership, membershipsAt } from './memberships.js'
import { callsAlong, firstRefused } from './path-calls.js'
import type { Reading } from './recorded-texts.js'
import { type Proposal, smallestChange } from './remedies.js'

export interface Explanation extends Proposal {
  readonly outcome: Reason | 'allow'
  readonly checks: readonly {
    readonly check: string
    readonly result: 'passed' | 'observed' | 'failed' | 'not reached'
  }[]
  /** In words, all that the chain lacks and `unsafeObserve` lets it do without. Absent if there is nothing. */
  readonly observed?: readonly string[] | undefined
  readonly cause: string | undefined
  /** The rules that decided. */
  readonly rules: readonly {
    readonly id: string
    readonly at: string
    readonly source: string
    readonly why: string | undefined
  }[]
  /** The sets of people that the rules for this call name. */
  readonly people: readonly Membership[]
  /** An earlier call at which a described path stops. The outcome, checks and rules are then that call's. */
  readonly stoppedAt?: { readonly call: number; readonly step: string }
}

/** A check with `isMade` needs a fact that not every call has, and must not be shown as passed without it. */
type Check = readonly [
  failures: readonly FailedCheck[],
  check: string,
  isMade?: (policy: Policy, facts: Facts) => boolean,
]

function skillsOf({ parties }: Policy, { target, intent, skill }: Facts): readonly Skill[] {
  const party = parties.get(target)
  if (!party) return []
  return INTENTS[intent].skills === 'named' ? skillsNeeded(party, skill) : [...party.skills.values()]
}

const asksForPerson = (policy: Policy, facts: Facts) =>
  skillsOf(policy, facts).some(({ requirements }) => requirements.some(({ people }) => people.length > 0)) ||
  forWork(({ totals }) => totals.some(({ per }) => per === 'person'))(policy, facts)

const forWork = (hasRule: (skill: Skill) => boolean) => (policy: Policy, facts: Facts) =>
  facts.intent === 'work' && skillsOf(policy, facts).some(hasRule)

const asksForMatch = ({ requirements, totals }: Skill) =>
  requirements.some(({ equal }) => equal.length > 0) ||
  [...requirements, ...totals].some(({ startedAt }) => startedAt.length > 0)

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
  [['missing_person'], "The chain's person is one whom the require rules ask for", asksForPerson],
  [['not_matching'], "The call matches the chain's first call and its person", forWork(asksForMatch)],
  [
    ['unavailable'],
    "No rule needs marks or totals from another gateway's store",
    (_, facts) => Boolean(facts.foreignStore),
  ],
  [['over_total'], 'The call stays within every total', forWork(({ totals }) => totals.length > 0)],
  [['webhook_refused'], 'Any webhook is on the allow-list'],
  [
    ['vetoed', 'engine'],
    'Each engine that is asked lets the call pass',
    forWork(({ requirements }) => requirements.some(({ ask }) => ask.length > 0)),
  ],
  [
    ['approval_pending', 'approval_rejected'],
    'Any approval that the call needs is given',
    forWork(({ requirements }) => requirements.some(({ approvers }) => approvers.length > 0)),
  ],
]

/** A call that was made. Its facts say what is known of its chain. */
export const explain = (policy: Policy, facts: Facts): Explanation => ({
  ...judged(policy, facts),
  people: membershipsAt(policy, [facts]),
  ...smallestChange(policy, [facts]),
})

/** A recorded call. A change that only some possibilities of its texts need says so. */
export function explainReading(policy: Policy, { facts, possible, open }: Reading): Explanation {
  const explanation = explain(policy, facts)
  const needs = [explanation.changes, ...possible.slice(1).map((other) => smallestChange(policy, [other]).changes)]
  const isSure = (change: string) => needs.every((changes) => changes.includes(change))
  const all = unique(needs.flat())
  const unsure = all.filter((change) => !isSure(change))
  const qualified = unsure.map((change) => `depending on the text of ${open.join(' or ')}: ${change}`)
  return { ...explanation, changes: [...all.filter(isSure), ...qualified] }
}

/** A path that nobody has taken, so its earlier calls have to pass too. */
export function explainPath(policy: Policy, call: DescribedCall, now: number): Explanation {
  const last = factsOf(policy, call, now)
  const earlier = callsAlong(policy, call.path.slice(0, -1), now).map((facts) => ({ ...facts, person: last.person }))
  const refused = firstRefused(policy, earlier)
  return {
    ...(refused ? judged(policy, refused.facts) : judged(policy, last, lacksAlong(policy, earlier))),
    people: membershipsAt(policy, [...earlier, last]),
    ...smallestChange(policy, [...earlier, last]),
    ...(refused && { stoppedAt: { call: refused.call, step: call.path[refused.call] ?? '' } }),
  }
}

const lacksAlong = (policy: Policy, calls: readonly Facts[]): Lack[] =>
  calls.flatMap((facts, at) => {
    const decision = decide(policy, facts)
    return decision instanceof Refusal ? [] : decision.lacks.map((lack) => ({ ...lack, link: at + 1 }))
  })

const waivedCheck = ({ what, link }: Lack): FailedCheck =>
  link ? 'link' : what === 'mayCall' ? 'not_delegable' : 'not_allowed'

export const stopNote = ({ stoppedAt, outcome }: Explanation) =>
  stoppedAt &&
  `The chain would not get this far: the call to ${stoppedAt.step} is ${outcome}. The checks are those of call ${stoppedAt.call}.`

function judged(
  policy: Policy,
  facts: Facts,
  earlierLacks: readonly Lack[] = [],
): Omit<Explanation, keyof Proposal | 'people'> {
  const decision = decide(policy, facts)
  const refusal = decision instanceof Refusal ? decision : undefined
  const failure = refusal && failedCheck(policy, facts, refusal)
  const checks = CHECKS.filter(([, , isMade]) => isMade?.(policy, facts) ?? true)
  const failedAt = failure === undefined ? checks.length : checks.findIndex(([failures]) => failures.includes(failure))
  const rules = decidingRules(policy, decision)
  const lacks = decision instanceof Refusal ? [] : [...earlierLacks, ...decision.lacks]
  const passed = (failures: Check[0]) =>
    lacks.some((lack) => failures.includes(waivedCheck(lack))) ? 'observed' : 'passed'
  return {
    outcome: outcomeOf(decision),
    observed: lacks.length > 0 ? lacks.map(describeLack) : undefined,
    checks: checks.map(([failures, check], at) => ({
      check,
      result: at < failedAt ? passed(failures) : at === failedAt ? 'failed' : 'not reached',
    })),
    cause: refusal && causeOf(refusal),
    rules: rules.map(({ id, place, why }) => ({ id, at: formatPlace(place), source: place.source.trim(), why })),
  }
}
