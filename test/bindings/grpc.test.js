import { gzipSync } from 'node:zlib'
import { status } from '@grpc/grpc-js'
import { describe, expect, test } from 'vitest'
import { grpc } from '../support/bindings/index.js'
import { collect, message, order, stateOf } from '../support/messages.js'
import { encodeSend, frame, rawGrpc } from '../support/raw-grpc.js'
import { useWorld } from '../support/world.js'

const maxBodyBytes = 6 * 1024 * 1024
const tenant = 'retail/inventory'
const good = encodeSend({ tenant, message: message('check-stock') })

describe('gRPC', () => {
  const world = useWorld({ binding: grpc, config: (config) => Object.assign(config, { limits: { maxBodyBytes } }) })
  const inventory = (options) => world.client('retail/storefront', tenant, options)
  const agent = () => world.agents[tenant]
  const raw = (body, headers, method = 'SendMessage') =>
    rawGrpc(world.url, world.caller('retail/storefront'), method, body, headers)
  const hold = () => message('check-stock', { text: 'hold' })

  test('the call that the other tests spoil goes through', async () => {
    expect((await raw(frame(good))).grpcCode).toBe(status.OK)
  })

  test("the caller's deadline reaches the agent", async () => {
    const deadline = Date.now() + 25_000
    await inventory({ deadline }).send(message('check-stock'))
    expect(Math.abs(agent().requests.at(-1).deadline - deadline)).toBeLessThan(5000)
  })

  test('a deadline ends the call to the agent, even for a caller that does not keep it itself', async () => {
    const before = agent().requests.length
    const reply = await raw(frame(encodeSend({ tenant, message: hold() })), { 'grpc-timeout': '1500m' })
    expect(reply.grpcCode).toBe(status.DEADLINE_EXCEEDED)
    await expect.poll(() => agent().requests[before].closed).toBe(true)
  })

  test('a caller that cancels a blocking send closes the call to the agent', async () => {
    const leaving = new AbortController()
    const before = agent().requests.length
    const body = frame(encodeSend({ tenant, message: hold() }))
    const call = rawGrpc(world.url, world.caller('retail/kiosk'), 'SendMessage', body, {}, leaving.signal)
    await expect.poll(() => agent().requests[before]?.closed).toBe(false)
    leaving.abort()
    await expect(call).rejects.toThrow(/abort/)
    await expect.poll(() => agent().requests[before].closed).toBe(true)
  })

  test('a refusal has its reason in the trailers and in the status details', async () => {
    const caller = world.caller('retail/storefront', { scopes: [] })
    const refusal = await world.expectRefusal('missing_scope', () =>
      rawGrpc(world.url, caller, 'SendMessage', frame(good)),
    )
    expect(refusal.fields).toMatchObject({ ':status': 200, 'hopward-reason': 'missing_scope' })
    expect(refusal.message).toContain('inventory:read')
    expect(refusal.details).toEqual([
      { reason: 'MISSING_SCOPE', domain: 'hopward', metadata: { scopes: 'inventory:read' } },
    ])
  })

  test('a token without its certificate is not enough', async () => {
    const before = world.requestCount()
    const error = await inventory({ certificate: null })
      .send(message('check-stock'))
      .catch((error) => error)
    expect(['unauthenticated', 'unknown_caller']).toContain(error.reason)
    expect(world.requestCount()).toBe(before)
  })

  test("the agent's own error keeps its status, text and details", async () => {
    const { id } = await inventory().send(message('check-stock'))
    await expect(inventory().cancelTask(id)).rejects.toMatchObject({
      grpcCode: status.FAILED_PRECONDITION,
      message: expect.stringContaining(id),
      details: [{ reason: 'TASK_NOT_CANCELABLE', domain: 'a2a-protocol.org' }],
    })
  })

  test.each([
    ['no frame', Buffer.alloc(0)],
    ['half a frame', frame(good).subarray(0, -3)],
    ['two frames', Buffer.concat([frame(good), frame(encodeSend({ tenant, message: message('reserve') }))])],
    ['bytes after its frame', Buffer.concat([frame(good), Buffer.from([0])])],
    ['a compressed frame', frame(gzipSync(good), { compressed: true }), { 'grpc-encoding': 'gzip' }],
    ['a frame that only says it is compressed', frame(good, { compressed: true })],
    ['bytes that are no message', frame(Buffer.from([0x12, 0xff, 0xff, 0xff]))],
  ])('a call with %s is refused', (_, body, headers) => world.expectRefusal('bad_request', () => raw(body, headers)))

  test.each(['DeleteEverything', 'sendMessage', '/grpc.health.v1.Health/Check'])(
    'the method %s is unimplemented',
    async (method) => {
      const before = world.requestCount()
      expect((await raw(frame(good), {}, method)).grpcCode).toBe(status.UNIMPLEMENTED)
      expect(world.requestCount()).toBe(before)
    },
  )

  test.each(['', 'retail', 'retail/nobody', 'retail/inventory/', 'retail/orders/../inventory', 'constructor'])(
    'the tenant %j picks no agent',
    (tenant) =>
      world.expectRefusal('not_found', () => raw(frame(encodeSend({ tenant, message: message('check-stock') })))),
  )

  test('of a field that comes twice, the agent gets only what was judged', async () => {
    const { id } = await world.client('acme/buyer', tenant).send(message('check-stock', { text: 'need input' }))
    const before = agent().requests.length
    // Some protobuf libraries merge the two messages, and others keep the last.
    const reply = await raw(frame(Buffer.concat([encodeSend({ message: { taskId: id } }), good])))
    expect([status.OK, status.INVALID_ARGUMENT, status.NOT_FOUND]).toContain(reply.grpcCode)
    for (const { bytes } of agent().requests.slice(before)) expect(bytes.includes(id)).toBe(false)
  })

  test("a message passes up to the gateway's limit, which is above gRPC's usual 4 MiB", async () => {
    const sized = (size) => frame(encodeSend({ tenant, message: message('check-stock', { data: 'x'.repeat(size) }) }))
    expect((await raw(sized(maxBodyBytes - 1000))).grpcCode).toBe(status.OK)
    expect(world.received(tenant).message.parts[1].data).toHaveLength(maxBodyBytes - 1000)
    await world.expectRefusal('too_large', () => raw(sized(maxBodyBytes)))
  })

  test('data arrives unchanged', async () => {
    const data = { text: '倉庫 🏭', nothing: null, list: [1.5, false, '', {}, []], constructor: 0 }
    await inventory().send(message('check-stock', { parts: [{ data }, { raw: 'AP8=', filename: 'a.bin' }] }))
    expect(world.received(tenant).message.parts).toEqual([{ data }, { raw: 'AP8=', filename: 'a.bin' }])
  })

  describe('a `__proto__` key in a data part', () => {
    // The SDK cannot write that key, so one of the same length stands in for it.
    function send(data) {
      const bytes = encodeSend({ tenant: 'retail/orders', message: order(0, { data }) })
      bytes.write('__proto__', bytes.indexOf('stand-in!'))
      return raw(frame(bytes))
    }

    test('is not confused with that word in a text or a value', async () => {
      const parts = [{ text: '__proto__' }, { text: 'What is __proto__?' }, { data: { word: '__proto__' } }]
      await inventory().send(message('check-stock', { parts }))
      expect(world.received(tenant).message.parts).toEqual(parts)
    })

    test('supplies no input', async () => {
      const before = world.requestCount()
      expect(['bad_input', 'bad_request']).toContain((await send({ 'stand-in!': { amount: 1 } })).reason)
      expect(world.requestCount()).toBe(before)
    })

    test('is refused or delivered, and never dropped in silence', async () => {
      const { reason } = await send({ amount: 1, 'stand-in!': { note: 'kept' } })
      if (reason) expect(reason).toBe('bad_request')
      else expect(world.agents['retail/orders'].requests.at(-1).bytes.toString()).toMatch(/__proto__.*kept/s)
    })
  })

  test('an agent that dies ends its streams, and is then unavailable', async () => {
    const events = inventory().stream(hold())
    expect(stateOf((await events.next()).value)).toBe('WORKING')
    await agent().stop()
    await expect(collect(events)).rejects.toMatchObject({ grpcCode: expect.toSatisfy((code) => code > 0) })

    const error = await inventory()
      .send(message('check-stock'))
      .catch((error) => error)
    expect(error).toMatchObject({ grpcCode: status.UNAVAILABLE, reason: 'upstream_failed' })
    expect(error.message).not.toContain(new URL(agent().upstream.grpcUrl).port)
  })
})

