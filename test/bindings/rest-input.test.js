import { gzipSync } from 'node:zlib'
import { beforeAll, describe, expect, test } from 'vitest'
import { message } from '../support/messages.js'
import { everyBinding, noVersion, protoMessageV03 } from '../support/wire.js'
import { useWorld } from '../support/world.js'

const world = useWorld({ agents: { 'retail/inventory': everyBinding } })
const agent = () => world.agents['retail/inventory']
const hook = { url: 'https://hooks.acme.test/' }
let own
let foreign

beforeAll(async () => {
  const start = (name) => world.client(name, 'retail/inventory').send(message('check-stock', { text: 'need input' }))
  own = (await start('acme/buyer')).id
  foreign = (await start('retail/storefront')).id
})

function request(path, { json, ...options } = {}) {
  const address = `/agents/retail/inventory${path.replace('OWN', own).replace('FOREIGN', foreign)}`
  const body = JSON.stringify(json)?.replaceAll('OWN', own).replaceAll('FOREIGN', foreign)
  return world.caller('acme/buyer').request(address, { body, ...options })
}

const expectBadRequest = (path, options) => world.expectRefusal('bad_request', () => request(path, options))

async function expectTurnedAway(path, options) {
  const before = world.requestCount()
  expect([400, 404, 405]).toContain((await request(path, options)).status)
  expect(world.requestCount()).toBe(before)
}

/** For input that may be refused or ignored, as long as the agent never hears of the foreign task. */
async function expectForeignTaskUnheard(path, options) {
  const before = agent().requests.length
  const reply = await request(path, options)
  expect(reply.status).toBeLessThan(500)
  expect(JSON.stringify(agent().requests.slice(before))).not.toContain(foreign)
}

