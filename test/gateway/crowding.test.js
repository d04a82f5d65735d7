import { once } from 'node:events'
import { connect as connectHttp2, constants } from 'node:http2'
import { connect as connectTcp } from 'node:net'
import { connect as connectTls } from 'node:tls'
import { expect, onTestFinished, test } from 'vitest'
import { connectionLimit } from '../../dist/core/file-limit.js'
import { envelope } from '../support/caller.js'
import { service } from '../support/company.js'
import { message } from '../support/messages.js'
import { startRawAgent, task } from '../support/raw-agent.js'
import { useWorld } from '../support/world.js'

const [SHARED, RAW] = ['finance/shared', 'retail/raw']
const PATH = `/agents/${RAW}/`

const world = useWorld({
  policy(policy) {
    const kept = ['retail/kiosk', 'acme/buyer', RAW].map((name) => [name, policy.agents[name]])
    policy.agents = { ...Object.fromEntries(kept), [SHARED]: service(SHARED, { run: { mayCall: [`${RAW}/run`] } }) }
    policy.require = {}
    policy.allow = {
      own: { from: 'retail/kiosk', to: RAW },
      in: { from: ['retail/kiosk', 'acme/buyer'], to: SHARED, crossTenant: true },
      out: { from: SHARED, to: RAW, for: ['retail', 'acme'], crossTenant: true },
    }
  },
  agents: { [SHARED]: { start: startRawAgent } },
})

const send = envelope('SendMessage', { message: message('run') })
const stream = envelope('SendStreamingMessage', { message: message('run') })
const post = (body, length = body.length) =>
  `POST ${PATH} HTTP/1.1\r\nHost: a\r\nA2A-Version: 1.0\r\nContent-Type: application/json\r\nContent-Length: ${length}\r\n\r\n${body}`
const keepStreams = () =>
  world.agents[RAW].answerAlways(({ body, event, result }) =>
    (body.method === 'SendStreamingMessage' ? event : result)({ task: task() }),
  )

async function connectKiosk(options) {
  const tcp = connectTcp(world.config.listen.port, '127.0.0.1').on('error', () => {})
  const socket = connectTls({ host: '127.0.0.1', socket: tcp, ...world.caller('retail/kiosk').tls, ...options })
  onTestFinished(() => socket.destroy())
  await once(socket, 'secureConnect')
  return { tcp, socket: socket.on('error', () => {}) }
}

test("a tenant that fills its share through a shared agent does not stop that agent's work for another", async () => {
  keepStreams()
  await world.changeConfig((config) => Object.assign(config, { limits: { maxConnections: 48 } }))
  onTestFinished(() => world.changeConfig())
  const workingFor = async (name) => {
    await world.caller(name).send(SHARED, message('run'))
    return world.caller(SHARED, { ticket: world.agents[SHARED].requests.at(-1).headers['hopward-chain'] })
  }
  const [forAcme, forRetail] = [await workingFor('acme/buyer'), await workingFor('retail/kiosk')]
  const session = connectHttp2(world.url, forAcme.tls).on('error', () => {})
  onTestFinished(() => session.destroy())
  const usual = { ':method': 'POST', ':path': PATH, 'a2a-version': '1.0', 'content-type': 'application/json' }
  const headers = { ...usual, ...(await forAcme.headers()) }
  const open = async () => (await once(session.request(headers).end(stream).resume(), 'response'))[0]
  let reply
  do reply = await open()
  while (!reply['hopward-reason'])
  expect((await world.audit.find(reply['hopward-decision'])).detail).toContain('maxConnections')
  expect(await world.gateway.metric('hopward_busy_refusals_total', { limit: 'maxConnections' })).toBe(1)
  const { json } = await world.expectRefusal('rate_limited', () => forAcme.send(RAW, message('run')))
  expect(json.error.message).toBe('The gateway is busy. Try again shortly.')
  expect((await forRetail.send(RAW, message('run'))).reason).toBeUndefined()
})

test('the default limit on connections follows how many sides have TLS, unless one is set', async () => {
  onTestFinished(() => world.changeConfig())
  const limit = () => world.gateway.metric('hopward_connections_limit', { listener: 'main' })
  const overTls = ({ upstreams }) =>
    Object.assign(upstreams[RAW], { restUrl: world.agents[RAW].origin.replace('http', 'https') })
  expect(await limit()).toBe(connectionLimit(1200))
  await world.changeConfig(overTls)
  expect(await limit()).toBe(connectionLimit(700))
  await world.changeConfig((config) => overTls(Object.assign(config, { limits: { maxConnections: 7000 } })))
  expect(await limit()).toBe(connectionLimit(7000))
})

