import { once } from 'node:events'
import { connect as connectHttp2, constants } from 'node:http2'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect as connectTls } from 'node:tls'
import { expect, onTestFinished, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { beginHttp2, FRAME, frame, headerBlock } from '../support/http2-frames.js'
import { message } from '../support/messages.js'
import { task } from '../support/raw-agent.js'
import { useWorld } from '../support/world.js'

const RAW = 'retail/raw'
const PATH = `/agents/${RAW}/`
const KEYS = { ':path': '/.well-known/jwks.json' }
const CALL = { ':method': 'POST', ':path': PATH, 'a2a-version': '1.0', 'content-type': 'application/json' }
const HEAD = `POST ${PATH} HTTP/1.1\r\nHost: a\r\nA2A-Version: 1.0\r\nContent-Type: application/json\r\n`
const CHUNKED = `${HEAD}Transfer-Encoding: chunked\r\n\r\n`

const world = useWorld({
  policy(policy) {
    policy.agents = Object.fromEntries(['retail/kiosk', 'acme/buyer', RAW].map((name) => [name, policy.agents[name]]))
    policy.require = {}
    policy.allow = { own: { from: 'retail/kiosk', to: RAW } }
  },
})

const times = (length, make) => Array.from({ length }, make)
const stranger = () => ({ ca: world.authority.cert })
const kiosk = () => world.caller('retail/kiosk').tls
const shed = (cause) => world.gateway.metric('hopward_connections_shed_total', { cause, listener: 'main' })
const sendOf = (text = 'hello', method = 'SendMessage') =>
  envelope(method, { message: { ...message('run'), parts: [{ text }] } })
const answerAll = () => world.agents[RAW].answerAlways(({ result }) => result({ task: task() }))

async function openSocket(options) {
  const socket = connectTls({ host: '127.0.0.1', port: world.config.listen.port, ...options }).on('error', () => {})
  onTestFinished(() => socket.destroy())
  await once(socket, 'secureConnect')
  return socket
}

/** Once it has been answered, so the gateway has finished its side of the handshake. */
async function openHttp1(options) {
  const socket = await openSocket(options)
  socket.write(`GET ${KEYS[':path']} HTTP/1.1\r\nHost: a\r\n\r\n`)
  await once(socket, 'data')
  return socket
}

async function openHttp2(options) {
  const session = connectHttp2(world.url, options).on('error', () => {})
  onTestFinished(() => session.destroy())
  await once(session, 'localSettings')
  return session
}

/** Gives the status, or the code with which the stream was reset. */
const outcomeOf = (stream) =>
  new Promise((resolve) => {
    stream.on('response', (headers) => resolve(headers[':status'])).on('error', () => {})
    stream.on('close', () => resolve(stream.rstCode))
  })

/** So that the gateway finds it all in one turn. What a connection sends should fit in one TLS record, of 16 KiB. */
async function atOnce(send) {
  world.gateway.child.kill('SIGSTOP')
  try {
    const sent = send()
    await sleep(300)
    return sent
  } finally {
    world.gateway.child.kill('SIGCONT')
  }
}

const openFrames = async (options) => beginHttp2(await openSocket({ ...options, ALPNProtocols: ['h2'] }))

const inChunks = (text) => [...text].map((letter) => `1\r\n${letter}\r\n`).join('')
const inFrames = (text) => [...text].map((letter) => frame(FRAME.data, 0, 1, Buffer.from(letter)))

test.each([
  ['calls', `${HEAD}\r\n`],
  ['expectations', `${HEAD}Expect: other\r\n\r\n`],
])('a burst of pipelined %s is cut short', async (_, request) => {
  const sockets = await Promise.all(times(150, () => openHttp1(stranger())))
  const refused = () => world.gateway.metric('hopward_decisions_total', { decision: 'deny' })
  const [before, shedBefore, reached] = [await refused(), await shed('flood'), world.requestCount()]
  await atOnce(() => sockets.map((socket) => socket.resume().write(request.repeat(100))))
  await expect.poll(() => shed('flood')).toBeGreaterThan(shedBefore + 30)
  await expect
    .poll(() => world.gateway.logs.map((log) => log.message))
    .toContain('connections brought too much at once')
  answerAll()
  expect((await world.caller('retail/kiosk').send(RAW, message('run'))).reason).toBeUndefined()
  expect((await refused()) - before).toBeLessThan(12_000)
  expect(world.requestCount()).toBe(reached + 1)
})

test("streams past a burst's limit are refused as safe to repeat, and a stranger's burst spares a known caller's", async () => {
  answerAll()
  const known = await openHttp2(kiosk())
  const call = () => outcomeOf(known.request(CALL).end(sendOf()).resume())
  expect(await call()).toBe(200)
  const sessions = await Promise.all(times(12, () => openHttp2(stranger())))
  const before = await shed('flood')
  const [flood, calls] = await atOnce(() => [
    sessions.flatMap((session) => times(900, () => outcomeOf(session.request(KEYS).resume()))),
    times(50, call),
  ])
  const refused = (await Promise.all(flood)).filter((outcome) => outcome === constants.NGHTTP2_REFUSED_STREAM)
  expect(refused.length).toBeGreaterThan(1000)
  expect(await shed('flood')).toBeGreaterThan(before)
  expect(await Promise.all(calls)).toEqual(times(50, () => 200))
})

test('a connection whose streams were refused takes new ones afterwards', async () => {
  const sessions = await Promise.all(times(100, () => openHttp2(kiosk())))
  const ask = (session, count) => Promise.all(times(count, () => outcomeOf(session.request(KEYS).resume())))
  const outcomes = await Promise.all(await atOnce(() => sessions.map((session) => ask(session, 100))))
  const refused = outcomes.map((all) => all.filter((one) => one === constants.NGHTTP2_REFUSED_STREAM).length)
  expect(Math.max(...refused)).toBeGreaterThan(90)
  expect(await ask(sessions[refused.indexOf(Math.max(...refused))], 10)).toEqual(times(10, () => 200))
})

test('unread answers beside an open call are reset, and the call goes on', async () => {
  const answers = []
  world.agents[RAW].answerAlways(({ event }) => {
    const own = task()
    answers.push(() => event({ task: { ...own, metadata: { note: 'still here' } } }))
    event({ task: own })
  })
  const before = await shed('unfinished')
  const [calls, resets] = [[], new Set()]
  for (const _ of Array(3)) {
    const session = await openHttp2({ ...kiosk(), settings: { initialWindowSize: 0 } })
    const call = { session, text: '' }
    const stream = session.request(CALL).end(sendOf('hello', 'SendStreamingMessage'))
    await outcomeOf(stream.on('data', (chunk) => (call.text += chunk)))
    calls.push(call)
    const unread = times(950, () => session.request(KEYS))
    for (const one of unread) one.on('error', () => resets.add(one.rstCode))
    await Promise.all(unread.map(outcomeOf))
  }
  await expect.poll(() => [...resets]).toEqual([constants.NGHTTP2_ENHANCE_YOUR_CALM])
  expect(await shed('unfinished')).toBeGreaterThan(before)
  for (const answer of answers) answer()
  for (const call of calls) {
    call.session.settings({ initialWindowSize: 65_535 })
    await expect.poll(() => call.text).toContain('still here')
  }
})

test("a known caller's connection without calls outlasts its unread answers too", async () => {
  const sessions = await Promise.all(times(3, () => openHttp2({ ...kiosk(), settings: { initialWindowSize: 0 } })))
  const before = await shed('unfinished')
  for (const session of sessions) {
    await outcomeOf(session.request({ ':path': '/nothing' }))
    session.settings({ initialWindowSize: 65_535 })
    await expect.poll(() => world.gateway.metric('hopward_open_calls')).toBe(0)
    await new Promise((resolve) => session.settings({ initialWindowSize: 0 }, resolve))
    await Promise.all(times(950, () => outcomeOf(session.request(KEYS))))
  }
  await expect.poll(() => shed('unfinished')).toBeGreaterThan(before)
  for (const session of sessions) expect(await outcomeOf(session.request(KEYS))).toBe(200)
})

const LETTERS = times(40_000, (_, at) => String.fromCharCode(97 + ((at * at) % 26))).join('')

test('a body in chunks of one byte reaches the agent whole, over HTTP/1.1', async () => {
  answerAll()
  const socket = await openHttp1(kiosk())
  socket.write(`${CHUNKED}${inChunks(sendOf(LETTERS))}0\r\n\r\n`)
  expect(String(await once(socket, 'data'))).toContain('HTTP/1.1 200')
  expect(world.agents[RAW].requests.at(-1).text).toContain(`"${LETTERS}"`)
})

test('a body in frames of one byte reaches the agent whole, over HTTP/2', async () => {
  answerAll()
  const { socket, frames } = await openFrames(kiosk())
  const body = [...inFrames(sendOf(LETTERS)), frame(FRAME.data, 1, 1)]
  socket.write(Buffer.concat([frame(FRAME.headers, 4, 1, headerBlock(CALL)), ...body]))
  await expect.poll(() => String(frames.find(({ type }) => type === FRAME.data)?.payload)).toContain('"task"')
  expect(world.agents[RAW].requests.at(-1).text).toContain(`"${LETTERS}"`)
})

test('a chunked body that nobody reads does not hold up the next request on its connection', async () => {
  const socket = await openHttp1(stranger())
  let text = ''
  const get = `GET ${KEYS[':path']} HTTP/1.1\r\nHost: a\r\n`
  socket.on('data', (chunk) => (text += chunk))
  const body = `64\r\n${LETTERS.slice(0, 100)}\r\n`.repeat(2000)
  socket.write(`${get}Transfer-Encoding: chunked\r\n\r\n${body}0\r\n\r\n${get}\r\n`)
  await expect.poll(() => text.match(/HTTP\/1.1 200/g)).toHaveLength(2)
})

test.each([
  ['chunks', () => openHttp1(stranger()), CHUNKED + inChunks(LETTERS.slice(0, 2600))],
  [
    'frames',
    async () => (await openFrames(stranger())).socket,
    Buffer.concat([frame(FRAME.headers, 4, 1, headerBlock(CALL)), ...inFrames(LETTERS.slice(0, 1600))]),
  ],
])('connections that bring a flood of tiny %s are closed', async (_, open, bytes) => {
  const sockets = await Promise.all(times(300, open))
  const [before, reached] = [await shed('flood'), world.requestCount()]
  await atOnce(() => sockets.map((socket) => socket.resume().write(bytes)))
  await expect.poll(() => shed('flood')).toBeGreaterThan(before)
  await expect.poll(() => sockets.some(({ destroyed }) => destroyed)).toBe(true)
  expect(world.requestCount()).toBe(reached)
})

test('a call that is cut for its flood of chunks is audited as that', async () => {
  answerAll()
  const open = async () => {
    const socket = await openHttp1(kiosk())
    socket.write(`${HEAD}Content-Length: ${sendOf().length}\r\n\r\n${sendOf()}`)
    await once(socket, 'data')
    return socket
  }
  const sockets = await Promise.all(times(200, open))
  const [before, reached] = [world.audit.records().length, world.requestCount()]
  await atOnce(() => sockets.map((socket) => socket.resume().write(CHUNKED + inChunks(LETTERS.slice(0, 2600)))))
  const firstRefusal = () => world.audit.records().find(({ decision }, at) => at >= before && decision === 'deny')
  await expect.poll(firstRefusal).toBeDefined()
  expect(firstRefusal()).toMatchObject({ caller: 'retail/kiosk', reason: 'unavailable' })
  expect(firstRefusal().detail).toContain('tiny chunks')
  expect(firstRefusal().callerLeft).toBeUndefined()
  expect(world.requestCount()).toBe(reached)
})

test('tiny chunks that go on after their answer close the connection', async () => {
  const socket = await openHttp1(stranger())
  socket.write(`GET ${KEYS[':path']} HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n`)
  await once(socket, 'data')
  const timer = setInterval(() => socket.write(inChunks('more')), 20)
  onTestFinished(() => clearInterval(timer))
  await expect.poll(() => socket.resume().destroyed).toBe(true)
})

test("one tenant's burst leaves room for another's", async () => {
  answerAll()
  const known = async (name) => {
    const session = await openHttp2(world.caller(name).tls)
    await outcomeOf(session.request(CALL).end(sendOf()).resume())
    return session
  }
  const [greedy, modest] = [await Promise.all(times(12, () => known('acme/buyer'))), await known('retail/kiosk')]
  const [flood, calls] = await atOnce(() => [
    greedy.flatMap((session) => times(900, () => outcomeOf(session.request(KEYS).resume()))),
    times(200, () => outcomeOf(modest.request(CALL).end(sendOf()).resume())),
  ])
  expect(await Promise.all(flood)).toContain(constants.NGHTTP2_REFUSED_STREAM)
  expect(await Promise.all(calls)).toEqual(times(200, () => 200))
})

test('a client cannot lift the limit on its streams by acknowledging it unseen', async () => {
  const clients = await Promise.all(times(40, () => openFrames(stranger())))
  const get = (_, at) => frame(FRAME.headers, 5, 2 * at + 1, headerBlock(KEYS))
  const ack = frame(FRAME.settings, 1, 0)
  const filling = Buffer.concat(times(150, get))
  const acknowledging = Buffer.concat([
    ...times(150, get),
    ...times(50, (_, at) => [ack, ack, get(_, 150 + at)]).flat(),
  ])
  const before = await shed('flood')
  await atOnce(() => clients.map(({ socket }, at) => socket.write(at < 30 ? filling : acknowledging)))
  await expect.poll(() => shed('flood')).toBeGreaterThan(before)
  expect((await shed('flood')) - before).toBeLessThanOrEqual(clients.length)
})