describe.each([
  ['1.0', '', {}, (fields) => message('check-stock', fields)],
  ['0.3', '/v1', noVersion, (fields) => protoMessageV03('check-stock', fields)],
])('HTTP+JSON %s', (_, prefix, headers, checkStock) => {
  const send = `${prefix}/message:send`

  test('the requests that the other tests spoil go through', async () => {
    expect((await request(send, { headers, json: { message: checkStock() } })).json.task).toBeDefined()
    expect((await request(`${prefix}/tasks/OWN`, { headers })).json.id).toBe(own)
  })

  test.each([
    'GET /tasks/OWN%3Asubscribe',
    'POST /tasks/OWN%3Acancel',
    'GET /tasks/OWN%2FpushNotificationConfigs',
    'GET /tasks/OWN%2F..%2FFOREIGN',
    'GET /tasks/OWN%252F',
    'GET /tasks/OWN%00',
    'GET /tasks/%ff',
    'GET /tasks/OWN/../FOREIGN',
    'GET /tasks/OWN/%2e%2e/FOREIGN',
    'GET /x/../tasks/OWN',
    'GET /%74asks/OWN',
    'GET /TASKS/OWN',
    'GET /tasks//OWN',
    'GET /tasks/OWN;x=1',
    'GET /tasks/OWN:cancel',
    'POST /tasks/OWN:CANCEL',
    'POST /tasks/OWN:subscribe:cancel',
    'HEAD /tasks/FOREIGN',
    'DELETE /tasks/OWN',
    'PUT /tasks/OWN/pushNotificationConfigs',
    'GET /tasks/OWN/pushNotificationConfigs/..',
    'GET /tasks/OWN/pushNotificationConfigs/%2e%2e',
    'DELETE /tasks/OWN/pushNotificationConfigs/..%2F..%2FFOREIGN',
    'GET /tasks/OWN/pushNotificationConfigs/hook/more',
    'GET /message:send',
  ])('%s reaches no agent', (line) => {
    const [method, path] = line.split(' ')
    return expectTurnedAway(prefix + path, { method, headers })
  })

  test('an escaped character in an id is judged as the agent would read it', async () => {
    const escaped = `%${foreign.charCodeAt(0).toString(16)}${foreign.slice(1)}`
    await expectTurnedAway(`${prefix}/tasks/${escaped}`, { headers })
  })

  test.each([
    ['both taskId and task_id', { taskId: 'OWN', task_id: 'FOREIGN' }],
    ['TaskId', { TaskId: 'FOREIGN' }],
    ['contextID', { contextID: 'some-context' }],
    ['a task id in a list', { taskId: ['FOREIGN'] }],
    ['a list as the skill', { metadata: { skillId: ['reserve'] } }],
  ])('a message with %s is refused', (_, fields) =>
    expectBadRequest(send, { headers, json: { message: checkStock(fields) } }),
  )

  test.each([
    ['that is cut short', (body) => ({ body: body.slice(0, -1) })],
    ['in a list', (body) => ({ body: `[${body}]` })],
    ['with a repeated key', (body) => ({ body: body.replace('"skillId"', '"skillId":"reserve","skillId"') })],
    ['that is compressed', (body) => ({ body: gzipSync(body), more: { 'content-encoding': 'gzip' } })],
    ['in UTF-7', (body) => ({ body, more: { 'content-type': 'application/json; charset=utf-7' } })],
    ['as plain text', (body) => ({ body, more: { 'content-type': 'text/plain' } })],
  ])('a body %s is refused', (_, spoil) => {
    const { body, more } = spoil(JSON.stringify({ message: checkStock() }))
    return expectBadRequest(send, { body, headers: { ...headers, ...more } })
  })

  test.each([
    ['a query', '/tasks/OWN?id=FOREIGN&taskId=FOREIGN&name=tasks/FOREIGN', {}],
    ['the query of a list of webhooks', '/tasks/OWN/pushNotificationConfigs?taskId=FOREIGN', {}],
    ['the query of a send', '/message:send?message.taskId=FOREIGN', { json: { message: checkStock() } }],
    ['the body of a subscription', '/tasks/missing:subscribe', { json: { id: 'FOREIGN', name: 'tasks/FOREIGN' } }],
  ])('%s cannot name another task', (_, path, options) =>
    expectForeignTaskUnheard(prefix + path, { headers, ...options }),
  )

  test('the body of a cancel cannot name another task', async () => {
    const { task } = (await request(send, { headers, json: { message: checkStock() } })).json
    const json = { id: 'FOREIGN', name: 'tasks/FOREIGN' }
    await expectForeignTaskUnheard(`${prefix}/tasks/${task.id}:cancel`, { headers, json })
  })

  test('a header cannot change the verb', async () => {
    await request(`${prefix}/tasks/OWN`, { headers: { ...headers, 'x-http-method-override': 'DELETE' } })
    expect(agent().requests.at(-1).method).toBe('GET')
    expect(agent().requests.at(-1).headers).not.toHaveProperty('x-http-method-override')
  })

  test.each(['GET', 'POST'])('a subscription by %s is guarded', async (method) => {
    await world.expectRefusal('task_not_found', () => request(`${prefix}/tasks/FOREIGN:subscribe`, { method, headers }))
  })
})

