// What a candidate policy would answer to one recorded call, given all that the log leaves open.
import { type Reason, Refusal } from '../core/refusal.js'
import { type Allow, decide } from '../policy/decide.js'
import { outcomeOf } from '../policy/described-call.js'
import type { Facts } from '../policy/facts.js'
import { skillsNeeded } from '../policy/lookup.js'
import type { Policy } from '../policy/model.js'
import type { ReadRecord } from './audit-reader.js'
import { type GoesOn, restsOnUnknown } from './candidate-memory.js'
import { mainRule } from './deciding-rules.js'

export const CANNOT_TELL = 'cannot_tell'

/** What may still stop a call that `decide` has allowed. */
const AFTER_DECIDE: ReadonlySet<string> = new Set<Reason>([
  'bad_request',
  'too_large',
  'rate_limited',
  'upstream_failed',
  'unavailable',
])

/** With a rule, it is `decide` that lacked an engine's answer or the chain's store. */
const lackedFact = ({ reason, rule }: ReadRecord) => reason === 'unavailable' && Boolean(rule)

const stoppedAnyway = (record: ReadRecord) => AFTER_DECIDE.has(record.reason ?? '') && !lackedFact(record)

/** What the policy of the day answered. */
export const outcomeBefore = (record: ReadRecord) => (stoppedAnyway(record) ? 'allow' : (record.reason ?? 'allow'))

export interface Answer {
  readonly after: string
  readonly rule: string | undefined
  readonly goesOn: GoesOn
  /** Whether the call would need its grants: it passes, may pass, or waits for an approver. */
  readonly needsGrants: boolean
  /** Absent where the possibilities disagree. */
  readonly decision?: Allow | Refusal
}

/** `possible` holds the facts that the call may have had. An empty list says that there are too many to try. */
export function answerTo(policy: Policy, record: ReadRecord, possible: readonly Facts[]): Answer {
  const answers = possible.map((facts) => answerWith(policy, record, facts))
  const [first] = answers
  if (first && answers.every(({ after, rule }) => after === first.after && rule === first.rule)) return first
  const mayGoOn = first ? answers.some(({ goesOn }) => goesOn) : !stoppedAnyway(record)
  const needsGrants = !first || answers.some((answer) => answer.needsGrants)
  return { after: CANNOT_TELL, rule: undefined, goesOn: mayGoOn && 'maybe', needsGrants }
}

function answerWith(policy: Policy, record: ReadRecord, facts: Facts): Answer {
  const decision = decide(policy, facts)
  const wasStopped = stoppedAnyway(record)
  if (!(decision instanceof Refusal))
    return { after: 'allow', rule: mainRule(decision)?.id, goesOn: !wasStopped, needsGrants: true, decision }

  const { rule, ask, awaits } = decision.fields
  const [before, after] = [outcomeBefore(record), outcomeOf(decision)]
  const refused = { after, rule, goesOn: false, needsGrants: Boolean(ask ?? awaits), decision }
  // It was stopped before any engine or approver was asked, and would be again.
  const neverAsked = wasStopped && (ask ?? awaits)
  // The policy wanted an approval then too, and the gateway could not ask for one.
  const noApprovals = record.policy === policy.hash && lackedFact(record) && after === 'approval_pending'
  if (after === before || neverAsked || noApprovals) return { ...refused, after: before }
  const isUnknown = after === 'bad_input' ? lacksInputs(policy, facts) : restsOnUnknown(decision, facts)
  return isUnknown ? { ...refused, after: CANNOT_TELL, goesOn: !wasStopped && 'maybe', needsGrants: true } : refused
}

function lacksInputs({ parties }: Policy, { target, skill, inputs = {} }: Facts): boolean {
  const party = parties.get(target)
  return party !== undefined && skillsNeeded(party, skill).some((one) => one.inputs.some(([name]) => !(name in inputs)))
}
