// The part of OpenTelemetry's auto-instrumentation that carries `baggage` from a request to the calls that it causes.
import { createRequire } from 'node:module'
import { HttpInstrumentation } from '@opentelemetry/instrumentation-http'
import { UndiciInstrumentation } from '@opentelemetry/instrumentation-undici'
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node'

new NodeTracerProvider().register()
for (const instrumentation of [new HttpInstrumentation(), new UndiciInstrumentation()]) instrumentation.enable()
// The instrumentation patches a module when it is required, and an import does not count.
createRequire(import.meta.url)('node:http')
