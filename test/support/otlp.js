import { createServer } from 'node:http'
import { buffer } from 'node:stream/consumers'
import { promisify } from 'node:util'
import { BinaryReader } from '@bufbuild/protobuf/wire'
import { Server, ServerCredentials } from '@grpc/grpc-js'
import { onTestFinished, vi } from 'vitest'
import { listen } from './loopback.js'

const text = (reader) => reader.string()
const hex = (reader) => Buffer.from(reader.bytes()).toString('hex')
const number = (reader) => Number(reader.int64())
const time = (reader) => String(reader.fixed64())

/** Reads a protobuf message into its OTLP/JSON form. `fields` gives, by number, a name, a reader and whether it repeats. */
const message = (fields) => (outer) => decode(fields, outer.bytes())
function decode(fields, bytes) {
  const reader = new BinaryReader(bytes)
  const result = {}
  while (reader.pos < reader.len) {
    const [field, type] = reader.tag()
    const [name, read, repeated] = fields[field] ?? []
    if (!name) reader.skip(type)
    else result[name] = repeated ? [...(result[name] ?? []), read(reader)] : read(reader)
  }
  return result
}

// The field numbers of opentelemetry.proto.collector.trace.v1.ExportTraceServiceRequest and its parts.
const anyValue = message({
  1: ['stringValue', text],
  3: ['intValue', number],
  5: ['arrayValue', message({ 1: ['values', (reader) => anyValue(reader), true] })],
})
const attributes = ['attributes', message({ 1: ['key', text], 2: ['value', anyValue] }), true]
const span = message({
  1: ['traceId', hex],
  2: ['spanId', hex],
  4: ['parentSpanId', hex],
  5: ['name', text],
  6: ['kind', number],
  7: ['startTimeUnixNano', time],
  8: ['endTimeUnixNano', time],
  9: attributes,
  15: ['status', message({ 3: ['code', number] })],
})
const resourceSpans = message({
  1: ['resource', message({ 1: attributes })],
  2: ['scopeSpans', message({ 2: ['spans', span, true] }), true],
})
const decodeRequest = (bytes) => decode({ 1: ['resourceSpans', resourceSpans, true] }, bytes)

const plainValue = ({ stringValue, intValue, arrayValue }) =>
  arrayValue ? (arrayValue.values ?? []).map(plainValue) : (stringValue ?? Number(intValue))
const plain = (list = []) => Object.fromEntries(list.map(({ key, value }) => [key, plainValue(value)]))

/** A collector, until the test ends. `env` points a gateway at it. `exports` tells how each batch arrived. */
export async function startCollector(protocol = 'http/protobuf') {
  const spans = []
  const exports = []
  function take(request, how) {
    exports.push(how)
    for (const { resource, scopeSpans } of request.resourceSpans)
      for (const one of scopeSpans.flatMap((scope) => scope.spans))
        spans.push({ ...one, attributes: plain(one.attributes), resource: plain(resource.attributes) })
  }
  const origin = await (protocol === 'grpc' ? receiveGrpc : receiveHttp)(take)
  return {
    origin,
    spans,
    exports,
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: origin, OTEL_BSP_SCHEDULE_DELAY: '20' },
    /** Waits for the span with this attribute. */
    find: (name, value) =>
      vi.waitUntil(() => spans.find((one) => one.attributes[`hopward.${name}`] === value), { timeout: 20_000 }),
  }
}

async function receiveHttp(take) {
  const server = createServer(async (request, response) => {
    const { url: path, headers } = request
    const isJson = headers['content-type'] === 'application/json'
    take((isJson ? JSON.parse : decodeRequest)(await buffer(request)), { path, headers })
    response.writeHead(200, { 'content-type': headers['content-type'] }).end(isJson ? '{}' : '')
  })
  const { origin, stop } = await listen(server)
  onTestFinished(stop)
  return origin
}

async function receiveGrpc(take) {
  const server = new Server()
  const path = '/opentelemetry.proto.collector.trace.v1.TraceService/Export'
  const exportSpans = ({ request, metadata }, done) => {
    take(request, { path, headers: metadata.getMap() })
    done(null, {})
  }
  server.register(path, exportSpans, () => Buffer.alloc(0), decodeRequest, 'unary')
  const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', ServerCredentials.createInsecure())
  onTestFinished(() => server.forceShutdown())
  return `http://127.0.0.1:${port}`
}
