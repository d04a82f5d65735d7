import { randomHex } from '../core/random.js'
import type { AuditRecord } from './audit-record.js'

export interface Trace {
  readonly traceId: string
  readonly spanId: string
  readonly flags: string
  /** In a `new` trace the span is nobody's. */
  readonly origin: 'caller' | 'ticket' | 'new'
}

const TRACEPARENT = /^(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(?:$|(?<!^00.*)-)/

/** Continues a W3C trace context, or starts a new trace. */
export function traceOf(traceparent: string | undefined, origin: 'caller' | 'ticket'): Trace {
  const [, traceId, spanId, flags] = (traceparent && TRACEPARENT.exec(traceparent)) || []
  if (traceId && spanId && flags) return { traceId, spanId, flags, origin }
  return { traceId: randomHex(32), spanId: randomHex(16), flags: '01', origin: 'new' }
}

export const formatTraceparent = ({ traceId, spanId, flags }: Trace) => `00-${traceId}-${spanId}-${flags}`

export interface RequestSpan {
  /** What to pass on, so that the agent's spans are its children. */
  readonly trace: Trace
  /** `record` is the request's last. */
  end(record: AuditRecord | undefined, task: string | undefined): void
}

export interface Tracing {
  start(operation: string, parent: Trace, startedAt: number): RequestSpan
  /** Sends what is still waiting. */
  close(): Promise<void>
}
