import { randomUUID } from 'node:crypto'
import type { AuditRecord, OutcomeRecord } from '../audit/audit-record.js'
import { type Trace, traceOf } from '../audit/trace.js'
import type { Learnt } from '../console/api.js'
import { Refusal } from '../core/refusal.js'
import { auditRecord, isoTime, operationOf } from './audit-record.js'
import { hideTexts } from './audited-texts.js'
import { CallOutcome, type Ending, hasOutcome } from './call-outcome.js'
import type { Progress } from './request.js'
import type { Services } from './services.js'

export const AUDIT_FAILED = new Refusal('unavailable', { detail: 'the audit log failed' })

/** Where one request's outcomes go: the audit log, the console, metrics and its span. No decision reads from it. */
export class AuditTrail {
  /** That of the request's first record. */
  readonly id: string = randomUUID()
  /** Of a send or a tool call, once it is allowed. */
  outcome: CallOutcome | undefined
  readonly #startedAt = performance.now()
  #trace: Trace | undefined
  #lastRecord: AuditRecord | undefined
  #task: string | undefined
  /** The id of the record that says why the gateway cut the call. The failures that this causes get none. */
  #cut: Promise<string> | undefined
  #show: ((more: Learnt) => void) | undefined

  constructor(private readonly services: Services) {}

  /** Gives the trace to pass on. A call that cannot be audited does not go on. */
  async allow(
    request: Progress & (Required<Pick<Progress, 'permit'>> | { readonly call?: undefined }),
    about?: Partial<AuditRecord>,
  ): Promise<Trace | Refusal> {
    const record = Object.assign(this.#record(request, undefined), about)
    if (!(await this.services.audit.write(record))) return AUDIT_FAILED
    this.#count(record, request)
    this.#show = this.services.recent?.add(record)
    const { wire } = request
    const outcome = hasOutcome(record.operation)
      ? new CallOutcome((ending) => this.#recordOutcome(record, ending))
      : undefined
    this.outcome = outcome
    wire.onCut = (why) => {
      this.#cut = this.refusal(request, why)
    }
    if (wire.cutFor) wire.onCut(wire.cutFor)
    // The first to hear of it, so that the failure which the leaving causes is not taken for the outcome.
    if (outcome) wire.onGone(() => outcome.callerLeft())
    return this.#traceOf(request)
  }

  /** Records a refusal, or a failure after an allow, and returns the record's id. */
  async refusal(request: Progress, refusal: Refusal): Promise<string> {
    if (this.#cut) return this.#cut
    const record = Object.assign(this.#record(request, refusal), refusal.fields.about)
    this.#count(record, request)
    const { limit } = refusal.fields
    if (limit) this.services.metrics.busyRefusals.inc({ limit })
    this.services.recent?.add(record)
    const written = this.services.audit.write(record)
    this.outcome?.failed(refusal.reason)
    await written
    return record.id
  }

  /** The target has timed out or broken off since the caller left. That is its own failure, and not the caller's doing. */
  lateFailure(request: Progress, failure: Refusal): void {
    const record = { ...this.#record(request, failure), callerLeft: undefined }
    this.#count(record, request)
    this.services.recent?.add(record)
    void this.services.audit.write(record)
  }

  /** The task that the call has turned out to create. */
  noteTask(task: string): void {
    if (this.#task !== undefined) return
    this.#task = task
    this.#show?.({ task })
  }

  /** Once the reply, or the start of its stream, has gone. */
  measure(): void {
    const seconds = (performance.now() - this.#startedAt) / 1000
    this.services.metrics.duration.observe({ operation: this.#lastRecord?.operation ?? 'unknown' }, seconds)
  }

  /** No reply waits for it. */
  #recordOutcome({ id, chainId, traceId, target }: AuditRecord, { result, state, code, reason, late }: Ending): void {
    const record: OutcomeRecord = {
      chainId,
      code,
      decisionId: id,
      durationMs: Math.round(performance.now() - this.#startedAt),
      kind: 'outcome',
      late,
      reason,
      result,
      state,
      target,
      task: this.#task,
      time: isoTime(Date.now()),
      traceId,
    }
    void this.services.audit.write(record)
    this.#show?.({ outcome: record })
  }

  #record(request: Progress, refusal: Refusal | undefined): AuditRecord {
    const after = this.#lastRecord && this.id
    const { traceId } = this.#traceOf(request)
    const outcome = { id: after ? randomUUID() : this.id, traceId, refusal, after, task: this.#task }
    this.#lastRecord = hideTexts(auditRecord(request, outcome), request, this.services.keys.current)
    this.#task = this.#lastRecord.task
    return this.#lastRecord
  }

  /** The span starts late and is backdated, because only the ticket may say which trace it belongs to. */
  #traceOf(request: Progress): Trace {
    if (this.#trace) return this.#trace
    const { wire, ticket } = request
    const sent = traceOf(wire.header('traceparent'), 'caller')
    // An agent that copies only the ticket still stays in the trace.
    const parent = ticket && sent.origin === 'new' ? traceOf(ticket.traceparent, 'ticket') : sent
    const span = this.services.tracing?.start(operationOf(request) ?? 'request', parent, this.#startedAt)
    // A moment later, so that the record of a call that was cut short is in.
    if (span) wire.onGone(() => setImmediate(() => span.end(this.#lastRecord, this.#task)))
    this.#trace = span?.trace ?? parent
    return this.#trace
  }

  #count(record: AuditRecord, { snapshot }: Progress): void {
    const { target: named, operation, decision, observed, shadow } = record
    const reason = record.callerLeft ? 'caller_left' : record.reason
    const { metrics } = this.services
    const target = named !== null && snapshot.upstreams.has(named) ? named : 'unknown'
    metrics.decisions.inc({ target, operation: operation ?? 'unknown', decision, reason: reason ?? 'allowed' })
    if (observed) metrics.observed.inc({ target, reason: observed })
    if (shadow) metrics.shadowDisagreements.inc({ target, live: decision, shadow: shadow.decision })
  }
}
