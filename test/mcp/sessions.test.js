import { randomUUID } from 'node:crypto'
import { expect, test } from 'vitest'
import { handshake } from '../support/mcp-raw.js'
import { BOOKS, STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'

const world = useMcpWorld(WITH_SESSIONS)
const read = { name: 'read-stock', arguments: { item: 'kettle' } }
const answerOf = async (raw) => (await raw.post('tools/call', read)).message.result?.content[0].text

async function expectNoSession(call) {
  const refusal = await world.expectRefusal('task_not_found', call)
  expect(refusal.status).toBe(404)
  return refusal
}

test('nobody else can call, listen, answer or cancel in a session, or end it', async () => {
  const owner = await world.ready('retail/storefront')
  const other = world.raw('retail/kiosk', { session: owner.session })
  const cancel = { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 1 } }
  await expectNoSession(() => other.post('tools/call', read))
  await expectNoSession(() => other.post('tools/list'))
  await expectNoSession(() => other.post('initialize', handshake()))
  await expectNoSession(() => other.request({ body: cancel }))
  await expectNoSession(() => other.request({ body: { jsonrpc: '2.0', id: 0, result: { action: 'accept' } } }))
  await expectNoSession(() => other.request({ method: 'GET' }))
  await expectNoSession(() => other.request({ method: 'DELETE' }))
  expect(await answerOf(owner)).toBe('12 of kettle')
})

test('someone else’s session gets the same answer as an unknown one', async () => {
  const { session } = await world.ready('retail/storefront')
  const ask = (session) => expectNoSession(() => world.raw('retail/kiosk', { session }).post('tools/list'))
  const [foreign, unknown] = [await ask(session), await ask(randomUUID())]
  expect(foreign.text.replace(foreign.decision, '')).toBe(unknown.text.replace(unknown.decision, ''))
})

test('a session id is no credential', async () => {
  const { session } = await world.ready('retail/storefront')
  await world.expectRefusal('unauthenticated', () => world.raw(undefined, { session }).post('tools/call', read))
})

test('a session belongs to its token’s subject, and outlives the token', async () => {
  const as = (sub, session) => ['retail/batch', { claims: { sub }, session }]
  const { session } = await world.ready(...as('user-1'))
  await expectNoSession(() => world.raw(...as('user-2', session)).post('tools/call', read))
  expect(await answerOf(world.raw(...as('user-1', session)))).toBe('12 of kettle')
})

test('a session holds at its own server only', async () => {
  await world.withPolicy(({ allow }) => {
    allow.books = { from: ['retail/kiosk'], to: [BOOKS], crossTenant: true }
  })
  const { session } = await world.ready('retail/kiosk')
  await expectNoSession(() => world.raw('retail/kiosk', { session, target: BOOKS }).post('tools/call', read))
})

test('an agent’s first tool call fixes whom its session serves', async () => {
  const { session } = await world.ready('retail/inventory')
  const serving = async (first) =>
    world.raw('retail/inventory', { session, ticket: await world.ticketFor(first, 'check-stock') })
  const forAcme = await serving('acme/buyer')
  const write = { name: 'write-stock', arguments: { item: 'kettle', count: 0 } }
  await world.expectRefusal('not_delegable', () => forAcme.post('tools/call', write))

  expect(await answerOf(await serving('retail/storefront'))).toBe('12 of kettle')
  await expectNoSession(() => forAcme.post('tools/call', read))
  await expectNoSession(() => forAcme.post('resources/read', { uri: 'file:///public/readme' }))
  expect(await answerOf(await serving('retail/storefront'))).toBe('12 of kettle')
  expect((await world.raw('retail/inventory', { session }).post('ping')).message.result).toEqual({})
})

test('of two first calls at once, one wins the session', async () => {
  const { session } = await world.ready('retail/inventory')
  const tickets = [
    await world.ticketFor('acme/buyer', 'check-stock'),
    await world.ticketFor('retail/kiosk', 'check-stock'),
  ]
  const replies = await Promise.all(
    tickets.map((ticket) => world.raw('retail/inventory', { session, ticket }).post('tools/call', read)),
  )
  expect(replies.map(({ status }) => status).sort()).toEqual([200, 404])
})

