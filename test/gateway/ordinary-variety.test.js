import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { message, stateOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const MEBIBYTE = 1024 * 1024
const world = useWorld()
const caller = () => world.caller('retail/batch')
const post = (body, headers, path = '/agents/retail/inventory/') => caller().request(path, { body, headers })
const sendOf = (fields, params) => envelope('SendMessage', { message: message('check-stock', fields), ...params })
const lastBody = () => world.agents['retail/inventory'].requests.at(-1).text

function expectCompleted(reply) {
  expect(reply.status, reply.text).toBe(200)
  expect(stateOf(reply.json.result)).toBe('COMPLETED')
}

test.each([
  { 'content-type': 'Application/JSON' },
  { 'content-type': 'application/json; charset=UTF-8' },
  { 'content-type': 'application/json;charset="utf-8"' },
  { 'content-encoding': 'identity' },
  { 'transfer-encoding': 'chunked' },
  { expect: '100-continue' },
  { accept: '*/*', 'accept-encoding': 'gzip, br' },
  { traceparent: 'not a trace' },
])('a call goes through with %o', async (headers) => {
  expectCompleted(await post(sendOf(), headers))
})

test('a capital letter in the media type skips no rule', async () => {
  const headers = { 'content-type': 'Application/Json' }
  await world.expectRefusal('not_allowed', () =>
    world.caller('acme/buyer').send('retail/inventory', message('reserve'), { headers }),
  )
})

test.each(['bearer', 'BEARER'])('the scheme may be written %s', async (scheme) => {
  expectCompleted(await post(sendOf(), { authorization: `${scheme} ${await caller().token}` }))
})

test('the endpoint works without its slash', async () => {
  expectCompleted(await post(sendOf(), {}, '/agents/retail/inventory'))
})

test.each([
  ['null ids', sendOf({ taskId: null, contextId: null, referenceTaskIds: null })],
  ['empty ids', sendOf({ taskId: '', contextId: '', referenceTaskIds: [] })],
  ['null options', sendOf({}, { configuration: null, metadata: null, tenant: null })],
  ['a null webhook', sendOf({}, { configuration: { taskPushNotificationConfig: null } })],
  ['null metadata', sendOf().replace(/"metadata":\{.*?\}/, '"metadata":null')],
  ['a role as a number', sendOf({ role: 1 })],
  ['white space', JSON.stringify(JSON.parse(sendOf()), null, '\t').replaceAll('\n', '\r\n')],
  ['escapes in its keys', sendOf().replace('"message"', '"\\u006dessage"')],
])('a call goes through with %s', async (_, body) => {
  expectCompleted(await post(body))
})

test.each(['"req-1"', '0', '-1'])('the request id %s comes back as it was sent', async (id) => {
  const reply = await post(sendOf().replace('"id":1', `"id":${id}`))
  expectCompleted(reply)
  expect(reply.text).toContain(`"id":${id},`)
})

test('a 64-bit request id reaches the agent unrounded', async () => {
  expectCompleted(await post(sendOf().replace('"id":1', '"id":9007199254740993')))
  expect(lastBody()).toContain('"id":9007199254740993,')
})

test('fields of a later protocol version reach the agent as they came', async () => {
  const body = sendOf({ priority: 'urgent' }, { configuration: { deadline: null }, lane: 2 })
  expectCompleted(await post(body.replace('"id":1', '"id":1,"trace":{"span":1.0}')))
  expect(JSON.parse(lastBody()).params).toMatchObject({
    message: { priority: 'urgent' },
    configuration: { deadline: null },
    lane: 2,
  })
  expect(lastBody()).toContain('"trace":{"span":1.0}')
})

test("the caller's own data arrives unchanged, even where it looks like the protocol's", async () => {
  const data = '{"task_id":"mine","TaskId":"also mine","__proto__":{"a":1},"big":9223372036854775807,"exact":0.10}'
  const text = 'Grüße, 你好, مرحبا 🧾 "quoted" \\ \n\u2028'
  const body = sendOf({ text, data: 'DATA', metadata: { note: 'DATA' } }).replaceAll('"DATA"', data)
  const reply = await post(body)

  expect(lastBody()).toContain(`"data":${data}`)
  expect(lastBody()).toContain(`"note":${data}`)
  expect(reply.json.result.task.artifacts[0].parts[0].text).toBe(`echo: ${text}`)
})

test('a 5 MB file part arrives whole', async () => {
  const file = { raw: randomBytes(5_000_000).toString('base64'), filename: 'scan.pdf', mediaType: 'application/pdf' }
  expectCompleted(await post(sendOf({ parts: [{ text: 'scan' }, file] })))
  expect(world.received('retail/inventory').message.parts[1].raw === file.raw).toBe(true)
})

test('a body may be 16 MiB, and not a byte more', async () => {
  const padded = (size) => sendOf().padEnd(size)
  expectCompleted(await post(padded(16 * MEBIBYTE)))
  // The length alone is enough for a refusal, so the rest is never sent.
  await world.expectRefusal('too_large', () => post(sendOf(), { 'content-length': 16 * MEBIBYTE + 1 }))
})
