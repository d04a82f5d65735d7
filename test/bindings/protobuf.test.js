import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { connect, constants } from 'node:http2'
import { deflateSync, gzipSync } from 'node:zlib'
import { A2AService } from '@a2a-js/sdk/server/grpc'
import { status } from '@grpc/grpc-js'
import { afterAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { Connections } from '../../dist/gateway/upstream/connections.js'
import { grpc } from '../support/bindings/index.js'
import { entry, field, join, numberValue, structValue, textValue } from '../support/protobuf.js'
import { frame, rawGrpc } from '../support/raw-grpc.js'
import { startRawGrpcAgent, taskBytes } from '../support/raw-grpc-agent.js'
import { useWorld } from '../support/world.js'

const [INVENTORY, ORDERS, RAW] = ['retail/inventory', 'retail/orders', 'retail/raw']
const MEBIBYTE = 1024 * 1024
const MAX_STREAMS = 40
const agent = await startRawGrpcAgent({ settings: { maxConcurrentStreams: MAX_STREAMS } })
const usual = agent.answer
afterAll(() => agent.stop())
beforeEach(() => void Object.assign(agent, { answer: usual }))

const world = useWorld({
  binding: grpc,
  config(config) {
    config.upstreams[INVENTORY].grpcUrl = agent.url
    config.upstreams[RAW] = { ...config.upstreams[INVENTORY], timeout: '300ms' }
    config.limits = { maxBodyBytes: MEBIBYTE, maxReplyBytes: MEBIBYTE, maxBufferedBytes: 3 * MEBIBYTE }
  },
})

const call = (method, bytes, name = 'retail/kiosk') => rawGrpc(world.url, world.caller(name), method, frame(bytes))
const skill = (name) => field(6, entry('skillId', textValue(name)))
const stock = (...fields) => join(field(1, INVENTORY), field(2, field(1, 'id'), skill('check-stock'), ...fields))
const dataPart = (...entries) => field(5, field(4, structValue(...entries)))
const order = (...fields) => join(field(1, ORDERS), field(2, field(1, 'id'), [32, 1], skill('place-order'), ...fields))
const amount = (value = numberValue(10)) => entry('amount', value)
const unknown = (label) => join(field(1000, label), [0x78, 1], [0x7d, 1, 2, 3, 4])
const nested = (levels) => (levels === 0 ? numberValue(1) : field(6, field(1, nested(levels - 1))))

describe('a request', () => {
  test('keeps its unknown fields and its data as they came', async () => {
    const part = field(5, field(4, structValue(entry('b', numberValue(Number.NaN)), entry('__proto__', nested(100)))))
    const sent = join(stock(unknown('in the message'), part), unknown('outside'), field(3, unknown('configured')))
    expect((await call('SendMessage', sent)).grpcCode).toBe(status.OK)
    const { bytes } = agent.calls.at(-1)
    for (const kept of [part, ...['in the message', 'outside', 'configured'].map(unknown)]) {
      expect(bytes.includes(kept)).toBe(true)
    }
  })

  test("loses the gateway's own metadata under any spelling, and keeps the rest", async () => {
    const metadata = [entry('a', textValue('1')), entry('\ufeffHop_ward', textValue('forged')), entry('z', nested(1))]
    await call('SendMessage', join(stock(field(5, field(1, 'hi'), field(5, ...metadata))), field(4, ...metadata)))
    const { message, metadata: outer } = A2AService.sendMessage.requestDeserialize(agent.calls.at(-1).bytes)
    expect([outer, message.parts[0].metadata]).toEqual(Array(2).fill({ a: '1', z: [1] }))
  })

  test('has its declared input read from among many keys', async () => {
    const others = Array.from({ length: 35_000 }, (_, at) => entry(`a${at}`, [8, 0]))
    const send = (value) => call('SendMessage', order(dataPart(Buffer.concat(others), amount(numberValue(value)))))
    expect((await send(10)).grpcCode).toBe(status.OK)
    await world.expectRefusal('missing_scope', () => send(20_000))
  })

  test.each([
    ['comes twice', [amount(), amount(numberValue(20_000))]],
    ['has a look-alike', [amount(), entry('AMOUNT', numberValue(20_000))]],
    ['comes again behind a byte order mark', [amount(), entry('\ufeffamount', numberValue(20_000))]],
    ['is not a number', [amount(numberValue(Number.NaN))]],
    ['has no value', [field(1, field(1, 'amount'))]],
  ])('is refused when its input %s', (_, entries) =>
    world.expectRefusal('bad_input', () => call('SendMessage', order(dataPart(...entries)))),
  )

  const smuggled = field(3, 'a-task')
  test.each([
    ['a singular field twice', order(field(3, ''), smuggled), 'Message.taskId twice'],
    ['a message twice', join(order(), field(2, smuggled)), 'SendMessageRequest.message twice'],
    ['two contents in a part', order(field(5, field(4, structValue(amount())), field(1, 'hi'))), 'oneof'],
    ['two kinds in a value', order(dataPart(amount(join(numberValue(1), textValue('2'))))), 'oneof'],
    ['two keys in an entry', order(dataPart(field(1, field(1, 'a'), field(1, 'amount')))), 'key twice'],
    ['an unknown field in an entry', order(dataPart(field(1, field(1, 'amount'), [0x78, 1]))), 'number 15'],
    ['a skill twice', join(order(), field(4, entry('skillId', [8, 0]), entry('skillId', textValue('x')))), 'twice'],
    ['a wrong wire type', order([24, 1]), 'wire type'],
    ['a padded tag', order([0x9a, 0, 1, 65]), 'padded'],
    ['a tag of over 32 bits', order([0x9a, 0x80, 0x80, 0x80, 0x10, 1, 65]), '32 bits'],
    ['a length of over 32 bits', order([0x1a, 0x81, 0x80, 0x80, 0x80, 0x10, 65]), '32 bits'],
    ['a number of over 64 bits', order([0x78, ...Array(10).fill(0x80), 1]), '64 bits'],
    ['a group', order([0x7b], smuggled, [0x7c]), 'group'],
    ['data that stops early', order(dataPart([0], smuggled)), 'number 0'],
    ['data that runs over its end', order(dataPart([0x7a, 2]), field(15, smuggled)), 'past the end'],
    ['content that is not UTF-8', order(field(5, field(1, [0xed, 0xa0, 0x80]))), 'UTF-8'],
    ['an id behind a byte order mark', order(field(2, '\ufeffa-context')), 'byte order mark'],
  ])('with %s is refused', async (_, bytes, cause) => {
    expect((await world.expectRefusal('bad_request', () => call('SendMessage', bytes))).message).toContain(cause)
  })

  test.each([
    ['nested too deeply', order(field(5, field(4, nested(130))))],
    ['with too many parts', order(Buffer.concat(Array(30_001).fill(field(5))))],
  ])('%s is refused', (_, bytes) => world.expectRefusal('too_large', () => call('SendMessage', bytes)))

  test.each(['ListTasks', 'GetExtendedAgentCard'])('%s refuses an unknown field by number', async (method) => {
    const refusal = await world.expectRefusal('bad_request', () => call(method, join(field(1, INVENTORY), [0x78, 1])))
    expect(refusal.message).toContain('field number 15')
  })
})

describe('a reply', () => {
  const expectFailure = async (reply, detail) => {
    expect(reply).toMatchObject({ grpcCode: status.UNAVAILABLE, reason: 'upstream_failed' })
    expect((await world.audit.find(reply.decision)).detail).toMatch(detail)
  }

  test('keeps unknown fields and nanoseconds when its context is restored, and in a list', async () => {
    const time = field(3, [8, 1, 16, 1])
    const artifact = field(4, field(1, 'a'), unknown('artifact'))
    let task
    agent.answer = ({ method, bytes, reply }) => {
      task ??= join(
        field(1, randomUUID()),
        field(2, A2AService.sendMessage.requestDeserialize(bytes).message.contextId),
        field(3, [8, 2], time, unknown('status')),
        unknown('task'),
        artifact,
        field(5, unknown('history')),
      )
      reply(method === 'GetTask' ? task : field(1, task))
    }
    const sent = await call('SendMessage', stock(field(2, 'my-context')))
    const listed = await call('ListTasks', join(field(1, INVENTORY), [64, 1]))
    for (const { body } of [sent, listed]) {
      for (const kept of [field(2, 'my-context'), time, artifact, ...['status', 'task', 'history'].map(unknown)]) {
        expect(body.includes(kept)).toBe(true)
      }
    }
    expect((await call('ListTasks', field(1, INVENTORY))).body.includes(artifact)).toBe(false)
  })

  test.each([
    ['gzip', gzipSync],
    ['deflate', deflateSync],
  ])('may be compressed with %s', async (encoding, pack) => {
    const message = field(1, taskBytes(), field(99, Buffer.alloc(500_000)))
    agent.answer = ({ begin }) =>
      begin({ 'grpc-encoding': encoding })
        .write(frame(pack(message), { compressed: true }))
        .end()
    expect((await call('SendMessage', stock())).body.equals(frame(message))).toBe(true)
  })

  const good = frame(field(1, taskBytes()))
  const bomb = frame(gzipSync(Buffer.alloc(2 * MEBIBYTE)), { compressed: true })
  test.each([
    ['names two tasks', ({ reply }) => reply(field(1, taskBytes(), field(1, 'other'))), /Task.id twice/],
    ['is too large', ({ begin }) => begin().write(frame(join(), { length: MEBIBYTE + 1 })), /maxReplyBytes/],
    ['inflates too far', ({ begin }) => begin({ 'grpc-encoding': 'gzip' }).write(bomb).end(), /maxReplyBytes/],
    ['has an unknown compression', ({ begin }) => begin({ 'grpc-encoding': 'x' }).write(bomb).end(), /compression/],
    ['has two messages', ({ begin }) => begin().write(good).write(good).end(), /with a stream/],
    ['ends within its message', ({ begin }) => begin().write(good.subarray(0, -1)).end(), /within a message/],
    ['has no status', ({ begin }) => begin().write(good).end({}), /without a status/],
    ['is an HTTP error', ({ stream }) => stream.respond({ ':status': 503 }, { endStream: true }), /HTTP 503/],
  ])('that %s is a failure', async (_, answer, detail) => {
    agent.answer = answer
    const before = agent.calls.length
    await expectFailure(await call('SendMessage', stock()), detail)
    expect(agent.calls).toHaveLength(before + 1)
  })

  test.each([
    ['reset with CANCEL', ({ stream }) => stream.close(constants.NGHTTP2_CANCEL), /reset the stream/],
    ['reset as too busy', ({ stream }) => stream.close(constants.NGHTTP2_ENHANCE_YOUR_CALM), /reset the stream/],
    ['cut by GOAWAY', ({ session }) => session.destroy(constants.NGHTTP2_INTERNAL_ERROR), /connection|reset/],
    ['cut with its connection', ({ session }) => session.destroy(), /connection/],
  ])('stream that is %s ends in a failure that is audited', async (_, cut, detail) => {
    agent.answer = ({ begin }) => begin().write(frame(field(1, taskBytes())))
    const [stream] = await openStreams('retail/kiosk', 1)
    cut(agent.calls.at(-1))
    const [trailers] = await once(stream.resume(), 'trailers')
    const { 'grpc-status': code, 'hopward-reason': reason, 'hopward-decision': decision } = trailers
    await expectFailure({ grpcCode: Number(code), reason, decision }, detail)
  })

  test('stream whose large message stalls ends in time, and gives its room back', async () => {
    agent.answer = ({ begin }) => begin().write(frame(Buffer.alloc(50_000), { length: 100_000 }))
    const reply = await call('SendStreamingMessage', join(field(1, RAW), field(2, skill('run'))))
    expect(reply).toMatchObject({ reason: 'upstream_failed', message: 'The agent did not answer in time.' })
  })

  test.each(['SendMessage', 'SendStreamingMessage'])('to %s waits for room, and is never refused', async (method) => {
    const bulk = field(99, Buffer.alloc(900_000))
    // All the agent's work is done before any reply is sent.
    const waiting = []
    onTestFinished(() => expect(waiting.filter(({ bytes }) => bytes.includes(bulk))).toHaveLength(12))
    agent.answer = (each) => {
      if (waiting.push(each) === 12) for (const { reply } of waiting) reply(field(1, taskBytes(), bulk))
    }
    // The last requests find room only if the first have been freed.
    const replies = await Promise.all(Array.from({ length: 12 }, () => call(method, stock(bulk))))
    expect(replies.map(({ grpcCode, body }) => [grpcCode, body.length > bulk.length])).toEqual(
      Array(12).fill([0, true]),
    )
  })
})

/** Resolves once each stream has its first event, which is left unread. */
async function openStreams(name, count) {
  const caller = world.caller(name)
  const session = connect(world.url, caller.tls)
  onTestFinished(() => session.destroy())
  const headers = {
    ':method': 'POST',
    ':path': '/lf.a2a.v1.A2AService/SendStreamingMessage',
    'content-type': 'application/grpc',
    'a2a-version': '1.0',
    ...(await caller.headers()),
  }
  const streams = Array.from({ length: count }, () => session.request(headers).end(frame(stock())))
  await Promise.all(streams.map((stream) => once(stream, 'readable')))
  return streams
}

describe("one tenant's streams", () => {
  /** Opens another tenant's stream, and gives a check that it, and a new call, still work. */
  async function bystander() {
    agent.answer = ({ begin }) => begin().write(frame(field(1, taskBytes())))
    const [stream] = await openStreams('acme/buyer', 1)
    const served = agent.calls.at(-1)
    return async () => {
      expect(agent.calls.at(-1).session).not.toBe(served.session)
      served.end()
      expect((await once(stream.resume(), 'trailers'))[0]['grpc-status']).toBe('0')
      agent.answer = usual
      expect((await call('SendMessage', stock(), 'acme/buyer')).grpcCode).toBe(status.OK)
    }
  }

  test("may be cancelled by the thousand without ending another's", async () => {
    const expectUnharmed = await bystander()
    const before = agent.calls.length
    const streams = (await Promise.all([1, 2, 3].map(() => openStreams('retail/kiosk', 500)))).flat()
    for (const stream of streams) stream.close(constants.NGHTTP2_CANCEL)
    await expect.poll(() => agent.calls.slice(before).every(({ stream }) => stream.closed)).toBe(true)
    await expectUnharmed()
  })

  test("may stall, and be more than the agent takes on a connection, without blocking another's", async () => {
    const expectUnharmed = await bystander()
    agent.answer = ({ begin }) => {
      const event = frame(field(1, taskBytes(), field(99, Buffer.alloc(8000))))
      begin().write(Buffer.concat(Array(40).fill(event)))
    }
    await openStreams('retail/kiosk', MAX_STREAMS + 5)
    await expectUnharmed()
  })
})

test("a retired upstream's connections close once their calls are over", async () => {
  const [connections, url] = [new Connections(), new URL(agent.url)]
  const connection = connections.channel(url).join('someone')
  await connection.opened
  const closing = connections.closeChannel(url)
  expect(connection.isLost).toBe(false)
  connection.leave()
  await closing
  expect(connection.isLost).toBe(true)
})
