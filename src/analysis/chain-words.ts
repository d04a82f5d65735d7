// The words for a chain's view, the same in the terminal and on the page.
import { describeDuration } from '../core/text.js'
import type { Ruling } from './chain-log.js'
import { type ChainCall, type ChainView, calledIn } from './chain-view.js'

type Outcome = NonNullable<ChainCall['outcomes']>[number]

export const PARTIAL = 'Some records of this chain are missing, so its calls, marks and totals may be incomplete.'
export const NO_OUTCOME = 'no outcome on record'
export const NO_REVOKE = 'This id cannot be revoked. Chains of version 0.1 ended with the upgrade.'

const DOUBTS = {
  missing: 'the call that led here is missing',
  guessed: 'placed by a guess, as this record does not name its parent',
}

const RESULTS = new Map([
  ['task', 'answered'],
  ['message', 'answered with a message'],
  ['tool_result', 'the tool answered'],
  ['tool_error', 'the tool answered with an error'],
  ['input_required', 'the tool asked for more input'],
  ['protocol_error', 'answered with an error'],
  ['failed', 'ended by the gateway'],
  ['caller_left', 'the caller left'],
  ['still_working', 'the stream closed'],
])

const UNFINISHED = new Map([
  ['submitted', 'not yet started'],
  ['working', 'still running'],
  ['input_required', 'waiting for input'],
  ['auth_required', 'waiting for authorization'],
  ['unknown', 'in an unknown state'],
])

const describeRuling = ({ decision, by, why }: Ruling) =>
  `${decision === 'approve' ? 'approved' : 'rejected'} by ${by.sub}${why ? ` (${why})` : ''}`

function describeApprover({ caller, operation, decision, approval }: ChainCall): string {
  const who = caller ?? 'unidentified'
  if (decision === 'deny') return `${who} tried to ${operation === 'DecideApproval' ? 'decide' : 'read'} the request`
  return approval?.decisions?.map(describeRuling).join(', ') ?? `request read by ${who}`
}

export function titleOf(call: ChainCall): string {
  if (call.kind === 'approver') return describeApprover(call)
  return `${call.kind === 'failure' ? 'then stopped: ' : ''}${call.caller ?? 'unidentified'} → ${calledIn(call)}`
}

export function describeOutcome({ result, state, code, reason, late, durationMs }: Outcome): string {
  const took = durationMs < 1 ? 'under 1ms' : describeDuration(Math.round(durationMs))
  const unfinished = state && UNFINISHED.get(state)
  const lost = late ? ', which the caller never got' : ''
  if (result === 'task' && state && !unfinished) return `task ${state} in ${took}${lost}`
  const cause = code ?? reason
  const what = `${RESULTS.get(result) ?? result}${cause === undefined ? '' : ` (${cause})`}`
  return `${what} after ${took}${state ? `, with the task ${unfinished ?? state}` : ''}${lost}`
}

export const describeRevocation = (time: string) => `A revocation has stopped calls of this chain, first at ${time}.`

/** A person's revocation, or that of a chain whose task this one joined, need not stop all of this chain. */
export const REVOKED_ALREADY =
  'The records do not say whether this chain, its person or another chain was revoked. To be sure that this one stops for good'

export const notesOn = ({ operation, task, rule, observed, sets, adds, approval, doubt }: ChainCall) =>
  [
    operation,
    task && `task ${task}`,
    rule && `rule ${rule}`,
    observed && `only observed: ${observed}`,
    ...sets.map((mark) => `sets the mark ${mark}`),
    ...adds.map(({ total, amount }) => `adds ${amount} to ${total}`),
    approval && `approval ${approval.id}`,
    doubt && DOUBTS[doubt],
  ].filter((note): note is string => Boolean(note))

export const describeApproval = ({ decisions, used }: ChainView['approvals'][number]) =>
  [...decisions.map(describeRuling), ...(used ? ['used'] : [])].join(', ') || 'no decision on record'

export const describeSetters = ({ setBy }: ChainView['marks'][number]) => setBy.join(', ') || 'a call that is not shown'

export const termsOf = ({ person, origin, subject, from, to, allowed, refused }: ChainView) => ({
  Person: person?.sub ?? 'none',
  Issuer: person?.iss,
  Sets: person?.sets.join(', '),
  'First caller': origin,
  Subject: person ? undefined : subject,
  From: from,
  To: to,
  Calls: `${allowed} allowed, ${refused} refused`,
})
