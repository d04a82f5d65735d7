import { once } from 'node:events'
import { createServer } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { brotliCompressSync } from 'node:zlib'
import { createParser } from 'eventsource-parser'
import { afterAll, expect, onTestFinished, test } from 'vitest'
import { startAuthzen } from '../support/authzen.js'
import { envelope } from '../support/caller.js'
import { service } from '../support/company.js'
import { listen } from '../support/loopback.js'
import { message } from '../support/messages.js'
import { startRawAgent, task } from '../support/raw-agent.js'
import { expectRefusal } from '../support/refusals.js'
import { useWorld } from '../support/world.js'
import { AGENT, callerOver, PROTOCOLS, readReply } from '../system/endurance/protocols.js'

const KIB = 1024
const MIB = 1024 * KIB
const [FRONT, HASTY, MOVED] = ['retail/front', 'retail/hasty', 'retail/moved']
const THIRD = 'finance/auditor'
const TIMEOUT_MS = 1000
const ASKED = 'retail/asked'
const engine = await startAuthzen()
afterAll(() => engine.stop())

/** Redirects to its path with a slash, where it answers with the length of the text that it got. */
async function startMovedAgent(options) {
  const withCard = await startRawAgent(options)
  const server = createServer(async (request, response) => {
    if (request.url === '/rpc') return response.writeHead(307, { location: '/rpc/' }).end()
    const { id, params } = JSON.parse(await readText(request))
    const metadata = { length: params.message.parts[0].text.length }
    response.end(JSON.stringify({ jsonrpc: '2.0', id, result: { task: task({ metadata }) } }))
  })
  const { origin, stop } = await listen(server)
  const upstream = { url: `${origin}/rpc`, cardUrl: `${withCard.origin}/.well-known/agent-card.json` }
  return { requests: [], upstream, stop: () => Promise.all([stop(), withCard.stop()]) }
}

// As under the default limits, the largest body is a third of the budget.
const world = useWorld({
  policy(policy) {
    const kept = ['retail/kiosk', 'retail/batch', 'acme/buyer', AGENT]
    policy.agents = Object.fromEntries(kept.map((name) => [name, policy.agents[name]]))
    for (const name of [FRONT, HASTY, MOVED, ASKED]) policy.agents[name] = service(name, { run: { mayCall: [AGENT] } })
    policy.agents[THIRD] = { identity: service(THIRD, {}).identity, startsChains: true }
    const tenants = ['retail', 'acme', 'finance']
    policy.allow = {
      all: { from: ['retail/*', 'acme/buyer', THIRD], to: ['retail/*'], for: tenants, crossTenant: true },
    }
    policy.require = { risk: { to: ASKED, ask: 'pdp' } }
  },
  agents: {
    [FRONT]: { start: startRawAgent },
    [HASTY]: { start: startRawAgent },
    [MOVED]: { start: startMovedAgent },
    [ASKED]: { start: startRawAgent },
  },
  config(config) {
    config.limits = { maxBodyBytes: MIB, maxReplyBytes: MIB, maxBufferedBytes: 3 * MIB }
    config.engines = { pdp: { kind: 'authzen', url: engine.url, timeout: '1m' } }
    config.upstreams[HASTY].timeout = `${TIMEOUT_MS}ms`
  },
})

const filler = (size = MIB - 2 * KIB) => 'x'.repeat(size)
const sendOf = (text, method = 'SendMessage') => envelope(method, { message: message('run', { text }) })
const STREAM = sendOf('stream', 'SendStreamingMessage')
const at = (name) => ({ path: `/agents/${name}/` })
const callerOf = (name, options) => callerOver('HTTP/1.1', world, name, options)
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)))
const taskIn = ({ text }) => JSON.parse(text.replace(/^data: /, '')).result.task
const largeTask = () => ({ task: task({ metadata: { filler: filler() } }) })

function answering(name, script) {
  world.agents[name].answerAlways(script)
  onTestFinished(() => world.agents[name].answerAlways())
}

/** Starts the largest upload, and stops after `length` bytes. Gives how to finish it. */
function stall(caller, length) {
  const body = sendOf(filler())
  const { sink, head } = caller.begin({ headers: { 'content-length': body.length } })
  head.catch(() => {})
  sink.write(body.slice(0, length))
  return () => sink.end(body.slice(length)) && readReply(head)
}

