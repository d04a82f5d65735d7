// A gateway under a real limit of 1,024 open files, soft and hard.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, rmSync } from 'node:fs'
import { connect as connectHttp2 } from 'node:http2'
import { connect as connectTcp } from 'node:net'
import { createInterface } from 'node:readline'
import { connect as connectTls } from 'node:tls'
import { afterAll, afterEach, beforeEach, expect, test } from 'vitest'
import { digestSecret } from '../../../dist/core/credentials.js'
import { envelope } from '../../support/caller.js'
import { main } from '../../support/child.js'
import { reservePort } from '../../support/loopback.js'
import { message } from '../../support/messages.js'
import { task } from '../../support/raw-agent.js'
import { encodeSend, frame } from '../../support/raw-grpc.js'
import { startRawGrpcAgent } from '../../support/raw-grpc-agent.js'
import { toYaml, useWorld } from '../../support/world.js'
import { onlyRawAgent } from './mixed-load.js'
import { AGENT, PATH } from './protocols.js'

const FLOOD = 1100
const SLOW = { timeout: 20_000 }
const TOKEN = 'a-console-token'

const grpcAgent = await startRawGrpcAgent({ settings: { maxConcurrentStreams: 1 } })
afterAll(() => grpcAgent.stop())
const supportedInterfaces = ['JSONRPC', 'GRPC'].map((protocolBinding) => ({
  url: grpcAgent.url,
  protocolBinding,
  protocolVersion: '1.0',
}))

const world = useWorld({
  policy(policy) {
    onlyRawAgent(policy)
    policy.allow.acme = { from: ['acme/buyer'], to: [AGENT], crossTenant: true }
  },
  agents: { [AGENT]: { card: { supportedInterfaces } } },
  async config(config) {
    config.limits = { headersTimeout: '2m' }
    config.upstreams[AGENT].grpcUrl = grpcAgent.url
    config.admin.port = await reservePort()
    config.console = { port: await reservePort(), token: digestSecret(TOKEN) }
  },
})
const agent = () => world.agents[AGENT]
const keepingStreams = ({ body, event, result }) =>
  (body.method === 'SendStreamingMessage' ? event : result)({ task: task() })
let gateway
let logs
let opened

beforeEach(async () => {
  await world.gateway.stop()
  rmSync(world.path('policies'), { recursive: true })
  world.write('policies/company.yaml', toYaml(world.policy))
  agent().answerAlways(keepingStreams)
  const command = [process.execPath, main, 'serve', '--config', world.path('gateway.yaml')]
  gateway = spawn('sh', ['-c', 'ulimit -n 1024 && exec "$@"', 'sh', ...command], {
    stdio: ['ignore', 'ignore', 'pipe'],
  })
  ;[logs, opened] = [[], []]
  createInterface(gateway.stderr).on('line', (line) => logs.push(JSON.parse(line)))
  await expect.poll(() => logged('listening'), SLOW).toHaveLength(1)
})

afterEach(async () => {
  for (const one of opened) one.destroy()
  gateway.kill('SIGKILL')
  await once(gateway, 'close')
})

const logged = (text) => logs.filter(({ message }) => message === text)
const side = (listener, path, headers) => fetch(`http://127.0.0.1:${world.config[listener].port}${path}`, { headers })
const send = (name) => world.caller(name).send(AGENT, message('run'))
const stream = envelope('SendStreamingMessage', { message: message('run') })

async function metric(start) {
  const lines = (await (await side('admin', '/metrics')).text()).split('\n')
  return Number(
    lines
      .find((line) => line.startsWith(start))
      .split(' ')
      .at(-1),
  )
}
const shed = (listener, cause) => metric(`hopward_connections_shed_total{listener="${listener}",cause="${cause}"}`)

/** Opens connections twenty at a time, and keeps them. */
async function flood(open, count = FLOOD) {
  const all = []
  while (all.length < count) all.push(...(await Promise.all(Array.from({ length: 20 }, open))))
  return all
}
function kept(socket, event) {
  opened.push(socket)
  socket.on('error', () => {}).resume()
  return new Promise((resolve) => socket.once(event, () => resolve(socket)).once('close', () => resolve(socket)))
}
const tcp = (port) => kept(connectTcp(port, '127.0.0.1'), 'connect')
function tls(bytes, event, options = { ca: world.authority.cert }) {
  const socket = connectTls({ host: '127.0.0.1', port: world.config.listen.port, ...options })
  socket.write(bytes)
  return kept(socket, event)
}

