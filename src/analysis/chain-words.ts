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
  const what = [result.replaceAll('_', ' '), state, code, reason].filter((part) => part !== undefined).join(' ')
  const took = durationMs < 1 ? 'under 1ms' : describeDuration(Math.round(durationMs))
  return `${what} in ${took}${late ? ', which the caller never got' : ''}`
}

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
