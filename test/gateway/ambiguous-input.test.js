import { gzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { message, order } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const world = useWorld()
const endpoint = '/agents/retail/inventory/'
const request = (path, options) => world.caller('retail/batch').request(path, options)
const sendOf = (fields, params) => envelope('SendMessage', { message: message('check-stock', fields), ...params })
const good = sendOf()

async function expectBadRequest(options, code) {
  const refusal = await world.expectRefusal('bad_request', () => request(endpoint, { body: good, ...options }))
  if (code) expect([refusal.status, refusal.json.error.code]).toEqual([200, code])
}

test('the request that the other tests spoil goes through', async () => {
  expect((await request(endpoint, { body: good })).json.result.task).toBeDefined()
})

describe('a body never reaches an agent', () => {
  const hook = { url: 'https://elsewhere.test/' }

  test.each([
    ['cut short', good.slice(0, -1), -32700],
    ['empty', '', -32700],
    ['followed by a second one', good + good, -32700],
    ['with bytes that are not UTF-8', Buffer.from(good.replace('hello', 'h\xffllo'), 'latin1'), -32700],
    ['in UTF-16', Buffer.from(good, 'utf16le'), -32700],
    ['as a batch', `[${good}]`, -32600],
    ['as a bare value', '"SendMessage"', -32600],
    ['without an id', good.replace('"id":1,', ''), -32600],
    ['with an object as its id', good.replace('"id":1', '"id":{}'), -32600],
    ['with another JSON-RPC version', good.replace('"2.0"', '"1.0"'), -32600],
    ['with an unknown method', envelope('DeleteEverything', {}), -32601],
    ['with a method in another case', good.replace('SendMessage', 'sendmessage'), -32601],
    ['with a method of another version', good.replace('SendMessage', 'tasks/send'), -32601],
    ['with a method named after a built-in', envelope('constructor', {}), -32601],
    ['with positional parameters', envelope('GetTask', ['some-task']), -32602],
    ['without a message', envelope('SendMessage', {}), -32602],
    ['without a task id', envelope('GetTask', {}), -32602],
    ['with a task id in a list', sendOf({ taskId: ['some-task'] }), -32602],
    ['with a number as a task id', envelope('GetTask', { id: 7 }), -32602],
    ['with nested referenced tasks', sendOf({ referenceTaskIds: [['some-task']] }), -32602],
    ['with one referenced task outside a list', sendOf({ referenceTaskIds: 'some-task' }), -32602],
    ['with an object as a context id', sendOf({ contextId: { id: 'x' } }), -32602],
    ['with a list as the skill', sendOf({ metadata: { skillId: ['reserve'] } }), -32602],
    [
      'with a list as a webhook',
      sendOf({}, { configuration: { taskPushNotificationConfig: { url: [hook.url] } } }),
      -32602,
    ],
    ['with a page size out of range', envelope('ListTasks', { pageSize: 101 }), -32602],
  ])('%s', (_, body, code) => expectBadRequest({ body }, code))

  test.each([
    ['method', good.replace('"method"', '"method":"GetTask","method"')],
    ['skill', good.replace('"skillId"', '"skillId":"reserve","skillId"')],
    ['skill, once escaped', good.replace('"skillId"', '"\\u0073killId":"reserve","skillId"')],
    ['key in a data part', sendOf({ data: { amount: 1 } }).replace('"amount"', '"amount":20000,"amount"')],
  ])('with a repeated %s', (_, body) => expectBadRequest({ body }))

  test.each([
    ['Method', good.replace('"method"', '"Method":"GetTask","method"')],
    ['Params', good.replace('"params"', '"Params":{},"params"')],
    ['task_id beside taskId', sendOf({ task_id: 'some-task', taskId: 'some-task' })],
    ['TaskId', sendOf({ TaskId: 'some-task' })],
    ['taskId with a Kelvin sign', sendOf({ 'tas\u212aId': 'some-task' })],
    ['Context_Id', sendOf({ Context_Id: 'some-context' })],
    ['reference-task-ids', sendOf({ 'reference-task-ids': ['some-task'] })],
    ['skill_id', sendOf({ metadata: { skill_id: 'reserve' } })],
    ['SKILLID', sendOf({ metadata: { SKILLID: 'reserve' } })],
    ['TaskPushNotificationConfig', sendOf({}, { configuration: { TaskPushNotificationConfig: hook } })],
    ['ID', envelope('GetTask', { id: 'one', ID: 'another' })],
    ['contextID in a list', envelope('ListTasks', { contextID: 'some-context' })],
  ])('with the spelling %s', (_, body) => expectBadRequest({ body }))

  test('with a second spelling of a declared input', async () => {
    const before = world.requestCount()
    const reply = await world
      .caller('retail/batch')
      .send('retail/orders', order(1, { data: { amount: 1, Amount: 20000 } }))
    expect(['bad_input', 'bad_request']).toContain(reply.reason)
    expect(world.requestCount()).toBe(before)
  })

  test('nested without end', async () => {
    const body = sendOf({ data: 'X' }).replace('"X"', '['.repeat(100_000) + ']'.repeat(100_000))
    await world.expectRefusal('too_large', () => request(endpoint, { body }))
  })
})

describe('headers stop a request', () => {
  test.each([
    ['no media type', { 'content-type': undefined }, -32005],
    ['a form that a browser may post', { 'content-type': 'text/plain' }, -32005],
    ['a media type that only starts like JSON', { 'content-type': 'application/json-seq' }, -32005],
    ['another character set', { 'content-type': 'application/json; charset=utf-7' }, -32005],
    ['an unknown version', { 'a2a-version': '2.0' }, -32009],
    ['two media types', { 'content-type': ['application/json', 'text/plain'] }],
    ['two versions', { 'a2a-version': ['1.0', '0.3'] }],
    ['two skills', { 'hopward-skill': ['check-stock', 'reserve'] }],
    ['two tickets', { 'hopward-chain': ['one', 'another'] }],
  ])('%s', (_, headers, code) => expectBadRequest({ headers }, code))

  test('a compressed body', () => expectBadRequest({ body: gzipSync(good), headers: { 'content-encoding': 'gzip' } }))

  test('two tokens', async () => {
    const tokens = await Promise.all(['retail/batch', 'acme/buyer'].map((name) => world.caller(name).token))
    await expectBadRequest({ headers: { authorization: tokens.map((token) => `Bearer ${token}`) } })
  })

  test("another site's origin", async () => {
    const headers = { origin: 'https://elsewhere.test' }
    await world.expectRefusal('not_allowed', () => request(endpoint, { body: good, headers }))
  })
})

describe('an odd address or verb reaches no agent', () => {
  async function expectTurnedAway(path, options) {
    const before = world.requestCount()
    expect([400, 404, 405]).toContain((await request(path, options)).status)
    expect(world.requestCount()).toBe(before)
  }

  test.each([
    '/agents/retail/orders/../inventory/',
    '/agents/retail/orders/%2e%2e/inventory/',
    '/agents/retail/./inventory/',
    '//agents/retail/inventory/',
    '/agents/retail//inventory/',
    '/agents/retail/inventory//',
    '/agents/retail%2Finventory/',
    '/agents/retail\\inventory/',
    '/agents/retail/%69nventory/',
    '/agents/retail/inventory%00/',
    '/agents/retail/inventory;x=1/',
    '/agents/retail/inventory/#fragment',
    '/agents/retail/inventory/admin',
    '/agents/retail/inventory/.well-known/agent-card.json',
    '/agents/retail/inventory/.well-known/agent-card.json/../../',
    '/agents/RETAIL/inventory/',
    '/agents/__proto__/constructor/',
    'https://elsewhere.test/agents/retail/inventory/',
  ])('POST %s', (path) => expectTurnedAway(path, { body: good }))

  test.each(['GET', 'HEAD', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'])('%s on the endpoint', (method) =>
    expectTurnedAway(endpoint, { method, body: good, headers: { 'content-length': good.length } }),
  )

  test("a card's path in the query does not make a call public", async () => {
    const before = world.requestCount()
    const reply = await world.caller().request(`${endpoint}?/.well-known/agent-card.json`, { body: good })
    expect([400, 401]).toContain(reply.status)
    expect(world.requestCount()).toBe(before)
  })
})
