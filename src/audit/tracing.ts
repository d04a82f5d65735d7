import type { Log } from '../core/log.js'
import type { AuditRecord } from './audit-record.js'
import type { Trace } from './trace.js'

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

/** Undefined unless the standard variables ask for OTLP traces, in which case alone the SDK is loaded. */
export async function openTracing(log: Log): Promise<Tracing | undefined> {
  const { OTEL_SDK_DISABLED, OTEL_TRACES_EXPORTER, OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT } =
    process.env
  const exporters =
    OTEL_TRACES_EXPORTER?.toLowerCase()
      .split(',')
      .map((name) => name.trim())
      .filter(Boolean) ?? []
  const wanted =
    exporters.length > 0
      ? exporters.includes('otlp')
      : OTEL_EXPORTER_OTLP_ENDPOINT || OTEL_EXPORTER_OTLP_TRACES_ENDPOINT
  if (!wanted || OTEL_SDK_DISABLED?.toLowerCase() === 'true') return undefined
  return (await import('./otlp.js')).openOtlp(log)
}