/** Has the agent stop just short of the end of a large event, which keeps its tenant's reservation. */
async function occupy(caller) {
  let finish
  world.agents[AGENT].answerNext(({ event, response }) => {
    event(largeTask(), '')
    finish = () => response.end('\n\n')
  })
  const { sink, head } = caller.begin()
  sink.end(STREAM)
  await head
  // The gateway has read the event by the time that it has served these.
  for (const _ of Array(20)) await caller.post(sendOf('small'))
  return () => finish() && readReply(head)
}

test.each(PROTOCOLS)('over %s, uploads that declare much and send one byte take no room', async (protocol) => {
  const kiosk = await callerOver(protocol, world, 'retail/kiosk')
  await times(8, () => stall(kiosk, 1))
  for (const caller of [await callerOf('acme/buyer'), kiosk])
    for (const size of [100 * KIB, MIB - 2 * KIB]) expect((await caller.post(sendOf(filler(size)))).status).toBe(200)
})

test.each(PROTOCOLS)('over %s, half-sent uploads keep no other tenant out, and all finish', async (protocol) => {
  answering(AGENT, ({ result }) => result(largeTask()))
  const [kiosk, buyer] = [await callerOver(protocol, world, 'retail/kiosk'), await callerOf('acme/buyer')]
  const stalled = await times(8, () => stall(kiosk, -1))
  for (const reply of await times(4, () => buyer.post(sendOf(filler()))))
    expect(taskIn(reply).metadata.filler).toBe(filler())
  for (const reply of await Promise.all(stalled.map((finish) => finish()))) expect(reply.status).toBe(200)
})

test("two tenants' slow uploads do not hold up a third's large replies, and finish too", async () => {
  answering(AGENT, ({ result }) => result(largeTask()))
  const slow = [await callerOf('retail/kiosk'), await callerOf('acme/buyer')]
  // More than a share, so that each takes a reservation.
  const stalled = slow.map((caller) => stall(caller, 450 * KIB))
  const third = await callerOf(THIRD)
  for (const _ of Array(3)) expect(taskIn(await third.post(sendOf('go'))).metadata.filler).toBe(filler())
  for (const reply of await Promise.all(stalled.map((finish) => finish()))) expect(reply.status).toBe(200)
})

test("a caller's stalled event leaves room for another caller of its tenant", async () => {
  const finish = await occupy(await callerOf('retail/kiosk'))
  expect((await (await callerOf('retail/batch')).post(sendOf(filler(100 * KIB)))).status).toBe(200)
  expect(taskIn(await finish()).metadata.filler).toBe(filler())
})

test('replies and events wait for room, and the wait is not held against the agent', async () => {
  const kiosk = await callerOf('retail/kiosk')
  const finish = await occupy(kiosk)
  answering(HASTY, ({ body, event, result, response }) =>
    body.method === 'SendMessage' ? result(largeTask()) : void event(largeTask()) || response.end(),
  )
  let answered = 0
  const replies = times(6, (index) =>
    kiosk.post(index % 2 ? STREAM : sendOf('go'), at(HASTY)).finally(() => answered++),
  )
  await sleep(1.5 * TIMEOUT_MS)
  expect(answered).toBe(0)
  await finish()
  for (const reply of await replies) expect(taskIn(reply).metadata.filler).toBe(filler())
})

test('a caller with too many calls waiting is told to retry before the agent, and others are not', async () => {
  const kiosk = await callerOver('HTTP/2', world, 'retail/kiosk')
  await occupy(kiosk)
  const body = sendOf(filler(60 * KIB))
  const heads = await times(720, () => {
    const { sink, head } = kiosk.begin()
    sink.write(body)
    return { head }
  })
  await Promise.any(heads.map(({ head }) => head))
  // Whether the caller is at its limit or one short of it, this body has to wait.
  const refusal = await expectRefusal(world, 'unavailable', () => kiosk.post(sendOf(filler())))
  expect(refusal.headers['retry-after']).toBe('1')
  expect(refusal.text).toContain('The gateway is busy.')
  expect(await world.gateway.metric('hopward_busy_refusals_total', { limit: 'maxBufferedBytes' })).toBeGreaterThan(0)
  for (const name of ['retail/batch', 'acme/buyer'])
    expect((await (await callerOf(name)).post(sendOf('small'))).status).toBe(200)
})

