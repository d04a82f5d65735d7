import { DiagLogLevel, diag, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api'
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources'
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base'
import type { Log } from '../core/log.js'
import { quote, suggest } from '../core/text.js'
import type { AuditRecord } from './audit-record.js'
import type { Tracing } from './trace.js'

const EXPORTERS = {
  'http/protobuf': () => import('@opentelemetry/exporter-trace-otlp-proto'),
  'http/json': () => import('@opentelemetry/exporter-trace-otlp-http'),
  grpc: () => import('@opentelemetry/exporter-trace-otlp-grpc'),
}
const FLUSH_MS = 3000

/** The SDK reads the endpoint, headers, sampler and batching from the environment by itself. */
export async function openOtlp(log: Log): Promise<Tracing> {
  const protocol =
    process.env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL || process.env.OTEL_EXPORTER_OTLP_PROTOCOL || 'http/protobuf'
  const load = Object.entries(EXPORTERS).find(([name]) => name === protocol)?.[1]
  if (!load)
    throw new Error(`the OTLP protocol cannot be ${quote(protocol)}: ${suggest(protocol, Object.keys(EXPORTERS))}`)
  const warn = (error: string) => log('warn', 'tracing', { error })
  diag.setLogger({ error: warn, warn, info() {}, debug() {}, verbose() {} }, DiagLogLevel.WARN)

  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ 'service.name': 'hopward' }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(new (await load()).OTLPTraceExporter())],
  })
  const tracer = provider.getTracer('hopward')

  return {
    start(operation, parent, startTime) {
      const remote = { ...parent, traceFlags: Number.parseInt(parent.flags, 16), isRemote: true }
      const context = parent.origin === 'new' ? ROOT_CONTEXT : trace.setSpanContext(ROOT_CONTEXT, remote)
      const span = tracer.startSpan(operation, { kind: SpanKind.SERVER, startTime }, context)
      const { traceId, spanId, traceFlags } = span.spanContext()
      return {
        trace: { traceId, spanId, flags: traceFlags.toString(16).padStart(2, '0'), origin: parent.origin },
        end(record, task) {
          if (record) span.setAttributes(attributesOf(record, task))
          // A refusal is the gateway working; only a failure is an error.
          const failed =
            (record?.reason === 'upstream_failed' && !record.callerLeft) || record?.reason === 'unavailable'
          if (failed) span.setStatus({ code: SpanStatusCode.ERROR, message: record.reason ?? '' })
          span.end()
        },
      }
    },
    async close() {
      await Promise.race([
        provider.shutdown().catch(() => {}),
        new Promise((resolve) => setTimeout(resolve, FLUSH_MS).unref()),
      ])
    },
  }
}

const attributesOf = (record: AuditRecord, task: string | undefined) => ({
  'hopward.caller': record.caller ?? undefined,
  'hopward.chain': [...record.chain],
  'hopward.chain_id': record.chainId,
  'hopward.target': record.target ?? undefined,
  'hopward.skill': record.skill,
  'hopward.hop': record.hop,
  'hopward.task': task,
  'hopward.parent_task': record.parentTask,
  'hopward.binding': record.binding,
  'hopward.decision': record.decision,
  'hopward.decision_id': record.id,
  'hopward.reason': record.reason ?? undefined,
  'hopward.observed': record.observed,
  'hopward.rule': record.rule ?? undefined,
})