async function expectStillInControl() {
  expect((await send('acme/buyer')).status).toBe(200)
  expect((await side('admin', '/healthz')).status).toBe(200)
  const stop = (policy) => Object.assign(policy.deny, { incident: { from: 'acme/buyer', to: '*' } })
  world.write('policies/company.yaml', toYaml(world.editedPolicy(stop)))
  await expect.poll(async () => (await send('acme/buyer')).reason, SLOW).toBe('denied')
  expect(JSON.stringify(logs)).not.toContain('EMFILE')
}

test.each([
  ['never start TLS', () => tcp(world.config.listen.port)],
  ['never end their heads', () => tls('GET / HTTP/1.1\r\nHost: a', 'secureConnect')],
  ['show no credentials', () => tls('GET /.well-known/jwks.json HTTP/1.1\r\nHost: a\r\n\r\n', 'data')],
])('connections that %s are shed first, and stop neither a new caller nor a reload', async (_, open) => {
  const kiosk = world.caller('retail/kiosk')
  const events = await kiosk.open(PATH, { body: stream })
  opened.push(events.on('error', () => {}))
  await kiosk.send(AGENT, message('run'))
  await flood(open)
  await expectStillInControl()
  expect(events.socket.destroyed).toBe(false)
  expect(await shed('main', 'stranger')).toBeGreaterThan(FLOOD / 2)
  expect(await shed('main', 'idle')).toBe(0)
  expect(logged('connections were closed to make room').length).toBeLessThan(10)
  expect(logged('connections were closed to make room')[0]).toMatchObject({ listener: 'main', shed: { stranger: 1 } })
})

test('a flood of the admin and console listeners stops nothing, even with more policy files than the reserve', async () => {
  for (let n = 0; n < 700; n++) world.write(`policies/part-${n}.yaml`, 'version: 1\n')
  for (const listener of ['listen', 'admin', 'console']) await flood(() => tcp(world.config[listener].port))
  await expectStillInControl()
  expect((await side('console', '/api/status', { authorization: `Bearer ${TOKEN}` })).status).toBe(200)
  for (const listener of ['admin', 'console']) expect(await shed(listener, 'stranger')).toBeGreaterThan(FLOOD / 2)
})

test('long unfinished heads are shed before the table is full', async () => {
  await flood(() => tls(`GET / HTTP/1.1\r\nHost: a\r\nX-Long: ${'x'.repeat(65_000)}`, 'secureConnect'), 380)
  await expect.poll(() => shed('main', 'unfinished'), SLOW).toBeGreaterThan(0)
  await expectStillInControl()
})

test("a tenant's idle connections make way, and not those of one that holds few", async () => {
  const buyer = world.caller('acme/buyer')
  const { socket } = (await buyer.open(PATH, { body: envelope('SendMessage', { message: message('run') }) })).resume()
  const request = `GET ${PATH}.well-known/agent-card.json HTTP/1.1\r\nHost: a\r\n\r\n`
  const { tls: options } = world.caller('retail/kiosk')
  await flood(() => tls(request, 'data', options), 600)
  expect(await shed('main', 'idle')).toBeGreaterThan(0)
  expect(socket.destroyed).toBe(false)
  await expectStillInControl()
})

const streamOpeners = {
  'HTTP/1.1'() {
    const kiosk = world.caller('retail/kiosk')
    return async () => {
      const response = await kiosk.open(PATH, { body: stream })
      opened.push(response.on('error', () => {}).resume())
      return response.statusCode
    }
  },
  'HTTP/2'() {
    const session = connectHttp2(world.url, world.caller('retail/kiosk').tls).on('error', () => {})
    opened.push(session)
    return async () => {
      const headers = { ':method': 'POST', ':path': PATH, 'a2a-version': '1.0', 'content-type': 'application/json' }
      const request = session.request(headers).on('error', () => {})
      return (await once(request.end(stream).resume(), 'response'))[0][':status']
    }
  },
}

