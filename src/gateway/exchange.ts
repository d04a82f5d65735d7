import { randomUUID } from 'node:crypto'
import type { OutgoingHttpHeaders } from 'node:http'
import type { AuditRecord } from '../audit/audit-record.js'
import { type Trace, traceOf } from '../audit/trace.js'
import { unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import type { Allow as Permit } from '../policy/decide.js'
import type { Policy } from '../policy/model.js'
import type { Binding } from '../protocols/http/binding.js'
import type { Wire } from '../protocols/http/wire.js'
import { auditRecord, type Notes } from './admit/audit-record.js'
import { challengeFor } from './challenge.js'
import type { Parts } from './parts.js'

/** One request's passage through the gateway. Every outcome leaves through here, and so is audited. */
export class Exchange {
  readonly id: string = randomUUID()
  readonly startedAt = performance.now()
  readonly notes: Notes
  /** Set when the request is judged: a slow body must not keep an old policy alive. */
  policy: Policy
  trace: Trace
  #lastRecord: AuditRecord | undefined
  #traced = false
  #showTask: ((task: string) => void) | undefined

  constructor(
    readonly parts: Parts,
    readonly wire: Wire,
    readonly binding: Binding,
  ) {
    this.policy = parts.policy.current
    this.trace = traceOf(wire.header('traceparent'), 'caller')
    this.notes = { binding: binding.label, peer: wire.peer }
  }

  /** The span starts late and is backdated, because only the ticket may say which trace it belongs to. */
  settleTrace(): Trace {
    if (this.#traced || !this.parts.tracing) return this.trace
    this.#traced = true
    const span = this.parts.tracing.start(this.notes.operation ?? 'request', this.trace, this.startedAt)
    this.trace = span.trace
    // A moment later, so that the record of a call that was cut short is in.
    this.wire.onGone(() => setImmediate(() => span.end(this.#lastRecord, this.notes.task)))
    return this.trace
  }

  /** Records the allow. A call that cannot be audited does not go on. */
  async allow(permit?: Permit): Promise<Refusal | undefined> {
    const rule = permit && unique(permit.rules.map(({ id }) => id)).join(' ')
    const record = this.#record(undefined, rule || undefined)
    if (!(await this.parts.audit.write(record))) return new Refusal('unavailable', { detail: 'the audit log failed' })
    this.#count(record)
    this.#showTask = this.parts.recent?.add(record)
    return undefined
  }

  /** Records a refusal, or a failure after an allow, and returns the record's id. */
  async recordRefusal(refusal: Refusal): Promise<string> {
    const record = this.#record(refusal, refusal.fields.rule)
    this.#count(record)
    this.parts.recent?.add(record)
    await this.parts.audit.write(record)
    return record.id
  }

  async refuse(refusal: Refusal): Promise<void> {
    const id = await this.recordRefusal(refusal)
    const { reason, fields } = refusal
    const headers = this.headers({ 'hopward-reason': reason }, id)
    const challenge = challengeFor(refusal, this.binding.resource)
    if (challenge) headers['www-authenticate'] = challenge
    if (fields.retryAfter !== undefined) headers['retry-after'] = String(fields.retryAfter)
    if (reason === 'unauthenticated' || reason === 'unknown_caller')
      await this.parts.throttle.holdBackFailure(this.wire.peer)
    this.binding.refuse(refusal, id, headers)
  }

  /** The task that the call has turned out to create. */
  noteTask(task: string | undefined): void {
    if (task === undefined || this.notes.task !== undefined) return
    this.notes.task = task
    this.#showTask?.(task)
  }

  /** Adds what every response carries. */
  headers(headers: OutgoingHttpHeaders = {}, decisionId = this.id): OutgoingHttpHeaders {
    headers['hopward-decision'] = decisionId
    headers['cache-control'] ??= 'private, no-store'
    headers['x-content-type-options'] = 'nosniff'
    if (this.parts.streams.stopping) this.wire.retireConnection()
    return headers
  }

  #record(refusal: Refusal | undefined, rule: string | undefined): AuditRecord {
    const after = this.#lastRecord && this.id
    const outcome = { id: after ? randomUUID() : this.id, refusal, rule, after }
    this.#lastRecord = auditRecord(this.notes, outcome, this.policy, this.settleTrace().traceId)
    return this.#lastRecord
  }

  #count({ target: named, operation, decision, reason, shadow }: AuditRecord): void {
    const { metrics, upstreams } = this.parts
    const target = named !== null && upstreams.has(named) ? named : 'unknown'
    metrics.decisions.inc({ target, operation: operation ?? 'unknown', decision, reason: reason ?? 'allowed' })
    if (shadow) metrics.shadowDisagreements.inc({ target, live: decision, shadow: shadow.decision })
  }
}