describe('HTTP+JSON 1.0 alone', () => {
  test.each([
    'context_id=a&contextId=a',
    'ContextId=a',
    'contextId=a&contextId=b',
    'pageSize=1&pageSize=2',
    'pageSize=many',
    'pageSize=101',
  ])('a list with the query %s is refused', (query) => expectBadRequest(`/tasks?${query}`))

  test('the body of a new webhook cannot name another task', () =>
    expectForeignTaskUnheard('/tasks/OWN/pushNotificationConfigs', { json: { ...hook, taskId: 'FOREIGN' } }))

  test("a caller's tenant never reaches the agent", async () => {
    const json = { tenant: 'other-tenant', message: message('check-stock') }
    await request('/other-tenant/message:send', { json })
    await request('/message:send', { json })
    await request('/tasks/OWN?tenant=other-tenant')
    expect(JSON.stringify(agent().requests)).not.toContain('other-tenant')
  })

  test('a refusal is a google.rpc.Status', async () => {
    const { json } = await request('/message:send', { json: { message: message('reserve') } })
    const info = { '@type': 'type.googleapis.com/google.rpc.ErrorInfo', reason: 'NOT_ALLOWED', domain: 'hopward' }
    expect(json).toEqual({
      error: { code: 403, status: 'PERMISSION_DENIED', message: expect.any(String), details: [info] },
    })
  })

  test('a 0.3 path is not read as the tenant `v1`', async () => {
    await expectTurnedAway('/v1/message:send', { json: { message: message('check-stock') } })
    await expectTurnedAway('/v1/tasks/OWN')
  })
})

describe('HTTP+JSON 0.3 alone', () => {
  const headers = noVersion
  const nameOf = (task) => `tasks/${task}/pushNotificationConfigs/hook`
  const config = (task) => ({ name: nameOf(task), pushNotificationConfig: hook })

  test.each(['/tasks/OWN', '/tasks', '/v1/tasks'])('GET %s does not fall through to the 1.0 routes', (path) =>
    expectTurnedAway(path, { headers }),
  )

  test('`request` in place of `message` gets no further than `message` would', async () => {
    const before = world.requestCount()
    const reserve = protoMessageV03('reserve')
    for (const json of [{ request: reserve }, { message: protoMessageV03('check-stock'), request: reserve }]) {
      expect(['bad_request', 'not_allowed']).toContain((await request('/v1/message:send', { headers, json })).reason)
    }
    expect(world.requestCount()).toBe(before)
  })

  test.each(['push_notification', 'pushNotificationConfig', 'taskPushNotificationConfig'])(
    'a webhook under `%s` does not get round the list',
    async (key) => {
      const json = { message: protoMessageV03('check-stock'), configuration: { [key]: { url: 'https://x.test/' } } }
      expect((await request('/v1/message:send', { headers, json })).status).toBeLessThan(500)
      expect(JSON.stringify(agent().requests)).not.toContain('https://x.test/')
    },
  )

  test('referenced tasks, which this shape lacks, are not passed on', () =>
    expectForeignTaskUnheard('/v1/message:send', {
      headers,
      json: { message: protoMessageV03('check-stock', { referenceTaskIds: ['FOREIGN'] }) },
    }))

  test.each([
    ['name', config('FOREIGN')],
    ['parent', { parent: 'tasks/FOREIGN', config: config('OWN') }],
    ['config.name', { parent: 'tasks/OWN', config: config('FOREIGN') }],
  ])('the `%s` of a new webhook cannot name another task', (_, json) =>
    expectForeignTaskUnheard('/v1/tasks/OWN/pushNotificationConfigs', { headers, json }),
  )

  test('a new webhook is judged in both of its shapes, and when it comes in both at once', async () => {
    const bad = { name: nameOf('OWN'), pushNotificationConfig: { url: 'https://elsewhere.test/' } }
    const create = (json) => request('/v1/tasks/OWN/pushNotificationConfigs', { headers, json })
    await world.expectRefusal('webhook_refused', () => create(bad))
    await world.expectRefusal('webhook_refused', () => create({ config: bad }))
    await create({ ...bad, config: config('OWN') })
    await create({ ...config('OWN'), config: bad })
    expect(JSON.stringify(agent().requests)).not.toContain('elsewhere.test')
    expect((await create(config('OWN'))).json.pushNotificationConfig).toMatchObject(hook)
  })

  test('a refusal is flat', async () => {
    const { json } = await request('/v1/tasks/FOREIGN', { headers })
    expect(json).toMatchObject({ code: -32001, message: expect.any(String), data: [{ reason: 'TASK_NOT_FOUND' }] })
  })
})
