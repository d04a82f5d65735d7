import { describe, expect, test } from 'vitest'
import { errorIn } from '../support/bindings/sessions.js'
import { envelope } from '../support/caller.js'
import { message } from '../support/messages.js'
import { encodeGet, encodeSend, frame, rawGrpc } from '../support/raw-grpc.js'
import { everyBinding, onlyV03, protoMessageV03, rpcSendV03 } from '../support/wire.js'
import { useWorld } from '../support/world.js'

// The same faulty request goes to the agent directly and through the gateway, and must get the same error.
const [modern, old] = ['retail/inventory', 'retail/helpdesk']
const card = { capabilities: { streaming: false, pushNotifications: false } }
const world = useWorld({ agents: { [modern]: { ...everyBinding, card }, [old]: { ...onlyV03, card } } })
const caller = () => world.caller('retail/storefront')
const hook = { url: 'https://hooks.retail.test/a2a/' }
const sendOf = (fields) => ({ message: message('check-stock', fields) })

/** Gives both errors. `DONE` stands for a finished task of the caller's. */
async function askBoth(target, key, { method = 'POST', path = '', body, headers }) {
  const made = await caller().request(`/agents/${target}/`, {
    body: rpcSendV03(undefined, {}, { configuration: { blocking: true } }),
    headers: { 'a2a-version': '0.3' },
  })
  const fill = (text) => text?.replaceAll('DONE', made.json.result.id)
  const init = { method, body: fill(body), headers: { 'content-type': 'application/json', ...headers } }
  const read = async (reply) => ({ status: reply.status, ...errorIn(await reply.text()) })
  const direct = await read(await fetch(world.agents[target].upstream[key] + fill(path), init))
  const guarded = await read(await caller().fetch(`${world.url}/agents/${target}${fill(path)}`, init))
  expect(direct.code, 'the error of the agent itself').toBeDefined()
  return { direct, guarded }
}

describe('1.0 JSON-RPC', () => {
  test.each([
    ['an unknown method', envelope('DeleteEverything', {})],
    ['a send without a message', envelope('SendMessage', {})],
    ['a message without an id', envelope('SendMessage', sendOf({ messageId: undefined }))],
    ['a follow-up to a missing task', envelope('SendMessage', sendOf({ taskId: 'missing' }))],
    ['a follow-up to a finished task', envelope('SendMessage', { message: message(undefined, { taskId: 'DONE' }) })],
    ['a missing task', envelope('GetTask', { id: 'missing' })],
    ['a cancel that is too late', envelope('CancelTask', { id: 'DONE' })],
    ['a stream that is not supported', envelope('SendStreamingMessage', sendOf())],
    ['a subscription that is not supported', envelope('SubscribeToTask', { id: 'DONE' })],
    ['a webhook that is not supported', envelope('CreateTaskPushNotificationConfig', { taskId: 'DONE', ...hook })],
    ['a page that is too large', envelope('ListTasks', { pageSize: 101 })],
    ['a negative page size', envelope('ListTasks', { pageSize: -1 })],
    ['a made-up page token', envelope('ListTasks', { pageToken: 'made-up' })],
    ['a time that is none', envelope('ListTasks', { statusTimestampAfter: 'yesterday' })],
    ['an unknown version', envelope('GetTask', { id: 'DONE' }), { 'a2a-version': '2.0' }],
    ['another media type', envelope('GetTask', { id: 'DONE' }), { 'content-type': 'text/plain' }],
  ])('%s', async (_, body, headers) => {
    const { direct, guarded } = await askBoth(modern, 'url', { body, headers: { 'a2a-version': '1.0', ...headers } })
    expect(guarded.code).toBe(direct.code)
  })
})