test('a burst of 500 requests waits for room, and all are served', async () => {
  const kiosk = await callerOver('HTTP/2', world, 'retail/kiosk')
  const finish = await occupy(kiosk)
  const replies = times(500, () => kiosk.post(sendOf(filler(40 * KIB))))
  await expect.poll(() => world.gateway.metric('hopward_open_calls')).toBeGreaterThan(480)
  await finish()
  expect(new Set((await replies).map(({ status }) => status))).toEqual(new Set([200]))
})

test('a slow upload that was given room at once is told that it is slow, and not that the gateway is busy', async () => {
  await world.changeConfig(({ limits }) => Object.assign(limits, { bodyTimeout: '2s' }))
  onTestFinished(() => world.changeConfig())
  const body = sendOf(filler())
  const reached = world.requestCount()
  const { sink, head } = (await callerOf('retail/kiosk')).begin({ headers: { 'content-length': body.length } })
  sink.write(body.slice(0, -1))
  const { status, decision } = await readReply(head)
  expect(status).toBe(408)
  expect(await world.audit.find(decision)).toMatchObject({ decision: 'deny', reason: 'bad_request' })
  expect(world.requestCount()).toBe(reached)
})

/** The call's one record after its allow names the limit. It is counted, and is not the agent's failure. */
async function expectCut(limit, reason, cut) {
  const counted = async () => (await world.gateway.metric('hopward_decisions_total', { target: HASTY, reason })) || 0
  const [before, earlier] = [await counted(), world.audit.records().length]
  await cut()
  const { id } = world.audit
    .records()
    .slice(earlier)
    .find(({ target }) => target === HASTY)
  expect(await world.audit.outcome(id)).toMatchObject({ result: 'failed', reason })
  expect(await counted()).toBe(before + 1)
  const [record, ...more] = world.audit.records().filter(({ after }) => after === id)
  expect(record).toMatchObject({ decision: 'deny', reason, detail: expect.stringContaining(limit) })
  expect([record.callerLeft, more]).toEqual([undefined, []])
  expect((await world.gateway.metric('hopward_unanswered_calls', { target: HASTY })) || 0).toBe(0)
}

async function leaveUnread(body) {
  const { sink, head } = (await callerOver('HTTP/2', world, 'retail/kiosk')).begin(at(HASTY))
  sink.end(body)
  ;(await head).body.on('error', () => {})
}

test.each(['SendMessage', 'SendStreamingMessage'])('an unread reply to %s is cut, and audited', async (method) => {
  await world.changeConfig(({ limits }) => Object.assign(limits, { readerTimeout: '200ms' }))
  onTestFinished(() => world.changeConfig())
  answering(HASTY, (call) => (method === 'SendMessage' ? call.result : call.event)(largeTask()))
  await expectCut('readerTimeout', 'bad_request', () => leaveUnread(sendOf('go', method)))
})

test('a reply that keeps another tenant waiting is cut and audited, and is not held against its agent', async () => {
  await world.changeConfig(({ limits, upstreams }) => {
    limits.maxConnections = 64
    upstreams[HASTY].timeout = '10m'
  })
  onTestFinished(() => world.changeConfig())
  answering(FRONT, ({ event }) => event({ task: task() }))
  answering(AGENT, ({ result }) => result(largeTask()))
  const [kiosk, buyer] = [await callerOf('retail/kiosk'), await callerOf('acme/buyer')]
  const batch = await callerOver('HTTP/2', world, 'retail/batch')
  await times(33, () => openStream(batch))
  await expectCut('maxBufferedBytes', 'unavailable', async () => {
    const begun = new Promise((resolve) =>
      world.agents[HASTY].answerNext(({ response }) => response.write(`{"padding":"${filler()}`, resolve)),
    )
    const cut = expect(kiosk.post(sendOf('go'), at(HASTY))).rejects.toThrow()
    await begun
    for (const _ of Array(20)) await world.caller().request('/.well-known/jwks.json')
    const waiting = buyer.post(sendOf('go'))
    await cut
    expect(taskIn(await waiting).metadata.filler).toBe(filler())
  })
})

