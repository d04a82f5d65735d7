import type { AuditRecord } from '../../audit/audit-record.js'
import type { Refusal } from '../../core/refusal.js'
import { callersOf, type Facts, hopOf } from '../../policy/facts.js'
import type { Policy } from '../../policy/model.js'
import { matchWebhook, parseWebhook } from '../../policy/webhooks.js'

/** What has been learnt of a request so far. */
export interface Notes {
  readonly binding: string
  readonly peer: string | undefined
  target?: string | undefined
  operation?: string
  caller?: string
  subject?: string | undefined
  secret?: string | undefined
  chainId?: string | undefined
  task?: string | undefined
  parentTask?: string | undefined
  facts?: Facts
  shadow?: AuditRecord['shadow']
}

export interface Outcome {
  readonly id: string
  readonly refusal: Refusal | undefined
  readonly rule: string | undefined
  /** The id of the allow that this follows. */
  readonly after: string | undefined
}

let lastTime = { at: 0, text: '' }

/** Under load, many records share a millisecond. */
function isoTime(at: number): string {
  if (at !== lastTime.at) lastTime = { at, text: new Date(at).toISOString() }
  return lastTime.text
}

export function auditRecord(
  notes: Notes,
  { id, refusal, rule, after }: Outcome,
  policy: Policy,
  traceId: string,
): AuditRecord {
  const { facts } = notes
  const target = facts && policy.parties.get(facts.target)
  return {
    time: isoTime(facts && !after ? facts.now : Date.now()),
    id,
    decision: refusal ? 'deny' : 'allow',
    reason: refusal?.reason ?? null,
    rule: rule ?? null,
    detail: refusal?.fields.detail ?? refusal?.fields.message,
    caller: notes.caller ?? null,
    chain: facts ? callersOf(facts) : notes.caller ? [notes.caller] : [],
    target: notes.target ?? null,
    skill: facts?.skill,
    operation: notes.operation ?? null,
    binding: notes.binding,
    hop: target && facts.chain.ticket !== 'invalid' ? hopOf(facts.chain, target) : undefined,
    task: notes.task,
    parentTask: notes.parentTask,
    chainId: notes.chainId,
    traceId,
    policy: policy.hash,
    peer: notes.peer,
    subject: notes.subject,
    secret: notes.secret,
    after,
    shadow: after ? undefined : notes.shadow,
    facts: facts && !after ? auditedFacts(facts, policy) : undefined,
  }
}

function auditedFacts(
  { intent, caller, scopes, chain, inputs, webhook, foreignTask }: Facts,
  policy: Policy,
): AuditRecord['facts'] {
  // The rest of a webhook's URL is often its secret.
  const shown = (url: string) =>
    matchWebhook(policy.parties.get(caller)?.webhooks ?? [], url) ?? parseWebhook(url)?.origin ?? ''
  return { intent, scopes, chain, inputs, webhook: webhook && shown(webhook), foreignTask }
}