describe('1.0 HTTP+JSON', () => {
  test.each([
    ['a send without a message', 'POST /message:send', {}],
    ['a message without an id', 'POST /message:send', sendOf({ messageId: undefined })],
    ['a follow-up to a finished task', 'POST /message:send', { message: message(undefined, { taskId: 'DONE' }) }],
    ['a missing task', 'GET /tasks/missing'],
    ['a history length that is no number', 'GET /tasks/DONE?historyLength=many'],
    ['a cancel that is too late', 'POST /tasks/DONE:cancel'],
    ['a stream that is not supported', 'POST /message:stream', sendOf()],
    ['a webhook that is not supported', 'POST /tasks/DONE/pushNotificationConfigs', hook],
    ['a page that is too large', 'GET /tasks?pageSize=101'],
    ['an unknown version', 'GET /tasks/DONE', undefined, { 'a2a-version': '2.0' }],
    ['another media type', 'POST /message:send', sendOf(), { 'content-type': 'text/plain' }],
  ])('%s', async (_, line, json, more) => {
    const [method, path] = line.split(' ')
    const headers = { 'a2a-version': '1.0', ...more }
    const { direct, guarded } = await askBoth(modern, 'restUrl', { method, path, body: JSON.stringify(json), headers })
    const seen = ({ status, code, details }) => ({ status, code, reason: details?.[0]?.reason })
    expect(seen(guarded)).toEqual(seen(direct))
  })
})

describe('1.0 gRPC', () => {
  const send = (fields) => (tenant) => encodeSend({ tenant, ...sendOf(fields) })

  test.each([
    ['an unknown method', 'DeleteEverything', send()],
    ['a send without a message', 'SendMessage', (tenant) => encodeSend({ tenant })],
    ['a message without an id', 'SendMessage', send({ messageId: undefined })],
    ['a missing task', 'GetTask', (tenant) => encodeGet({ tenant, id: 'missing' })],
    ['a stream that is not supported', 'SendStreamingMessage', send()],
    ['an unknown version', 'SendMessage', send(), { 'a2a-version': '2.0' }],
  ])('%s', async (_, method, encode, headers) => {
    const direct = await rawGrpc(world.agents[modern].upstream.grpcUrl, undefined, method, frame(encode('')), headers)
    const guarded = await rawGrpc(world.url, caller(), method, frame(encode(modern)), headers)
    expect(direct.grpcCode).toBeGreaterThan(0)
    expect(guarded.grpcCode).toBe(direct.grpcCode)
    if (direct.details) expect(guarded.details[0].reason).toBe(direct.details[0].reason)
  })
})

describe('0.3 JSON-RPC', () => {
  test.each([
    ['a body that is cut short', '{"jsonrpc":'],
    ['another JSON-RPC version', envelope('tasks/get', { id: 'DONE' }).replace('2.0', '1.0')],
    ['an unknown method', envelope('tasks/forget', { id: 'DONE' })],
    ['a call without parameters', envelope('tasks/get')],
    ['a message without an id', rpcSendV03('ask', { messageId: undefined })],
    ['a follow-up to a finished task', rpcSendV03(undefined, { taskId: 'DONE' })],
    ['a missing task', envelope('tasks/get', { id: 'missing' })],
    ['a cancel that is too late', envelope('tasks/cancel', { id: 'DONE' })],
    ['a subscription that is not supported', envelope('tasks/resubscribe', { id: 'DONE' })],
    [
      'a webhook that is not supported',
      envelope('tasks/pushNotificationConfig/set', { taskId: 'DONE', pushNotificationConfig: hook }),
    ],
  ])('%s', async (_, body) => {
    const { direct, guarded } = await askBoth(old, 'url', { body })
    expect(guarded.code).toBe(direct.code)
  })
})

describe('0.3 HTTP+JSON', () => {
  const send = (fields) => JSON.stringify({ message: protoMessageV03(undefined, fields) })
  const config = JSON.stringify({ parent: 'tasks/DONE', config: { pushNotificationConfig: hook } })

  test.each([
    ['a body that is cut short', 'POST /v1/message:send', '{"message":'],
    ['a send without a message', 'POST /v1/message:send', '{}'],
    ['a message without a role', 'POST /v1/message:send', send({ role: undefined })],
    ['a follow-up to a finished task', 'POST /v1/message:send', send({ taskId: 'DONE' })],
    ['a missing task', 'GET /v1/tasks/missing'],
    ['a history length that is no number', 'GET /v1/tasks/DONE?historyLength=many'],
    ['a cancel that is too late', 'POST /v1/tasks/DONE:cancel'],
    ['a stream that is not supported', 'POST /v1/message:stream', send()],
    ['a webhook that is not supported', 'POST /v1/tasks/DONE/pushNotificationConfigs', config],
  ])('%s', async (_, line, body) => {
    const [method, path] = line.split(' ')
    const { direct, guarded } = await askBoth(old, 'restUrl', { method, path, body })
    expect([guarded.status, guarded.code]).toEqual([direct.status, direct.code])
  })
})