describe('gRPC to a sidecar without TLS', () => {
  const world = useWorld({
    binding: grpc,
    config(config) {
      Object.assign(config, {
        tls: undefined,
        trustDomains: undefined,
        publicUrl: config.publicUrl.replace('https', 'http'),
      })
      config.upstreams[tenant].path = '/'
    },
  })
  const origin = () => world.config.publicUrl
  const send = (name, tenant) =>
    rawGrpc(origin(), world.caller(name), 'SendMessage', frame(encodeSend({ tenant, message: message('check-stock') })))

  test('needs no tenant for the agent at the root, and is guarded', async () => {
    expect((await send('retail/batch', '')).grpcCode).toBe(status.OK)
    expect(world.received(tenant).message.metadata.skillId).toBe('check-stock')
    await world.expectRefusal('unauthenticated', () => send(undefined, ''))
  })

  test('shares its port with HTTP/1.1, and the card says how to call', async () => {
    const reply = await fetch(`${origin()}/.well-known/agent-card.json`, { headers: { 'a2a-version': '1.0' } })
    const [offered] = (await reply.json()).supportedInterfaces
    expect(offered).toMatchObject({ protocolBinding: 'GRPC', url: new URL(origin()).host })
    expect((await send('retail/batch', offered.tenant)).grpcCode).toBe(status.OK)
  })
})
