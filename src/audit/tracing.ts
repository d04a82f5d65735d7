import type { Log } from '../core/log.js'
import type { Tracing } from './trace.js'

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
