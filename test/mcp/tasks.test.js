import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { metaFor, STATELESS_ERA } from '../support/mcp-raw.js'
import { STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'

// The server's answers are scripted, as those of one that checks no owners. test/system runs real task tools.
const world = useMcpWorld(WITH_SESSIONS)
const read = { name: 'read-stock', arguments: { item: 'kettle' } }
const RELATED = 'io.modelcontextprotocol/related-task'
const working = (taskId) => ({ taskId, status: 'working' })
const statusOf = (taskId) => ({ method: 'notifications/tasks/status', params: working(taskId) })
const chainOf = (sub) => walk(world, ['retail/batch', 'retail/inventory/check-stock'], { claims: { sub } })
const messagesOf = ({ events }) => events.filter(({ data }) => data).map(({ data }) => JSON.parse(data))
const deny = () =>
  world.withPolicy(({ deny }) => Object.assign(deny, { out: { from: ['*'], to: [`${STOCK}/read-stock`] } }))

const CORE = {
  revision: WITH_SESSIONS.revision,
  methods: ['tasks/get', 'tasks/result', 'tasks/cancel'],
  asking: { task: { ttl: 60_000 } },
  created: (id) => ({ task: working(id) }),
}
const EXTENSION = {
  revision: STATELESS_ERA,
  methods: ['tasks/get', 'tasks/update', 'tasks/cancel'],
  asking: {
    _meta: {
      ...metaFor(STATELESS_ERA),
      'io.modelcontextprotocol/clientCapabilities': { extensions: { 'io.modelcontextprotocol/tasks': {} } },
    },
  },
  created: (id) => ({ resultType: 'task', ...working(id) }),
}

function ask(raw, method, params, result) {
  world.stock.replyNext({ result })
  return raw.post(method, params)
}

async function start(raw, { asking, created } = CORE) {
  const id = randomUUID()
  expect((await ask(raw, 'tools/call', { ...read, ...asking }, created(id))).message.result).toEqual(created(id))
  expect(world.stock.last('tools/call').body.params).toMatchObject(asking)
  return id
}

describe.each([CORE, EXTENSION])('tasks under $revision', (form) => {
  const ready = (name, options) => world.ready(name, { revision: form.revision, ...options })

  test('a task is its owner’s alone, and someone else’s looks like an unknown one', async () => {
    const [owner, other] = [await ready('retail/kiosk'), await ready('retail/storefront')]
    const taskId = await start(owner, form)
    for (const method of form.methods) {
      const foreign = await world.expectRefusal('task_not_found', () => other.post(method, { taskId }))
      const unknown = await world.expectRefusal('task_not_found', () => other.post(method, { taskId: randomUUID() }))
      expect(foreign).toMatchObject({ status: 200, message: { error: { code: -32602 } } })
      expect([unknown.status, unknown.message.error]).toEqual([200, foreign.message.error])

      const reply = await ask(owner, method, { taskId }, working(taskId))
      expect(reply.message.result).toEqual(working(taskId))
      expect(await world.audit.find(reply.decision)).toMatchObject({ task: taskId, skill: 'read-stock' })
      expect(world.stock.last(method).headers['mcp-name']).toBe(form === EXTENSION ? taskId : undefined)
    }
    await world.expectRefusal('bad_request', () => other.post('tasks/get', { taskId: 'a', task_id: taskId }))
  })

  test('an id that the server gives out twice does not reach the second caller', async () => {
    const id = await start(await ready('retail/kiosk'), form)
    const reply = await ask(await ready('retail/storefront'), 'tools/call', read, form.created(id))
    expect(reply).toMatchObject({ status: 502, reason: 'upstream_failed' })
    expect(reply.text).not.toContain(id)
  })

  test('a later deny of the tool ends the use of its task', async () => {
    const owner = await ready('retail/kiosk')
    const taskId = await start(owner, form)
    await deny()
    for (const method of form.methods) await world.expectRefusal('denied', () => owner.post(method, { taskId }))
    expect((await ask(owner, 'tasks/list', {}, { tasks: [working(taskId)] })).message.result.tasks).toEqual([])
  })

  test('polling spends nothing of the chain’s budget', async () => {
    await world.withPolicy(({ limits }) => Object.assign(limits, { maxCallsPerChain: 2 }))
    const raw = await ready('retail/inventory', { ticket: (await chainOf('ann')).ticket })
    const taskId = await start(raw, form)
    for (const method of form.methods) expect((await ask(raw, method, { taskId }, {})).message.result).toEqual({})
    await start(raw, form)
    await world.expectRefusal('chain_budget', () => raw.post('tools/call', read))
    expect((await ask(raw, 'tasks/get', { taskId }, {})).message.result).toEqual({})
  })
})

test('a revoked chain can still cancel its task, and no more', async () => {
  const { ticket, message } = await chainOf('ann')
  const raw = await world.ready('retail/inventory', { ticket })
  const taskId = await start(raw)
  await hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', message.metadata.hopward.chainId])
  await world.expectRefusal('revoked', () => raw.post('tasks/result', { taskId }))
  expect((await ask(raw, 'tasks/cancel', { taskId }, working(taskId))).message.result.taskId).toBe(taskId)
})

describe('the task of a revoked chain', () => {
  /** Two chains of one origin start a task each, and the first is revoked. */
  async function twoTasks(form, session) {
    const [first, second] = [await chainOf('ann'), await chainOf('ann')]
    const as = ({ ticket }) => world.raw('retail/inventory', { revision: form.revision, session, ticket })
    const [revoked, live] = [await start(as(first), form), await start(as(second), form)]
    await hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', first.message.metadata.hopward.chainId])
    return { revoked, live, raw: as(second) }
  }

  test('is not heard of by dropping the ticket', async () => {
    const opened = await world.ready('retail/inventory')
    const { revoked, live } = await twoTasks(CORE, opened.session)
    const stream = await opened.stream()
    for (const id of [revoked, live]) await world.stock.push(opened.session, statusOf(id))
    await expect.poll(() => messagesOf(stream)).toMatchObject([statusOf(live)])
  })

  test('is not heard of by naming it after a live one', async () => {
    const { revoked, live, raw } = await twoTasks(EXTENSION)
    const news = [revoked, live].map((id) => ({ jsonrpc: '2.0', method: 'notifications/tasks', params: working(id) }))
    world.stock.answerNext((response) =>
      response
        .writeHead(200, { 'content-type': 'text/event-stream' })
        .end(news.map((each) => `data: ${JSON.stringify(each)}\n\n`).join('')),
    )
    const reply = await raw.post('subscriptions/listen', { notifications: { taskIds: [live, revoked] } })
    expect(messagesOf(reply)).toEqual([news[1]])
  })
})

test('a list that resembles a tool’s result is filtered too', async () => {
  const foreign = await start(await world.ready('retail/kiosk'))
  const page = { content: [], tasks: [working(foreign)], nextCursor: foreign }
  expect((await ask(await world.ready('retail/storefront'), 'tasks/list', {}, page)).text).not.toContain(foreign)
})

test('a tool’s result cannot make its caller the owner of a task that it did not ask for', async () => {
  const raw = await world.ready('retail/kiosk')
  const taskId = randomUUID()
  await ask(raw, 'tools/call', read, { content: [], task: working(taskId) })
  await world.expectRefusal('task_not_found', () => raw.post('tasks/get', { taskId }))
})

test('a list holds the caller’s tasks, and its cursor gives nobody’s away', async () => {
  const [owner, other] = [await world.ready('retail/kiosk'), await world.ready('retail/storefront')]
  const [own, foreign] = [await start(owner), await start(other)]
  const page = await ask(owner, 'tasks/list', {}, { tasks: [own, 'stray', foreign].map(working), nextCursor: foreign })
  expect(page.message.result.tasks).toEqual([working(own)])
  expect(page.text).not.toContain(foreign)
  const cursor = page.message.result.nextCursor
  await ask(owner, 'tasks/list', { cursor }, { tasks: [] })
  expect(world.stock.last('tasks/list').body.params.cursor).toBe(foreign)
  await world.expectRefusal('bad_request', () => other.post('tasks/list', { cursor }))
})

test('a request cannot pass as part of someone else’s task', async () => {
  const [owner, other] = [await world.ready('retail/kiosk'), await world.ready('retail/storefront')]
  const params = { _meta: { [RELATED]: { taskId: await start(owner) } } }
  await world.expectRefusal('task_not_found', () => other.post('ping', params))
  expect((await ask(owner, 'ping', params, {})).message.result).toEqual({})
})

test('only the owner can listen to a task', async () => {
  const [owner, other] = ['retail/kiosk', 'retail/storefront'].map((name) =>
    world.raw(name, { revision: STATELESS_ERA }),
  )
  const [own, foreign] = [await start(owner, EXTENSION), await start(other, EXTENSION)]
  const listen = (...taskIds) => owner.post('subscriptions/listen', { notifications: { taskIds } })
  await world.expectRefusal('task_not_found', () => listen(own, foreign))
  const news = [foreign, own].map((id) => ({ jsonrpc: '2.0', method: 'notifications/tasks', params: working(id) }))
  world.stock.answerNext((response) =>
    response
      .writeHead(200, { 'content-type': 'text/event-stream' })
      .end(news.map((each) => `data: ${JSON.stringify(each)}\n\n`).join('')),
  )
  expect(messagesOf(await listen(own))).toEqual([news[1]])
})

test('a session’s stream, opened without a ticket, tells of that session’s tasks, even before their call ends', async () => {
  const opened = await world.ready('retail/inventory')
  const { session } = opened
  const stream = await opened.stream()
  const foreign = await start(await world.ready('retail/kiosk'))
  const own = randomUUID()
  const raw = world.raw('retail/inventory', { session, ticket: (await chainOf('ann')).ticket })
  world.stock.answerNext(async (response, { id }) => {
    for (const taskId of [foreign, own]) await world.stock.push(session, statusOf(taskId))
    response
      .writeHead(200, { 'content-type': 'application/json' })
      .end(JSON.stringify({ jsonrpc: '2.0', id, result: CORE.created(own) }))
  })
  await raw.post('tools/call', { ...read, ...CORE.asking })
  await expect.poll(() => messagesOf(stream)).toMatchObject([statusOf(own)])
})

test('in a shared session, each origin hears of its own tasks only', async () => {
  await world.withPolicy(({ mcpServers }) => Object.assign(mcpServers[STOCK], { sharedSessions: true }))
  const { session } = await world.ready('retail/inventory')
  const as = async (sub) => world.raw('retail/inventory', { session, ticket: (await chainOf(sub)).ticket })
  const [ann, bob] = [await as('ann'), await as('bob')]
  const [anns, bobs] = [await start(ann), await start(bob)]
  await world.expectRefusal('task_not_found', () => bob.post('tasks/get', { taskId: anns }))

  const stream = await bob.stream()
  const question = (taskId) => ({
    id: taskId,
    method: 'elicitation/create',
    params: { _meta: { [RELATED]: { taskId } } },
  })
  for (const message of [statusOf(anns), question(anns), statusOf(bobs), question(bobs)]) {
    await world.stock.push(session, message)
  }
  await expect.poll(() => messagesOf(stream)).toMatchObject([statusOf(bobs), question(bobs)])

  const { events } = await ann.post('tasks/result', { taskId: anns })
  const headers = { 'last-event-id': events[0].id }
  await world.expectRefusal('bad_request', () => bob.request({ method: 'GET', headers }))
})

test('a tool’s result is unchanged on a resumed stream', async () => {
  const raw = await world.ready('retail/storefront')
  const body = raw.envelope('tools/call', { name: 'slow-count', arguments: {} })
  const first = await raw.stream({ body })
  await expect.poll(() => first.events.length).toBeGreaterThan(0)
  const upstream = world.stock.last('tools/call')
  first.close()
  await expect.poll(() => upstream.closed).toBe(true)

  const resumed = await raw.stream({ headers: { 'last-event-id': first.events[0].id } })
  const result = { content: [], tools: ['rake'], task: working('chore-2') }
  await world.stock.push(raw.session, { id: body.id, result })
  await expect.poll(() => messagesOf(resumed)).toMatchObject([{ result }])
})

test('a task that is announced only on a resumed stream gets its owner', async () => {
  const raw = await world.ready('retail/storefront')
  const body = raw.envelope('tools/call', { name: 'slow-count', arguments: {}, ...CORE.asking })
  const taskId = randomUUID()
  world.stock.answerNext((_response, body, passOn) => passOn({ ...body, params: { ...body.params, task: undefined } }))
  const first = await raw.stream({ body })
  await expect.poll(() => first.events.length).toBeGreaterThan(0)
  const upstream = world.stock.last('tools/call')
  first.close()
  await expect.poll(() => upstream.closed).toBe(true)
  expect(messagesOf(first)).toEqual([])

  const resumed = await raw.stream({ headers: { 'last-event-id': first.events[0].id } })
  await world.stock.push(raw.session, { id: body.id, result: CORE.created(taskId) })
  await expect.poll(() => messagesOf(resumed)).toMatchObject([{ result: CORE.created(taskId) }])
  expect((await ask(raw, 'tasks/get', { taskId }, working(taskId))).message.result).toEqual(working(taskId))
})
