import { describe, expect, test } from 'vitest'
import { handshake, metaFor, SESSION_ERA, STATELESS_ERA } from '../support/mcp-raw.js'
import { BOOKS, ERAS, STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'

const read = { name: 'read-stock', arguments: { item: 'kettle' } }
const write = { name: 'write-stock', arguments: { item: 'kettle', count: 0 } }

describe.each(ERAS)('requests under $revision', (setup) => {
  const world = useMcpWorld(setup)
  const stateless = setup === STATELESS
  const codeOf = async (call) => (await world.expectRefusal('bad_request', call)).message.error.code

  test.each(['tasks/delete', 'Tools/Call', 'admin/reset', 'SendMessage', 'constructor'])(
    '%s is an unknown method',
    async (method) => {
      const raw = await world.ready('retail/storefront')
      const body = raw.envelope(method, { taskId: 'task-1' })
      const reply = await raw.request({ body, headers: raw.mirrors(method) })
      expect(reply).toMatchObject({
        reason: 'bad_request',
        status: stateless ? 404 : 200,
        message: { id: body.id, error: { code: -32601 } },
      })
      expect(world.stock.last(method)).toBeUndefined()
    },
  )

  test('a batch is refused, even of allowed calls', async () => {
    const raw = await world.ready('retail/kiosk')
    for (const calls of [[], [read], [read, write]]) {
      const body = calls.map((params) => raw.envelope('tools/call', params))
      expect(await codeOf(() => raw.request({ body, headers: raw.mirrors('tools/call', read) }))).toBe(-32600)
    }
  })

  test('a header that contradicts the body is refused', async () => {
    const raw = await world.ready('retail/kiosk')
    const encoded = `=?base64?${btoa('read-stock')}?=`
    for (const headers of [{ 'mcp-name': 'read-stock' }, { 'mcp-name': encoded }, { 'mcp-method': 'tools/list' }]) {
      expect(await codeOf(() => raw.post('tools/call', write, headers))).toBe(-32020)
    }
    expect(await codeOf(() => raw.post('tools/call', read, { 'mcp-name': 'write-stock' }))).toBe(-32020)
    expect((await raw.post('tools/call', read, { 'mcp-name': encoded })).message.result.content[0].text).toBe(
      '12 of kettle',
    )
  })

  test('a refused request is an error under 200, unless its status asks for something', async () => {
    const [kiosk, reader] = [
      await world.ready('retail/kiosk'),
      await world.ready('retail/batch', { scopes: ['inventory:read'] }),
    ]
    for (const [raw, reason, params, status, code] of [
      [kiosk, 'not_allowed', { name: 'drop-tables' }, 200, 40403],
      [kiosk, 'missing_scope', write, 200, 40403],
      [reader, 'missing_scope', write, 403, 40403],
      [kiosk, 'bad_input', { name: 'write-stock' }, 200, 40403],
      [kiosk, 'bad_request', { ...read, arguments: [] }, 200, -32602],
    ]) {
      const body = raw.envelope('tools/call', params)
      const reply = await world.expectRefusal(reason, () =>
        raw.request({ body, headers: raw.mirrors(body.method, params) }),
      )
      expect(reply, reason).toMatchObject({ status, message: { id: body.id, error: { code, data: { reason } } } })
      expect(/insufficient_scope/.test(reply.headers['www-authenticate']), reason).toBe(status === 403)
    }
    expect((await kiosk.post('tools/call', read, { 'mcp-method': 'ping' })).status).toBe(400)
    expect((await kiosk.post('tools/call', read, { origin: 'https://elsewhere.test' })).status).toBe(403)
    expect((await world.raw().post('tools/call', read)).status).toBe(401)
    const body = { jsonrpc: '2.0', method: 'notifications/roots/list_changed' }
    expect(await kiosk.request({ body, headers: { 'hopward-chain': 'forged' } })).toMatchObject({
      status: 403,
      reason: 'chain_invalid',
    })
  })

  test('an unknown revision is refused with the server’s own, and its message is not passed on', async () => {
    const raw = await world.ready('retail/kiosk')
    const params = { ...read, _meta: metaFor('2031-01-01') }
    const before = world.stock.last('tools/call')
    for (const header of ['2031-01-01', undefined]) {
      const reply = await raw.post('tools/call', params, { 'mcp-protocol-version': header })
      expect(reply).toMatchObject({ status: 400, reason: 'bad_request' })
      const { code, data } = reply.message.error
      expect([code, data.requested, data.supported[0]]).toEqual([-32022, '2031-01-01', setup.revision])
      expect(data.supported.includes(STATELESS_ERA)).toBe(stateless)
    }
    expect(world.stock.last('tools/call')).toBe(before)
    await world.expectRefusal('not_found', () =>
      world.raw('retail/kiosk', { target: BOOKS, revision: '2031-01-01' }).post('tools/list'),
    )
  })

  test.each([
    ['body', '2031-01-01', undefined],
    ['header', SESSION_ERA, '2031-01-01'],
    ['body and header', '2031-01-01', '2031-01-01'],
  ])('initialize with a newer revision in its %s is negotiated', async (_where, inBody, inHeader) => {
    const raw = world.raw('retail/kiosk', { revision: SESSION_ERA })
    const { message } = await raw.post('initialize', handshake(inBody), { 'mcp-protocol-version': inHeader })
    expect(message.result.protocolVersion).toBe(SESSION_ERA)
    expect(JSON.stringify(world.stock.last('initialize'))).not.toContain('2031-01-01')
  })

  test('members that the gateway does not know reach the server as they came', async () => {
    const raw = await world.ready('retail/kiosk')
    const body = { ...raw.envelope('tools/call', { ...read, dryRun: true }), trace: { hop: 1 } }
    await raw.request({ body, headers: raw.mirrors('tools/call', read) })
    expect(world.stock.last('tools/call').body).toEqual(body)
  })

  test('a name or an input that is given twice is refused', async () => {
    const raw = await world.ready('retail/storefront')
    const text = JSON.stringify(raw.envelope('tools/call', write))
    const before = world.requestCount()
    for (const [once, twice] of [
      ['"name":"write-stock"', '"name":"write-stock","name":"drop-tables"'],
      ['"name":"write-stock"', '"name":"drop-tables","name":"write-stock"'],
      ['"name":"write-stock"', '"name":"write-stock","Name":"drop-tables"'],
      ['"jsonrpc"', '"__proto__":{"method":"ping"},"jsonrpc"'],
      ['"count":0', '"count":5000,"count":0'],
      ['"count":0', '"count":0,"Count":5000'],
    ]) {
      const reply = await raw.request({ body: text.replace(once, twice), headers: raw.mirrors('tools/call', write) })
      expect(['bad_request', 'bad_input'], twice).toContain(reply.reason)
    }
    expect(world.requestCount()).toBe(before)
  })

  test('a call cannot pass as a notification or as a response', async () => {
    const raw = await world.ready('retail/kiosk')
    const { id, ...call } = raw.envelope('tools/call', write)
    const before = world.requestCount()
    for (const body of [call, { ...call, id, result: {} }]) {
      const reply = await raw.request({ body, headers: raw.mirrors('tools/call', write) })
      expect(['bad_request', 'missing_scope']).toContain(reply.reason)
    }
    const unknown = { ...call, method: 'notifications/unheard-of' }
    expect((await raw.request({ body: unknown, headers: raw.mirrors(unknown.method) })).reason).toBe('bad_request')
    expect(world.requestCount()).toBe(before)
  })

  test('a malformed request gets the JSON-RPC code for its fault', async () => {
    const raw = await world.ready('retail/kiosk')
    expect(await codeOf(() => raw.request({ body: '{"jsonrpc":' }))).toBe(-32700)
    const body = raw.envelope('tools/call', { name: ['read-stock'] })
    expect([-32602, -32020]).toContain(
      await codeOf(() => raw.request({ body, headers: raw.mirrors('tools/call', read) })),
    )
  })

  test('a retry that carries answers is judged like a first call', async () => {
    const raw = await world.ready('retail/kiosk')
    const retry = {
      name: 'write-off',
      requestState: 'state',
      inputResponses: { why: { action: 'accept', content: { why: 'lost' } } },
    }
    await world.expectRefusal('missing_scope', () => raw.post('tools/call', retry))
  })

  test('arguments arrive unchanged, and Mcp-Param headers only where servers check them', async () => {
    const raw = await world.ready('retail/kiosk')
    const body = JSON.stringify(raw.envelope('tools/call', read)).replace('"kettle"', '"kettle","sku":9007199254740993')
    const reply = await raw.request({
      body,
      headers: { ...raw.mirrors('tools/call', read), 'mcp-param-region': 'north' },
    })
    expect(reply.status, reply.text).toBe(200)
    expect(world.stock.last('tools/call').text).toContain('"sku":9007199254740993')
    expect(world.stock.last('tools/call').headers['mcp-param-region']).toBe(stateless ? 'north' : undefined)
  })

  test.each([
    'file:///public/../secret/keys',
    'FILE:///public/%2e%2e/secret/keys',
    'file:///public/.%2E/secret/keys',
    'file:///public/..\\secret/keys',
    'file:///public/..%2fsecret/keys',
    'file:///public/..%5Csecret/keys',
    'file:///public/%252e%252e/secret/keys',
    'file://elsewhere.test/public/readme',
    'file:///secret/keys#/../../public/readme',
    'file:///secret/keys?/../../public/readme',
  ])('%s is not under file:///public/', async (uri) => {
    const raw = await world.ready('retail/storefront')
    await world.expectRefusal('not_allowed', () => raw.post('resources/read', { uri }))
  })

  test('a URI reaches the server as the client sent it', async () => {
    const raw = await world.ready('retail/kiosk')
    const uri = 'file:///public/items/tea pot'
    await raw.post('resources/read', { uri })
    expect(world.stock.last('resources/read').body.params.uri).toBe(uri)
    const long = { uri: uri.padEnd(8193, 't') }
    expect(await codeOf(() => raw.post('resources/read', long, { 'mcp-name': undefined }))).toBe(-32602)
  })

  test('a foreign Origin is refused, and the gateway’s own is not', async () => {
    const raw = await world.ready('retail/kiosk')
    for (const origin of [
      'https://elsewhere.test',
      'null',
      world.url.replace('https', 'http'),
      `${world.url}.elsewhere.test`,
    ]) {
      await world.expectRefusal('not_allowed', () => raw.post('tools/call', read, { origin }))
    }
    expect((await raw.post('tools/call', read, { origin: world.url })).status).toBe(200)
  })

  test.each(['GET', 'DELETE'])('%s without a session is not offered', async (method) => {
    const before = world.requestCount()
    expect((await world.raw('retail/kiosk').request({ method })).status).toBe(405)
    expect(world.requestCount()).toBe(before)
  })

  test('an agent is not reached as a server, nor a server as an agent', async () => {
    await world.expectRefusal('not_found', () =>
      world.raw('retail/kiosk', { target: 'retail/inventory' }).post('tools/list'),
    )
    await world.expectRefusal('not_found', () => world.caller('retail/kiosk').rpc(STOCK, 'ListTasks', {}))
  })

  if (stateless) {
    test('the revision in the header must be the body’s', async () => {
      const raw = world.raw('retail/kiosk')
      expect(await codeOf(() => raw.post('tools/call', read, { 'mcp-protocol-version': SESSION_ERA }))).toBe(-32020)
    })

    test('every resource of a subscription is judged', async () => {
      const resourceSubscriptions = ['file:///public/readme', 'file:///secret/keys']
      await world.expectRefusal('not_allowed', () =>
        world.raw('retail/storefront').post('subscriptions/listen', { notifications: { resourceSubscriptions } }),
      )
    })

    test('a filter that the gateway cannot judge is refused by name', async () => {
      const { message } = await world.expectRefusal('bad_request', () =>
        world.raw('retail/kiosk').post('subscriptions/listen', { notifications: { everyChange: true } }),
      )
      expect(message.error.message).toContain('everyChange')
    })

    test('a subscription ends when its caller is denied', async () => {
      const raw = world.raw('retail/kiosk')
      const body = raw.envelope('subscriptions/listen', {
        notifications: { resourceSubscriptions: ['file:///public/readme'] },
      })
      const stream = await raw.stream({ body, headers: raw.mirrors(body.method) })
      await expect.poll(() => stream.events.length).toBeGreaterThan(0)
      await world.withPolicy(({ deny }) => Object.assign(deny, { out: { from: ['retail/kiosk'], to: ['*'] } }))
      await expect.poll(() => stream.ended && world.stock.last(body.method).closed).toBe(true)
    })

    test('a 1.x client uses a server that keeps no sessions', async () => {
      const mcp = await world.mcp('retail/kiosk', { client: '1.x' })
      expect(mcp.transport.sessionId).toBeUndefined()
      expect((await mcp.lists()).tools).toEqual(['read-stock'])
      expect(await mcp.call('read-stock', read.arguments)).toBe('12 of kettle')
      await world.expectRefusal('missing_scope', () => mcp.call('write-stock', write.arguments))
    })
  } else {
    test('a client of a newer revision is left free to fall back to initialize', async () => {
      const raw = world.raw('retail/kiosk', { revision: '2031-01-01' })
      const reply = await raw.post('server/discover', { _meta: metaFor('2031-01-01') })
      expect(reply).toMatchObject({ status: 400, message: { error: { code: -32600 } } })
    })

    test('a 2.x client falls back to a session when the server is older', async () => {
      const mcp = await world.mcp('retail/kiosk', { client: '2.x' })
      expect(world.stock.last('server/discover').headers['mcp-protocol-version']).toBe(STATELESS_ERA)
      expect(mcp.client.getNegotiatedProtocolVersion()).toBe(SESSION_ERA)
      expect(await mcp.call('read-stock', read.arguments)).toBe('12 of kettle')
    })

    test.each(['2025-03-26', '2025-06-18'])('%s is guarded too, with or without its header', async (revision) => {
      const raw = await world.ready('retail/kiosk', { revision })
      for (const headers of [{}, { 'mcp-protocol-version': undefined }]) {
        expect((await raw.post('tools/list', {}, headers)).message.result.tools).toHaveLength(1)
        await world.expectRefusal('missing_scope', () => raw.post('tools/call', write, headers))
      }
    })
  }
})
