// On a listener without TLS, where the gateway itself hands each connection to HTTP/2.
import { once } from 'node:events'
import { connect } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { beginHttp2, FRAME, frame, headerBlock } from '../support/http2-frames.js'
import { message } from '../support/messages.js'
import { task } from '../support/raw-agent.js'
import { useWorld } from '../support/world.js'

const RAW = 'retail/raw'
const CALL = { ':method': 'POST', ':path': `/agents/${RAW}/`, 'a2a-version': '1.0', 'content-type': 'application/json' }
const STREAM = envelope('SendStreamingMessage', { message: message('run') })
const getKeys = (stream) => frame(FRAME.headers, 5, stream, headerBlock({ ':path': '/.well-known/jwks.json' }))

const world = useWorld({
  mesh: { header: 'xfcc' },
  policy(policy) {
    policy.agents = Object.fromEntries(['retail/kiosk', RAW].map((name) => [name, policy.agents[name]]))
    policy.require = {}
    policy.allow = { own: { from: 'retail/kiosk', to: RAW } }
  },
})

const callHeaders = async () => headerBlock({ ...CALL, ...(await world.caller('retail/kiosk').headers()) })

const withLimits = (limits) => {
  onTestFinished(() => world.changeConfig())
  return world.changeConfig((config) => Object.assign(config, { limits }))
}

async function open() {
  const socket = connect(world.config.listen.port, '127.0.0.1').on('error', () => {})
  onTestFinished(() => socket.destroy())
  await once(socket, 'connect')
  const { frames } = await beginHttp2(socket)
  const ofType = (wanted) => frames.filter(({ type }) => type === wanted)
  const answered = () => ofType(FRAME.data).map(({ stream }) => stream)
  /** Each limit on streams that came after the first settings. */
  const limits = () =>
    ofType(FRAME.settings).flatMap(({ payload }) => (payload.length === 6 ? payload.readUInt32BE(2) : []))
  return { socket, ofType, answered, limits }
}

/** Its stream has the id 1, and stays open. */
async function openWithStream() {
  world.agents[RAW].answerNext(({ event }) => event({ task: task() }))
  const client = await open()
  const head = frame(FRAME.headers, 4, 1, await callHeaders())
  client.socket.write(Buffer.concat([head, frame(FRAME.data, 1, 1, Buffer.from(STREAM))]))
  await expect.poll(client.answered).toContain(1)
  return { ...client, atAgent: world.agents[RAW].requests.at(-1) }
}

async function expectEnded({ atAgent }) {
  await expect.poll(() => atAgent.closed).toBe(true)
  await expect.poll(() => world.gateway.metric('hopward_open_calls')).toBe(0)
}

test('a caller that closes its connection ends its stream, at the agent too', async () => {
  const client = await openWithStream()
  client.socket.end()
  await expectEnded(client)
})

test('the calls of a connection that nghttp2 has given up come to an end', async () => {
  await withLimits({ readerTimeout: '1s', keepAliveInterval: '1s' })
  const client = await openWithStream()
  client.socket.write(getKeys(3))
  await expect.poll(client.answered).toContain(3)
  client.socket.end(Buffer.concat(Array(1500).fill(frame(FRAME.data, 0, 3, Buffer.from('x')))))
  await expectEnded(client)
})

test('a call is cut, and audited as that, when its client answers no ping', async () => {
  await withLimits({ readerTimeout: '100ms', keepAliveInterval: '100ms' })
  await expectEnded(await openWithStream())
  const cut = () => world.audit.records().findLast(({ decision }) => decision === 'deny')
  await expect.poll(() => cut()?.detail).toContain('answering pings')
  expect(cut()).toMatchObject({ caller: 'retail/kiosk', reason: 'unavailable' })
})

test('an idle connection is closed after idleTimeout, with no limit that would hold back a late call', async () => {
  await withLimits({ idleTimeout: '1s', keepAliveInterval: '10m' })
  const { socket, ofType, limits } = await open()
  socket.write(getKeys(1))
  await once(socket, 'close')
  expect(ofType(FRAME.goaway).length).toBeGreaterThan(0)
  expect(limits()).toEqual([])
})

test("streams that cross the client's own GOAWAY are served, and then the connection is closed", async () => {
  const { socket, answered } = await open()
  socket.write(Buffer.concat([getKeys(1), frame(FRAME.goaway, 0, 0, Buffer.alloc(8)), getKeys(3)]))
  await once(socket, 'close')
  expect([...new Set(answered())].sort()).toEqual([1, 3])
})

test('a gateway that stops has new streams refused by a limit, and keeps the calls under way', async () => {
  await world.changeConfig((config) =>
    Object.assign(config, { limits: { readerTimeout: '1s', keepAliveInterval: '100ms' } }),
  )
  const { socket, ofType, limits } = await openWithStream()
  // A stream would be ended at once.
  socket.write(frame(FRAME.headers, 4, 3, await callHeaders()))
  await expect.poll(() => world.gateway.metric('hopward_open_calls')).toBe(2)
  world.gateway.child.kill('SIGTERM')
  await expect.poll(() => ofType(FRAME.goaway).length).toBeGreaterThan(0)
  expect(limits()).toEqual([1])
  // Or the client would hold back a late call until its others are over, and only then hear of the refusal.
  socket.write(Buffer.concat([frame(FRAME.settings, 1, 0), frame(FRAME.settings, 1, 0)]))
  await expect.poll(limits).toEqual([1, 1000])
  // These stand in for pings, so the quiet call outlasts readerTimeout.
  await expect.poll(() => ofType(FRAME.goaway).length).toBeGreaterThan(15)
  expect(socket.destroyed).toBe(false)
})
