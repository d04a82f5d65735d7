import { randomUUID } from 'node:crypto'

export interface Trace {
  readonly traceId: string
  readonly spanId: string
  readonly flags: string
  /** False when the gateway made it up, and so the span is nobody's. */
  readonly continued: boolean
}

const TRACEPARENT = /^(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(?:$|(?<!^00.*)-)/

const randomHex = () => randomUUID().replaceAll('-', '')

/** The caller's W3C trace context, or a new trace. */
export function traceOf(traceparent: string | undefined): Trace {
  const [, traceId, spanId, flags] = TRACEPARENT.exec(traceparent ?? '') ?? []
  if (traceId && spanId && flags) return { traceId, spanId, flags, continued: true }
  return { traceId: randomHex(), spanId: randomHex().slice(16), flags: '01', continued: false }
}

export const formatTraceparent = ({ traceId, spanId, flags }: Trace) => `00-${traceId}-${spanId}-${flags}`
