import { randomUUID } from 'node:crypto'
import type { OutgoingHttpHeaders } from 'node:http'
import type { Binding } from '../bindings/binding.js'
import { metadataUrl } from '../bindings/mcp/resource-metadata.js'
import type { Wire } from '../bindings/wire.js'
import { unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import { type Trace, traceOf } from '../delegation/trace.js'
import { ASYMMETRIC_ALGORITHMS } from '../identity/signing-keys.js'
import type { Permit } from '../policy/decide.js'
import { callersOf, type Facts } from '../policy/facts.js'
import type { Policy } from '../policy/model.js'
import { matchWebhook, parseWebhook } from '../policy/webhooks.js'
import type { AuditRecord } from '../telemetry/audit-record.js'
import type { Parts } from './parts.js'

/** What has been learnt of a request so far, for its audit record. */
interface Notes {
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

/** One request's passage through the gateway. Every outcome leaves through here, and so is audited. */
export class Exchange {
  readonly id: string = randomUUID()
  readonly notes: Notes = {}
  /** Set when the request is judged: a slow body must not keep an old policy alive. */
  policy: Policy
  trace: Trace
  #allowed = false

  constructor(
    readonly parts: Parts,
    readonly wire: Wire,
    readonly binding: Binding,
  ) {
    this.policy = parts.policy.current
    this.trace = traceOf(wire.header('traceparent'))
  }

  /** Records the allow. A call that cannot be audited does not go on. */
  async allow(permit?: Permit): Promise<Refusal | undefined> {
    const rule = permit && unique(permit.rules.map(({ id }) => id)).join(' ')
    const record = this.#record(this.id, undefined, rule || undefined)
    this.#allowed = true
    if (!(await this.parts.audit.write(record))) return new Refusal('unavailable', { detail: 'the audit log failed' })
    this.#count(record)
    return undefined
  }

  /** Records a refusal, or a failure after an allow, and returns the record's id. */
  async recordRefusal(refusal: Refusal): Promise<string> {
    const record = this.#record(this.#allowed ? randomUUID() : this.id, refusal, refusal.fields.rule)
    this.#count(record)
    await this.parts.audit.write(record)
    return record.id
  }

  async refuse(refusal: Refusal): Promise<void> {
    const id = await this.recordRefusal(refusal)
    const headers = this.headers({ 'hopward-reason': refusal.reason }, id)
    const challenge = challengeFor(refusal)
    const { resource } = this.binding
    if (challenge)
      headers['www-authenticate'] = challenge + (resource ? `, resource_metadata="${metadataUrl(resource)}"` : '')
    this.binding.refuse(refusal, id, headers)
  }

  /** Adds what every response carries. */
  headers(headers: OutgoingHttpHeaders = {}, decisionId = this.id): OutgoingHttpHeaders {
    headers['hopward-decision'] = decisionId
    headers['cache-control'] ??= 'private, no-store'
    headers['x-content-type-options'] = 'nosniff'
    return headers
  }

  #record(id: string, refusal: Refusal | undefined, rule: string | undefined): AuditRecord {
    const { facts, ...notes } = this.notes
    const after = id === this.id ? undefined : this.id
    return {
      time: new Date(facts && !after ? facts.now : Date.now()).toISOString(),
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
      binding: this.binding.label,
      task: notes.task,
      parentTask: notes.parentTask,
      chainId: notes.chainId,
      traceId: this.trace.traceId,
      policy: this.policy.hash,
      peer: this.wire.peer,
      subject: notes.subject,
      secret: notes.secret,
      after,
      shadow: after ? undefined : notes.shadow,
      facts: facts && !after ? this.#auditedFacts(facts) : undefined,
    }
  }

  #auditedFacts({ intent, caller, scopes, chain, inputs, webhook, foreignTask }: Facts): AuditRecord['facts'] {
    // The rest of a webhook's URL is often its secret.
    const shown = (url: string) =>
      matchWebhook(this.policy.parties.get(caller)?.webhooks ?? [], url) ?? parseWebhook(url)?.origin ?? ''
    return { intent, scopes, chain, inputs, webhook: webhook && shown(webhook), foreignTask }
  }

  #count({ target: named, operation, decision, reason, shadow }: AuditRecord): void {
    const { metrics, upstreams } = this.parts
    const target = named !== null && upstreams.has(named) ? named : 'unknown'
    metrics.decisions.inc({ target, operation: operation ?? 'unknown', decision, reason: reason ?? 'allowed' })
    if (shadow) metrics.shadowDisagreements.inc({ target, live: decision, shadow: shadow.decision })
  }
}

function challengeFor({ reason, fields }: Refusal): string | undefined {
  if (reason === 'missing_scope') return `Bearer error="insufficient_scope", scope="${fields.scopes?.join(' ')}"`
  if (reason !== 'unauthenticated') return undefined
  if (fields.challenge === 'invalid_dpop_proof')
    return `DPoP error="invalid_dpop_proof", algs="${ASYMMETRIC_ALGORITHMS.join(' ')}"`
  return `Bearer realm="hopward"${fields.challenge ? `, error="${fields.challenge}"` : ''}`
}