test('requests that are pipelined behind a stream cannot pile up without end', async () => {
  keepStreams()
  const { socket } = await connectKiosk()
  socket.write(post(stream))
  await once(socket, 'data')
  socket.resume().write('GET /none HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(3000))
  await expect.poll(() => socket.destroyed).toBe(true)
  expect(await world.gateway.metric('hopward_connections_shed_total', { cause: 'unfinished' })).toBe(1)
  await expect.poll(() => world.gateway.metric('hopward_open_calls')).toBe(0)
})

test.each([
  ['refusals', PATH, 950, ''],
  ['key sets', '/.well-known/jwks.json', 950, ''],
  ['answers to large heads', '/.well-known/jwks.json', 150, 'x'.repeat(3000)],
])("a stranger's unread %s over HTTP/2 cannot pile up without end", async (_, path, count, filler) => {
  // Header compression sends a repeated field as one byte.
  const headers = { ':path': path, ...(filler && { 'x-filler': Array(20).fill(filler) }) }
  const shed = () => world.gateway.metric('hopward_connections_shed_total', { cause: 'unfinished' })
  const [before, reached] = [await shed(), world.requestCount()]
  for (const _ of Array(3)) {
    const session = connectHttp2(world.url, { ca: world.authority.cert, settings: { initialWindowSize: 0 } })
    onTestFinished(() => session.destroy())
    session.on('error', () => {})
    await once(session, 'localSettings')
    const answer = (resolve) =>
      session.request(headers).on('response', resolve).on('error', resolve).on('close', resolve)
    await Promise.all(Array.from({ length: count }, () => new Promise(answer)))
  }
  await expect.poll(shed).toBeGreaterThan(before)
  expect(world.requestCount()).toBe(reached)
})

test('a refusal with an unread body does not cut the reply before it on its connection', async () => {
  world.agents[RAW].answerNext(({ result }) => setTimeout(() => result({ task: task({ id: 'slow-one' }) }), 800))
  const { socket } = await connectKiosk()
  let text = ''
  socket.on('data', (chunk) => (text += chunk)).write(post(send) + post('{', 2 ** 30))
  await once(socket, 'close')
  expect(text).toMatch(/slow-one.*too_large/s)
})

test.each(['HTTP/1.1', 'HTTP/2'])('a caller that leaves as it sends over %s is audited by name', async (protocol) => {
  const { tcp, socket } = await connectKiosk(protocol === 'HTTP/2' && { ALPNProtocols: ['h2'] })
  const session = protocol === 'HTTP/2' && connectHttp2(world.url, { createConnection: () => socket })
  // By then the gateway has finished its side of the handshake.
  if (session) await once(session, 'remoteSettings')
  await world.audit.find((await world.caller('retail/kiosk').send(RAW, message('run'))).decision)
  const before = world.audit.records().length
  // So that the request and the end of its connection arrive in one turn.
  world.gateway.child.kill('SIGSTOP')
  try {
    if (session) {
      const headers = { ':method': 'POST', ':path': PATH, 'a2a-version': '1.0', 'content-type': 'application/json' }
      const request = session.on('error', () => {}).request(headers)
      await new Promise((resolve) => request.on('error', () => {}).end(send, resolve))
      session.goaway(constants.NGHTTP2_INTERNAL_ERROR)
      await new Promise(setImmediate)
    } else await new Promise((resolve) => socket.write(`${post(send)}not HTTP`, resolve))
    await once(tcp.resetAndDestroy(), 'close')
  } finally {
    world.gateway.child.kill('SIGCONT')
  }
  // What is not HTTP has a record of its own.
  const ofCall = () => world.audit.records().find(({ binding }, at) => at >= before && binding !== 'HTTP')
  await expect.poll(ofCall).toBeDefined()
  expect(ofCall()).toMatchObject({ caller: 'retail/kiosk' })
  await expect.poll(() => world.gateway.metric('hopward_open_calls')).toBe(0)
})

test('a body that waits for 100 Continue is asked for, and its connection serves the next call', async () => {
  keepStreams()
  const { socket } = await connectKiosk()
  let text = ''
  socket
    .on('data', (chunk) => (text += chunk))
    .write(post('', send.length).replace('Host', 'Expect: 100-continue\r\nHost'))
  await expect.poll(() => text).toContain('100 Continue')
  socket.write(send + post(send))
  await expect.poll(() => text.match(/TASK_STATE_WORKING/g)).toHaveLength(2)
})