test('a request that is cut while it waits for an engine is audited as cut, and reaches no agent', async () => {
  await limitCalls(64)
  answering(AGENT, ({ result }) => result(largeTask()))
  const batch = await callerOver('HTTP/2', world, 'retail/batch')
  await times(33, () => openStream(batch))
  const asked = new Promise((resolve) => {
    engine.answer = () => new Promise(resolve)
  })
  const cut = expect((await callerOf('retail/kiosk')).post(sendOf(filler()), at(ASKED))).rejects.toThrow()
  const answer = await asked
  const waiting = (await callerOf('acme/buyer')).post(sendOf('go'))
  await cut
  answer(true)
  await expect
    .poll(() => world.audit.records().filter(({ target }) => target === ASKED))
    .toMatchObject([{ decision: 'deny', reason: 'unavailable', detail: expect.stringContaining('maxBufferedBytes') }])
  expect(world.agents[ASKED].requests).toEqual([])
  expect(taskIn(await waiting).metadata.filler).toBe(filler())
})

async function limitCalls(maxConnections) {
  await world.changeConfig(({ limits }) => Object.assign(limits, { maxConnections }))
  onTestFinished(() => world.changeConfig())
  answering(FRONT, ({ event }) => event({ task: task() }))
}

async function openStream(caller) {
  const { sink, head } = caller.begin(at(FRONT))
  sink.end(STREAM)
  return head
}

/** The buyer's large reply waits until `finish` ends another, while small calls go on. */
async function expectTurns(batch, buyer, finish) {
  let answered = false
  const reached = new Promise((resolve) => world.agents[AGENT].answerNext(({ result }) => resolve(result(largeTask()))))
  const waiting = buyer.post(sendOf('go')).finally(() => (answered = true))
  await reached
  for (const _ of Array(20)) expect((await batch.post(sendOf('small'))).status).toBe(200)
  expect(answered).toBe(false)
  for (const reply of [await finish(), await waiting]) expect(taskIn(reply).metadata.filler).toBe(filler())
}

test('with many calls open, large replies of different tenants take turns, and none is lost', async () => {
  await limitCalls(64)
  const [batch, buyer] = [await callerOver('HTTP/2', world, 'retail/batch'), await callerOf('acme/buyer')]
  await times(33, () => openStream(batch))
  const finish = await occupy(await callerOf('retail/kiosk'))
  await expectTurns(batch, buyer, finish)
})

test('large replies go on taking turns while the connections of many finished calls stay open', async () => {
  await limitCalls(64)
  const open = []
  answering(
    FRONT,
    ({ event, response }) => open.push(response.setHeader('connection', 'close')) && event({ task: task() }),
  )
  const [batch, buyer] = [await callerOf('retail/batch'), await callerOf('acme/buyer')]
  const streams = await times(33, () => openStream(batch))
  const finish = await occupy(await callerOf('retail/kiosk'))
  for (const response of open) response.end()
  await Promise.all(streams.map(readReply))
  await expectTurns(batch, buyer, finish)
})

test('large bodies leave room for fewer calls, except for a tenant that has none', async () => {
  await limitCalls(64)
  const finishers = [await occupy(await callerOf('retail/kiosk')), await occupy(await callerOf('acme/buyer'))]
  const batch = await callerOver('HTTP/2', world, 'retail/batch')
  let stream
  do stream = await openStream(batch)
  while (stream.status === 200)
  expect((await world.audit.find(stream.headers['hopward-decision'])).detail).toContain('for large bodies')
  await expectRefusal(world, 'rate_limited', () => batch.post(sendOf('small')))
  expect((await (await callerOf(THIRD)).post(sendOf('small'))).status).toBe(200)
  for (const finish of finishers) expect(taskIn(await finish()).metadata.filler).toBe(filler())
  expect((await batch.post(sendOf('small'))).status).toBe(200)
})

/** The front agent passes the text of each call on, as the second hop of its chain. */
function passOn() {
  answering(FRONT, async ({ body, response, result }) => {
    const front = await callerOf(FRONT, { ticket: response.req.headers['hopward-chain'] })
    const { status } = await front.post(sendOf(body.params.message.parts[0].text))
    result({ task: task({ metadata: { status } }) })
  })
}

