import { describe, expect, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { message } from '../support/messages.js'
import { everyBinding, noVersion, protoMessageV03, rpcSendV03 } from '../support/wire.js'
import { useWorld } from '../support/world.js'

const world = useWorld({ agents: { 'retail/inventory': everyBinding, 'retail/orders': everyBinding } })
const post = (path, body) => world.caller('retail/storefront').request(`/agents/${path}`, { body, headers: noVersion })
const inventory = (body) => post('retail/inventory/', body)
const sendOf = (fields, params) => rpcSendV03('check-stock', fields, params)
const hook = { url: 'https://elsewhere.test/' }

describe('0.3 JSON-RPC', () => {
  test('the request that the other tests spoil goes through', async () => {
    expect((await inventory(sendOf())).json.result).toMatchObject({ kind: 'task' })
  })

  test.each([
    ['a batch', `[${sendOf()}]`, -32600],
    ['a call without an id', sendOf().replace('"id":1,', ''), -32600],
    ['a 1.0 method', envelope('GetTask', { id: 'some-task' }), -32601],
    ['a 0.1 method', envelope('tasks/send', { id: 'chosen-by-the-caller' }), -32601],
    ['a list of tasks', envelope('tasks/list', {}), -32601],
    ['a method in another case', envelope('Tasks/Get', { id: 'some-task' }), -32601],
    ['both taskId and task_id', sendOf({ taskId: null, task_id: 'some-task' }), -32602],
    ['a tenant', sendOf({}, { tenant: 'other' }), -32602],
    ['a task id beside the message', sendOf({}, { id: 'some-task' }), -32602],
    ['a webhook beside the message', sendOf({}, { push_notification_config: hook }), -32602],
    ['a task id in a list', sendOf({ taskId: ['some-task'] }), -32602],
    ['task_id in a new webhook', envelope('tasks/pushNotificationConfig/set', { taskId: 'a', task_id: 'b' }), -32602],
  ])('refuses %s', async (_, body, code) => {
    expect((await world.expectRefusal('bad_request', () => inventory(body))).json.error.code).toBe(code)
  })

  test.each(['get', 'list', 'delete'])(
    'to %s webhooks, `id` is the task, and `taskId` cannot stand in',
    async (verb) => {
      const start = async (name) => (await world.client(name, 'retail/inventory').send(message('check-stock'))).id
      const foreign = { id: await start('acme/buyer'), pushNotificationConfigId: 'hook' }
      const taskId = await start('retail/storefront')
      const call = (params) => () => inventory(envelope(`tasks/pushNotificationConfig/${verb}`, params))
      await world.expectRefusal('task_not_found', call(foreign))
      await world.expectRefusal('bad_request', call({ ...foreign, taskId }))
    },
  )

  test('a new webhook is judged where the agent reads it, whatever else the call holds', async () => {
    const { id: taskId } = await world.client('retail/storefront', 'retail/inventory').send(message('check-stock'))
    const configuration = { pushNotificationConfig: { url: 'https://hooks.retail.test/a2a/' } }
    const body = envelope('tasks/pushNotificationConfig/set', { taskId, pushNotificationConfig: hook, configuration })
    await world.expectRefusal('webhook_refused', () => inventory(body))
  })

  test('a webhook under its 1.0 name is not passed on', async () => {
    expect((await inventory(sendOf({}, { configuration: { taskPushNotificationConfig: hook } }))).status).not.toBe(500)
    expect(JSON.stringify(world.agents['retail/inventory'].requests)).not.toContain(hook.url)
  })

  test('a missing task in a subscription comes as an event without a name, which Python needs', async () => {
    const body = envelope('tasks/resubscribe', { id: 'some-task' })
    const { headers, text } = await world.expectRefusal('task_not_found', () => inventory(body))
    expect(headers['content-type']).toMatch(/^text\/event-stream/)
    expect(text).toMatch(/^data: .*-32001/)
  })
})

describe('the agent never runs with other inputs than were judged', () => {
  const smallOutside = { amount: 1, value: { amount: 20000 } }
  const metadata = { data_part_compat: true }
  const overRpc = (parts) => ['retail/orders/', rpcSendV03('place-order', { parts })]
  const overRest = (content, more) => [
    'retail/orders/v1/message:send',
    JSON.stringify({ message: protoMessageV03('place-order', { content, ...more }) }),
  ]
  const amounts = () => world.received('retail/orders').message.parts.flatMap(({ data }) => data?.amount ?? [])

  test.each([
    ['a flag to unwrap `value`', overRpc([{ kind: 'data', data: smallOutside, metadata }])],
    ['that flag over HTTP+JSON', overRest([{ data: { data: smallOutside }, metadata }])],
    ['a data part that says it is text', overRpc([{ kind: 'text', text: 'hello', data: { amount: 1 } }])],
    ['a text part that holds data too', overRest([{ text: 'hello', data: { data: { amount: 1 } } }])],
    ['an input beside the data', overRest([{ data: { amount: 1, data: { amount: 20000 } } }])],
    [
      '`parts` beside `content`',
      overRest([{ data: { data: { amount: 20000 } } }], { parts: [{ data: { amount: 1 } }] }),
    ],
  ])('%s', async (_, request) => {
    const { reason, text } = await post(...request)
    if (reason) expect(['bad_request', 'bad_input', 'missing_scope']).toContain(reason)
    else expect(amounts(), text).toEqual([1])
  })

  test('the flag does unwrap `value` on a server that is called directly', async () => {
    const [, body] = overRpc([{ kind: 'data', data: smallOutside, metadata }])
    const headers = { 'content-type': 'application/json' }
    await fetch(world.agents['retail/orders'].upstream.url, { method: 'POST', headers, body })
    expect(amounts()).toEqual([20000])
  })

  test('the flag still carries a list to a skill without inputs', async () => {
    await inventory(sendOf({ parts: [{ kind: 'data', data: { value: [1, 2] }, metadata }] }))
    expect(world.received('retail/inventory').message.parts).toMatchObject([{ data: [1, 2] }])
  })
})