test.each(Object.keys(streamOpeners))('one tenant cannot take every descriptor with streams over %s', async (name) => {
  const before = world.requestCount()
  const statuses = await flood(streamOpeners[name](), 900)
  const served = statuses.filter((status) => status === 200).length
  expect(new Set(statuses)).toEqual(new Set([200, 429]))
  expect(served).toBeGreaterThan(300)
  expect(world.requestCount() - before).toBe(served)
  const { record } = await world.expectRefusal('rate_limited', () => send('retail/kiosk'))
  expect(record).toMatchObject({
    caller: 'retail/kiosk',
    detail: expect.stringContaining('the limit on open files (1024)'),
  })
  expect(await metric('hopward_busy_refusals_total{limit="openFiles"}')).toBeGreaterThan(0)
  await expectStillInControl()

  for (const one of opened) one.destroy()
  await expect.poll(() => metric('hopward_open_calls'), SLOW).toBe(0)
  await expect.poll(async () => (await send('retail/kiosk')).status, SLOW).toBe(200)
})

test("sends whose callers have left still count against their tenant's share", async () => {
  const before = world.requestCount()
  agent().answerAlways(() => {})
  const leave = new AbortController()
  const kiosk = world.caller('retail/kiosk')
  for (let n = 0; n < 200; n++) kiosk.send(AGENT, message('run'), { signal: leave.signal }).catch(() => {})
  await expect.poll(() => world.requestCount() - before, SLOW).toBe(200)
  leave.abort()
  await expect.poll(() => metric('hopward_late_replies'), SLOW).toBe(200)
  agent().answerAlways(keepingStreams)
  const statuses = await flood(streamOpeners['HTTP/2'](), 400)
  expect(statuses.filter((status) => status === 200).length).toBeLessThan(200)
  await expectStillInControl()
})

test("one tenant's lists leave descriptors for another's calls", async () => {
  for (let n = 0; n < 8; n++) await send('retail/kiosk')
  const before = world.requestCount()
  agent().answerAlways((call) => {
    if (call.body.method === 'SendMessage') keepingStreams(call)
    if (call.body.method === 'ListTasks') call.result({ tasks: [task()], nextPageToken: 'more', totalSize: 100_000 })
  })
  const kiosk = world.caller('retail/kiosk')
  for (let n = 0; n < 100; n++) kiosk.rpc(AGENT, 'ListTasks', {}).catch(() => {})
  await expect.poll(() => metric('hopward_open_calls'), SLOW).toBe(100)
  await expect.poll(() => world.requestCount() - before, SLOW).toBeGreaterThanOrEqual(200)
  await expectStillInControl()
})

test('idle gRPC connections make way for other calls', async () => {
  const openFiles = () => readdirSync(`/proc/${gateway.pid}/fd`).length
  const session = connectHttp2(world.url, world.caller('retail/kiosk').tls).on('error', () => {})
  opened.push(session)
  const usual = grpcAgent.answer
  const held = []
  grpcAgent.answer = (call) => held.push(call) === 300 && held.forEach(usual)
  const headers = { ':method': 'POST', ':path': '/lf.a2a.v1.A2AService/SendMessage', 'a2a-version': '1.0' }
  const body = frame(encodeSend({ tenant: AGENT, message: message('run') }))
  const call = () => session.request({ ...headers, 'content-type': 'application/grpc', te: 'trailers' }).end(body)
  const ends = []
  while (ends.length < 300) {
    ends.push(once(call().resume(), 'trailers'))
    await expect.poll(() => held.length, { ...SLOW, interval: 2 }).toBe(ends.length)
  }
  await Promise.all(ends)
  expect(grpcAgent.sessions.size).toBe(300)

  expect(new Set(await flood(streamOpeners['HTTP/1.1'](), 320))).toEqual(new Set([200]))
  await expect.poll(openFiles, { timeout: 3000 }).toBeLessThan(1024 - 256)
  await expectStillInControl()
})
