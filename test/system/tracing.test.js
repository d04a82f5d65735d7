import { readdirSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { walk } from '../support/chains.js'
import { listen } from '../support/loopback.js'
import { rawMcp } from '../support/mcp-raw.js'
import { STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { hold, message, order } from '../support/messages.js'
import { startCollector } from '../support/otlp.js'
import { startReplica } from '../support/replicas.js'

const SERVER = 2
const ERROR = 2
const TRACE = '4bf92f3577b34da6a3ce929d0e0e4736'
const PARENT = '00f067aa0ba902b7'
const PATH = ['retail/storefront', 'retail/orders/place-order', 'finance/payments/charge', 'finance/ledger/record']

const world = useMcpWorld(STATELESS)
const checkStock = (at, options) => at.caller('acme/buyer', options).send('retail/inventory', message('check-stock'))
const under = (spanId, flags = '01') => ({ traceparent: `00-${TRACE}-${spanId}-${flags}` })

async function traced(env, protocol) {
  const collector = await startCollector(protocol)
  const settings = { ...collector.env, ...(protocol && { OTEL_EXPORTER_OTLP_PROTOCOL: protocol }), ...env }
  return { collector, replica: await startReplica(world, undefined, settings) }
}

test.each([
  [undefined, 'application/x-protobuf'],
  ['http/json', 'application/json'],
  ['grpc', undefined],
])('with protocol %s, a three-hop chain whose agents copy only the ticket is one trace', async (protocol, type) => {
  const { collector, replica } = await traced({ OTEL_EXPORTER_OTLP_HEADERS: 'x-team=platform' }, protocol)
  const last = await walk(replica, PATH)
  expect(await replica.gateway.stop('SIGTERM')).toBe(0)

  expect(collector.spans).toHaveLength(3)
  const spans = await Promise.all([1, 2, 3].map((hop) => collector.find('hop', hop)))
  const [{ traceId }, , third] = spans
  const record = await world.audit.find(third.attributes['hopward.decision_id'])
  for (const span of spans)
    expect(span).toMatchObject({ traceId, name: 'SendMessage', kind: SERVER, resource: { 'service.name': 'hopward' } })
  expect(spans.map((span) => span.parentSpanId || null)).toEqual([null, spans[0].spanId, spans[1].spanId])
  expect(third.attributes).toMatchObject({
    'hopward.caller': 'finance/payments',
    'hopward.chain': ['retail/storefront', 'retail/orders', 'finance/payments'],
    'hopward.target': 'finance/ledger',
    'hopward.skill': 'record',
    'hopward.task': last.taskId,
    'hopward.decision': 'allow',
    'hopward.rule': record.rule,
  })
  expect(record.traceId).toBe(traceId)
  expect(last.headers.traceparent).toBe(`00-${traceId}-${third.spanId}-01`)
  expect(Math.abs(third.startTimeUnixNano / 1e6 - Date.parse(record.time))).toBeLessThan(60_000)
  expect(collector.exports[0].headers).toMatchObject({ 'x-team': 'platform', ...(type && { 'content-type': type }) })
})

test("a span is the child of the caller's span, also in the middle of a chain", async () => {
  const { collector, replica } = await traced({ OTEL_SERVICE_NAME: 'ingress' })
  await replica.caller('retail/storefront', { headers: under(PARENT) }).send('retail/orders', order())
  const { ticket } = world.received('retail/orders')
  const agentSpan = '1234567890abcdef'
  await replica
    .caller('retail/orders', { ticket, headers: under(agentSpan) })
    .send('retail/inventory', message('reserve'))

  const resource = { 'service.name': 'ingress' }
  expect(await collector.find('hop', 1)).toMatchObject({ traceId: TRACE, parentSpanId: PARENT, resource })
  expect(await collector.find('hop', 2)).toMatchObject({ traceId: TRACE, parentSpanId: agentSpan })
})

test('refusals, failures and tool calls have spans, without credentials or message text', async () => {
  const { collector, replica } = await traced()
  const spanOf = async (call) => collector.find('decision_id', (await call).decision)
  const acme = replica.caller('acme/buyer')

  const refused = await spanOf(acme.send('retail/inventory', message('reserve', { text: 'confidential' })))
  expect(refused.attributes).toMatchObject({ 'hopward.decision': 'deny', 'hopward.reason': 'not_allowed' })
  expect(refused.status?.code).not.toBe(ERROR)
  const stranger = await spanOf(replica.caller().send('retail/inventory', message('reserve')))
  expect(stranger.attributes['hopward.reason']).toBe('unauthenticated')

  world.agents['retail/raw'].answerNext(({ response }) => response.destroy())
  const failed = await spanOf(replica.caller('retail/kiosk').send('retail/raw', message('run')))
  expect(failed).toMatchObject({ status: { code: ERROR }, attributes: { 'hopward.reason': 'upstream_failed' } })

  const params = { name: 'read-stock', arguments: { item: 'confidential' } }
  const tool = await spanOf(
    rawMcp(replica.caller('retail/kiosk'), `/mcp/${STOCK}`, STATELESS.revision).post('tools/call', params),
  )
  expect(tool).toMatchObject({ name: 'tools/call', attributes: { 'hopward.skill': 'read-stock' } })
  for (const secret of ['confidential', await acme.token]) expect(JSON.stringify(collector.spans)).not.toContain(secret)
})

test('shutdown sends the spans that are waiting, with that of a stream which it ends', async () => {
  const { collector, replica } = await traced({ OTEL_BSP_SCHEDULE_DELAY: '600000' })
  await checkStock(replica)
  const { id } = await hold(replica.client('acme/buyer', 'retail/inventory'))
  expect(collector.spans).toEqual([])
  expect(await replica.gateway.stop('SIGTERM')).toBe(0)
  expect(collector.spans).toMatchObject([
    { name: 'SendMessage' },
    { name: 'SendStreamingMessage', attributes: { 'hopward.task': id, 'hopward.reason': 'unavailable' } },
  ])
})

test('a trace that is not sampled stays so along its chain', async () => {
  const { collector, replica } = await traced()
  const { headers } = await walk(replica, PATH, { headers: under(PARENT, '00') })
  expect(headers.traceparent).toMatch(new RegExp(`^00-${TRACE}-\\w{16}-00$`))
  await checkStock(replica)
  await replica.gateway.stop('SIGTERM')
  expect(collector.spans).toMatchObject([{ attributes: { 'hopward.caller': 'acme/buyer' } }])
})

test('a collector that never answers holds up neither calls nor the exit', async () => {
  let asked = false
  const { origin, stop } = await listen(createServer(() => (asked = true)))
  onTestFinished(stop)
  const { replica } = await traced({ OTEL_EXPORTER_OTLP_ENDPOINT: origin, OTEL_EXPORTER_OTLP_TIMEOUT: '600000' })
  await checkStock(replica)
  await expect.poll(() => asked).toBe(true)
  expect((await checkStock(replica)).status).toBe(200)
  expect(await replica.gateway.stop('SIGTERM')).toBe(0)
})

test('an unknown protocol stops the start', async () => {
  await expect(traced({ OTEL_EXPORTER_OTLP_PROTOCOL: 'http/jsno' })).rejects.toThrow(/http\/jsno/)
})

test('the OpenTelemetry SDK is loaded only when an endpoint is set', async () => {
  const collector = await startCollector()
  const endpoint = { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${collector.origin}/own/path` }
  /** V8's coverage report names every script that the process ran. */
  async function loadsSdk(name, env) {
    const folder = world.path(name)
    const replica = await startReplica(world, undefined, { NODE_V8_COVERAGE: folder, ...env })
    expect((await checkStock(replica)).status).toBe(200)
    await replica.gateway.stop('SIGTERM')
    const scripts = readdirSync(folder).flatMap((file) => JSON.parse(readFileSync(`${folder}/${file}`)).result)
    return scripts.some(({ url }) => /@opentelemetry\/(?!api\/)/.test(url))
  }
  expect(await loadsSdk('off', {})).toBe(false)
  expect(await loadsSdk('disabled', { ...endpoint, OTEL_SDK_DISABLED: 'true' })).toBe(false)
  expect(await loadsSdk('on', endpoint)).toBe(true)
  expect(collector.exports).toMatchObject([{ path: '/own/path' }])
})