test('a large request gives its room to the next hop of its chain', async () => {
  passOn()
  const kiosk = await callerOf('retail/kiosk')
  for (const reply of await times(4, () => kiosk.post(sendOf(filler()), at(FRONT))))
    expect(taskIn(reply).metadata.status).toBe(200)
})

test('large requests of many small parts do not keep room from the next hop of their chain', async () => {
  const parts = Array(40).fill({ text: filler(25 * KIB) })
  answering(FRONT, async ({ response, result }) => {
    const front = await callerOf(FRONT, { ticket: response.req.headers['hopward-chain'] })
    result({ task: task({ metadata: { status: (await front.post(body)).status } }) })
  })
  const body = envelope('SendMessage', { message: message('run', { parts }) })
  const kiosk = await callerOf('retail/kiosk')
  for (const reply of await times(4, () => kiosk.post(body, at(FRONT)))) expect(taskIn(reply).metadata.status).toBe(200)
})

test('an agent can pass a large event on before it has read all of it', async () => {
  let finish
  answering(AGENT, ({ event, response }) => {
    event(largeTask(), '')
    finish = () => response.end('\n\n')
  })
  answering(FRONT, async ({ response, event }) => {
    const { sink, head } = (
      await callerOver('HTTP/2', world, FRONT, { ticket: response.req.headers['hopward-chain'] })
    ).begin()
    sink.end(STREAM)
    const { body } = await head
    finish()
    // The rest stays unread, and so in the gateway, until this agent's own stream is over.
    await once(body, 'readable')
    event(largeTask())
    response.end()
  })
  expect(taskIn(await (await callerOf('retail/kiosk')).post(STREAM, at(FRONT))).metadata.filler).toBe(filler())
})

test("a request's values count against its caller's share, and wait for room", async () => {
  let finish
  const reached = new Promise((resolve) =>
    world.agents[AGENT].answerNext(({ result }) => {
      finish = () => result({ task: task() })
      resolve()
    }),
  )
  const kiosk = await callerOf('retail/kiosk')
  const dense = envelope('SendMessage', { message: message('run', { parts: Array(6000).fill({}) }) })
  const first = kiosk.post(dense)
  await reached
  const second = kiosk.post(dense)
  const buyer = await callerOf('acme/buyer')
  for (const _ of Array(20)) expect((await buyer.post(sendOf('small'))).status).toBe(200)
  const arrived = () => world.agents[AGENT].requests.filter(({ text }) => text.includes('{},{},{}')).length
  expect(arrived()).toBe(1)
  finish()
  for (const reply of await Promise.all([first, second])) expect(reply.status).toBe(200)
  expect(arrived()).toBe(2)
})

test('a caller may leave only so many streams unread', async () => {
  let dropped
  const drop = new Promise((resolve) => (dropped = resolve))
  answering(AGENT, ({ event, response }) => {
    const made = task({ metadata: { filler: filler(7 * KIB) } })
    for (const _ of Array(16)) event({ task: made })
    response.on('close', dropped)
  })
  const callers = await times(3, () => callerOver('HTTP/2', world, 'retail/batch'))
  await times(270, (index) => {
    const { sink, head } = callers[index % 3].begin()
    sink.end(STREAM)
    return head
  })
  await drop
  await world.audit.find(({ after, detail }) => after && detail.includes('unread streams'))
  answering(AGENT)
  expect((await (await callerOf('acme/buyer')).post(sendOf('small'))).status).toBe(200)
})

test('an agent that stops within an event loses the reservation at its timeout', async () => {
  answering(HASTY, ({ event }) => event({ task: task({ metadata: { filler: filler(MIB / 2) } }) }, ''))
  const { text } = await (await callerOf('retail/kiosk')).post(STREAM, at(HASTY))
  expect(JSON.parse(text.slice(text.indexOf('{'))).error.code).toBe(40_502)
})

