import type { AuditRecord } from '../audit/audit-record.js'
import type { Allows } from '../chain/authorize.js'
import { latest, unique } from '../core/collections.js'
import type { Refusal } from '../core/refusal.js'
import { effectsOf } from '../policy/effects.js'
import { allWebhooks } from '../policy/entitlements.js'
import { type ChainFacts, callersOf, type Facts, hopOf } from '../policy/facts.js'
import type { Fallback, Party, Policy } from '../policy/model.js'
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
  // In the order in which they are hashed, so that they need no sorting.
  return {
    after,
    approval: approvalOf(request, refusal),
    binding: protocol.binding.label,
    caller,
    callerLeft: (refusal?.reason === 'upstream_failed' && wire.gone) || undefined,
    chain: facts ? callersOf(facts) : caller ? [caller] : [],
    chainId: ticket?.chainId ?? call?.task?.chainId ?? (facts && request.onward?.chainId),
    client: request.caller?.agent.identity.oauth?.client === '*' ? request.caller.token?.client : undefined,
    decision: refusal ? 'deny' : 'allow',
    detail: refusal?.fields.detail ?? refusal?.fields.message,
    earlier: after ? undefined : request.causes,
    facts: facts && !after ? auditedFacts(facts, policy) : undefined,
    fallback: policy.fallback && auditedFallback(policy.fallback),
    hop: target && facts.chain.ticket !== 'invalid' ? hopOf(facts.chain, target) : undefined,
    id,
    lacks: lacks.length > 0 ? lacks : undefined,
    observed: observedReason(lacks),
    operation: operationOf(request) ?? null,
    parent: ticket?.decision,
    parentTask: isId(parentTask) ? parentTask : undefined,
    peer: wire.peer,
    people: request.person?.setNames,
    person: request.person?.id,
    policy: policy.hash,
    reason: refusal?.reason ?? null,
    rule: rule || null,
    secret: (caller && credentials?.secrets.map(({ digest }) => digest.slice(0, 13)).join(' ')) || undefined,
    sets: effects?.sets,
    shadow: after ? undefined : request.shadow,
    skill: facts?.skill,
    spiffeId: refusal?.fields.spiffeId,
    status: refusal && statusOf(request, refusal),
    subject: request.caller?.token?.subject,
    target: request.target ?? null,
    task: (decoded && 'task' in decoded ? decoded.task : undefined) ?? task,
    time: isoTime(facts && !after ? facts.now : Date.now()),
    totals: effects?.totals,
    traceId,
    unverified: refusal?.fields.unverified,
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

type AuditedFacts = NonNullable<AuditRecord['facts']>

/** The type asks for every fact that has no field of its own in the record. */
const auditedFacts = (
  facts: Facts,
  policy: Policy,
): { [Name in keyof Required<AuditedFacts>]: AuditedFacts[Name] } => ({
  approvals: facts.approvals,
  bareFollowUp: facts.bareFollowUp,
  chain: auditedChain(facts.chain),
  engines: facts.engines,
  first: facts.first,
  foreignStore: facts.foreignStore,
  foreignTask: facts.foreignTask,
  inputs: facts.inputs,
  intent: facts.intent,
  marks: facts.marks,
  person: facts.person,
  recentMarks: facts.recentMarks,
  revokedTask: facts.revokedTask,
  scopes: facts.scopes,
  sessionTaken: facts.sessionTaken,
  spent: facts.spent,
  unlistedSkills: facts.unlistedSkills,
  unrelatedTask: facts.unrelatedTask,
  webhook: facts.webhook && shownWebhook(facts.webhook, policy.parties.get(facts.caller)),
})

function auditedChain(chain: ChainFacts): ChainFacts {
  if (chain.ticket === 'invalid') return chain
  if (chain.ticket === 'none') return { hops: chain.hops, ticket: chain.ticket }
  const { calls, ended, hops, links, serving, ticket, upstream } = chain
  return { calls, ended, hops, links, serving, ticket, upstream }
}

/** The rest of a webhook's URL is often its secret. */
function shownWebhook(url: string, agent: Party | undefined): string {
  // The narrowest entry lies within every other that covers the URL, so a replay judges it as the URL was judged.
  const entries = agent
    ? allWebhooks(agent).sort((a, b) => new URL(b).pathname.length - new URL(a).pathname.length)
    : []
  return matchWebhook(entries, url) ?? parseWebhook(url)?.origin ?? ''
}
