import type { AuditRecord } from '../audit/audit-record.js'
import type { Allows } from '../chain/authorize.js'
import { latest, unique } from '../core/collections.js'
import type { Refusal } from '../core/refusal.js'
import { effectsOf } from '../policy/effects.js'
import { allWebhooks } from '../policy/entitlements.js'
import { callersOf, type Facts, hopOf } from '../policy/facts.js'
import type { Fallback, Policy } from '../policy/model.js'
import { distinctLacks, type Lack, observedReason } from '../policy/observe.js'
import { matchWebhook, parseWebhook } from '../policy/webhooks.js'
import { isId } from '../protocols/http/shape.js'
import type { Progress } from './request.js'

export interface Outcome {
  readonly id: string
  readonly traceId: string
  readonly refusal: Refusal | undefined
  /** The id of the allow that this follows. */
  readonly after: string | undefined
  /** The task that the call has turned out to create. */
  readonly task: string | undefined
}

export const isoTime = latest((at: number) => new Date(at).toISOString())

export const operationOf = ({ decoded, protocol }: Progress) => decoded?.operation ?? protocol.operation

/** The record of a request, from as much as was known of it when it was allowed or stopped. */
export function auditRecord(request: Progress, { id, traceId, refusal, after, task }: Outcome): AuditRecord {
  const { wire, protocol, credentials, decoded, ticket, parentTask, call, permit } = request
  const { policy } = request.snapshot
  // A public card is no call on a chain.
  const facts = request.facts?.intent === 'discover' ? undefined : request.facts
  const target = facts && policy.parties.get(facts.target)
  const caller = request.caller?.agent.name || null
  const rule = refusal ? refusal.fields.rule : unique(permit?.allows[0].rules.map((one) => one.id) ?? []).join(' ')
  const lacks = refusal || after || !permit ? [] : lacksOf(permit.allows)
  const effects = facts && !after ? effectsOf(policy, facts) : undefined
  return {
    time: isoTime(facts && !after ? facts.now : Date.now()),
    id,
    decision: refusal ? 'deny' : 'allow',
    reason: refusal?.reason ?? null,
    status: refusal && statusOf(request, refusal),
    rule: rule || null,
    observed: observedReason(lacks),
    lacks: lacks.length > 0 ? lacks : undefined,
    detail: refusal?.fields.detail ?? refusal?.fields.message,
    caller,
    chain: facts ? callersOf(facts) : caller ? [caller] : [],
    target: request.target ?? null,
    skill: facts?.skill,
    operation: operationOf(request) ?? null,
    binding: protocol.binding.label,
    hop: target && facts.chain.ticket !== 'invalid' ? hopOf(facts.chain, target) : undefined,
    task: (decoded && 'task' in decoded ? decoded.task : undefined) ?? task,
    parent: ticket?.decision,
    parentTask: isId(parentTask) ? parentTask : undefined,
    chainId: ticket?.chainId ?? call?.task?.chainId ?? (facts && request.onward?.chainId),
    traceId,
    policy: policy.hash,
    fallback: policy.fallback && auditedFallback(policy.fallback),
    peer: wire.peer,
    subject: request.caller?.token?.subject,
    client: request.caller?.agent.identity.oauth?.client === '*' ? request.caller.token?.client : undefined,
    spiffeId: refusal?.fields.spiffeId,
    unverified: refusal?.fields.unverified,
    person: request.person?.id,
    people: request.person?.setNames,
    secret: (caller && credentials?.secrets.map(({ digest }) => digest.slice(0, 13)).join(' ')) || undefined,
    approval: approvalOf(request, refusal),
    after,
    callerLeft: (refusal?.reason === 'upstream_failed' && wire.gone) || undefined,
    sets: effects?.sets,
    totals: effects?.totals,
    earlier: after ? undefined : request.causes,
    shadow: after ? undefined : request.shadow,
    facts: facts && !after ? auditedFacts(facts, policy) : undefined,
  }
}

/** An error that its protocol carries under 200 is recorded with the status of its reason. */
function statusOf({ protocol }: Progress, refusal: Refusal): number {
  const sent = protocol.binding.statusOf?.(refusal)
  return sent === undefined || sent === 200 ? refusal.http : sent
}

function approvalOf({ fetched }: Progress, refusal: Refusal | undefined): AuditRecord['approval'] {
  const id = refusal?.fields.approvalId
  return id === undefined || id === fetched?.approval?.id ? fetched?.approval : { id }
}

/** A call may ask several things, such as a skill and the tasks that it refers to. */
function lacksOf(allows: Allows): readonly Lack[] {
  if (allows.length === 1) return allows[0].lacks
  return distinctLacks(allows.flatMap(({ lacks }) => lacks))
}

/** The gateway's log has the whole list. Here it must not swell every record. */
const MAX_LISTED_DENIES = 20

const auditedFallback = ({ lastGood, added }: Fallback): AuditRecord['fallback'] => ({
  lastGood,
  added: added.slice(0, MAX_LISTED_DENIES).map(({ id }) => id.slice(0, 200)),
  more: added.length > MAX_LISTED_DENIES ? added.length - MAX_LISTED_DENIES : undefined,
})

function auditedFacts(facts: Facts, policy: Policy): AuditRecord['facts'] {
  // These four have fields of their own in the record.
  const { now: _now, target: _target, skill: _skill, caller, ...rest } = facts
  // The rest of a webhook's URL is often its secret.
  const shown = (url: string) => {
    const agent = policy.parties.get(caller)
    // The narrowest entry lies within every other that covers the URL, so a replay judges it as the URL was judged.
    const entries = agent
      ? allWebhooks(agent).sort((a, b) => new URL(b).pathname.length - new URL(a).pathname.length)
      : []
    return matchWebhook(entries, url) ?? parseWebhook(url)?.origin ?? ''
  }
  return rest.webhook ? { ...rest, webhook: shown(rest.webhook) } : rest
}