test("open streams that fill their caller's share with values keep no reply of the tenant waiting", async () => {
  const open = []
  onTestFinished(() => open.map((response) => response.end()))
  answering(FRONT, ({ event, response }) => open.push(response) && event({ task: task() }))
  answering(AGENT, ({ result }) => result(largeTask()))
  await world.changeConfig(({ limits }) => Object.assign(limits, { bodyTimeout: '2s' }))
  onTestFinished(() => world.changeConfig())
  const [batch, kiosk] = [await callerOf('retail/batch'), await callerOf('retail/kiosk')]
  const body = envelope('SendStreamingMessage', { message: message('run', { parts: Array(700).fill({ text: 'x' }) }) })
  let refusal
  while (!refusal) {
    const { sink, head } = batch.begin(at(FRONT))
    sink.end(body)
    let stream
    void head.then((reply) => (stream = reply))
    do expect(taskIn(await kiosk.post(sendOf('go'))).metadata.filler).toBe(filler())
    while (!stream)
    if (stream.status !== 200) refusal = stream
    else expect(open.length).toBeLessThan(20)
  }
  expect(refusal.headers['hopward-reason']).toBe('unavailable')
  expect(open.length).toBeGreaterThan(1)
  expect(taskIn(await kiosk.post(sendOf('go'))).metadata.filler).toBe(filler())
})

test('a burst of requests with many parts is served, although its replies need the reservation', async () => {
  const early = []
  let answer = (reply) => early.push(reply)
  answering(AGENT, ({ result }) => answer(() => result(largeTask())))
  const batch = await callerOf('retail/batch')
  const body = envelope('SendMessage', { message: message('run', { parts: Array(700).fill({ text: 'x' }) }) })
  const replies = []
  for (const _ of Array(30)) {
    replies.push(batch.post(body))
    await sleep(15)
  }
  expect(early.length).toBeLessThan(replies.length)
  answer = (reply) => reply()
  for (const reply of early) reply()
  for (const { status } of await Promise.all(replies)) expect(status).toBe(200)
})

test('an open stream keeps no room for a request of many small parts', async () => {
  const parts = Array(40).fill({ text: filler(25 * KIB) })
  const kiosk = await callerOf('retail/kiosk')
  world.agents[AGENT].answerNext(({ event }) => event({ task: task() }))
  const { sink, head } = kiosk.begin()
  sink.end(envelope('SendStreamingMessage', { message: message('run', { parts }) }))
  await head
  expect(JSON.parse(world.agents[AGENT].requests.at(-1).text).params.message.parts).toEqual(parts)
  expect((await kiosk.post(sendOf(filler()))).status).toBe(200)
})

test("a shared agent's work takes the room of the tenant that it is for", async () => {
  passOn()
  await occupy(await callerOf('retail/kiosk'))
  const reply = await (await callerOf('acme/buyer')).post(sendOf(filler()), at(FRONT))
  expect(taskIn(reply).metadata.status).toBe(200)
})

test('a large request follows a redirect to the path with a slash', async () => {
  const kiosk = await callerOf('retail/kiosk')
  for (const size of [200 * KIB, 900 * KIB, 200 * KIB])
    expect(taskIn(await kiosk.post(sendOf(filler(size)), at(MOVED))).metadata.length).toBe(size)
})

test.each(['identity', 'br'])('large events of many lines arrive whole and in order, as %s', async (encoding) => {
  const first = task({ metadata: { rows: Array.from({ length: 30_000 }, (_, row) => `é${row}`) } })
  const sent = [1, 2, 3].map((id) => JSON.stringify({ jsonrpc: '2.0', id, result: { task: first } }, null, 1))
  const stream = sent.map((data) => `data:${data.replaceAll('\n', '\r\ndata: ')}\r\r`).join('')
  world.agents[AGENT].answerNext(({ response }) => {
    response.writeHead(200, { 'content-type': 'text/event-stream', 'content-encoding': encoding })
    response.end(encoding === 'br' ? brotliCompressSync(stream, { params: { 1: 1 } }) : stream)
  })
  const received = []
  const { text } = await (await callerOf('retail/kiosk')).post(STREAM)
  createParser({ onEvent: ({ data }) => received.push(data) }).feed(text)
  expect(received.map((data) => JSON.parse(data))).toEqual(sent.map((data) => JSON.parse(data)))
})

test('an event with an endless id ends the stream', async () => {
  world.agents[AGENT].answerNext(async ({ response }) => {
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(`id: ${filler(65 * KIB)}`)
    await once(response, 'close')
  })
  const { text } = await (await callerOf('retail/kiosk')).post(STREAM)
  expect(JSON.parse(text.slice(text.indexOf('{'))).error.code).toBe(40_502)
})