test('the official client pings, sets a level, unsubscribes and ends its session', async () => {
  const { client, transport } = await world.mcp('retail/kiosk')
  const session = transport.sessionId
  expect(await client.ping()).toEqual({})
  expect(await client.setLoggingLevel('info')).toEqual({})
  expect(await client.unsubscribeResource({ uri: 'file:///public/readme' })).toEqual({})
  const raw = world.raw('retail/kiosk', { session })
  await world.expectRefusal('not_allowed', () => raw.post('resources/unsubscribe', { uri: 'file:///secret/keys' }))
  await transport.terminateSession()
  expect(world.stock.requests.at(-1).method).toBe('DELETE')
  expect((await raw.post('tools/list')).status).toBe(404)
})

test('an empty 200 answers a response', async () => {
  const raw = await world.ready('retail/kiosk')
  const body = { jsonrpc: '2.0', id: 0, result: { action: 'decline' }, trace: 1 }
  world.stock.answerNext((response) => response.end())
  expect(await raw.request({ body })).toMatchObject({ status: 200, text: '', reason: undefined })
  expect(world.stock.requests.at(-1).body).toEqual(body)
})

test('a list that a resumed stream replays is filtered', async () => {
  const raw = await world.ready('retail/kiosk')
  const { events, message } = await raw.post('tools/list')
  expect(events).toHaveLength(2)
  const resumed = await raw.stream({ headers: { 'last-event-id': events[0].id } })
  await expect.poll(() => resumed.events.length).toBeGreaterThan(0)
  expect(JSON.parse(resumed.events[0].data)).toEqual(message)
  expect(message.result.tools.map(({ name }) => name)).toEqual(['read-stock'])
})

test('an event id resumes nothing in another session', async () => {
  const { events } = await (await world.ready('retail/storefront')).post('resources/read', {
    uri: 'file:///secret/costs',
  })
  const other = await world.ready('retail/kiosk')
  const before = world.requestCount()
  for (const id of [events[0].id, 'made-up']) {
    const reply = await other.request({ method: 'GET', headers: { 'last-event-id': id } })
    expect(['bad_request', 'task_not_found']).toContain(reply.reason)
  }
  expect(world.requestCount()).toBe(before)
})

test('updates stop for a resource that is denied after the subscription', async () => {
  const mcp = await world.mcp('retail/storefront')
  const [costs, readme] = ['file:///secret/costs', 'file:///public/readme']
  for (const uri of [costs, readme]) await mcp.subscribe(uri)
  await world.withPolicy(({ deny }) => {
    deny.costs = { from: ['retail/storefront'], to: [`${STOCK}/resource:costs`] }
  })
  for (const uri of [costs, readme]) await world.stock.updated(uri)
  await expect.poll(() => mcp.updates).toEqual([readme])
})

test('a session id that a server hands out twice is not relayed to the second caller', async () => {
  const { session } = await world.ready('retail/storefront')
  world.stock.answerNext((response, { id }) =>
    response
      .writeHead(200, { 'content-type': 'application/json', 'mcp-session-id': session })
      .end(JSON.stringify({ jsonrpc: '2.0', id, result: {} })),
  )
  const reply = await world.raw('retail/kiosk').post('initialize', handshake())
  expect(reply).toMatchObject({ status: 502, reason: 'upstream_failed' })
  expect(reply.headers).not.toHaveProperty('mcp-session-id')
  await expectNoSession(() => world.raw('retail/kiosk', { session }).post('tools/call', read))
})

test('a session’s stream ends when its caller is denied', async () => {
  const stream = await (await world.ready('retail/kiosk')).stream()
  expect(stream).toMatchObject({ status: 200, ended: false })
  const upstream = world.stock.requests.at(-1)
  await world.withPolicy(({ deny }) => Object.assign(deny, { out: { from: ['retail/kiosk'], to: ['*'] } }))
  await expect.poll(() => stream.ended && upstream.closed).toBe(true)
})

test('sessions keep their owners when the gateway is killed', async () => {
  const { session } = await world.ready('retail/storefront')
  await world.restart()
  await expectNoSession(() => world.raw('retail/kiosk', { session }).post('tools/call', read))
  expect(await answerOf(world.raw('retail/storefront', { session }))).toBe('12 of kettle')
})
