// What the Python, Go and .NET SDKs write and need, as raw requests. test/interop runs Python's own code.
import { describe, expect, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { collect, message, stateOf } from '../support/messages.js'
import { startRawAgent, task } from '../support/raw-agent.js'
import { everyBinding, noVersion, rpcSendV03 } from '../support/wire.js'
import { useWorld } from '../support/world.js'

const [INVENTORY, RAW] = ['retail/inventory', 'retail/raw']
const world = useWorld({
  agents: {
    [INVENTORY]: everyBinding,
    [RAW]: { start: startRawAgent, card: { supportedInterfaces: [] } },
    'retail/helpdesk': { ...everyBinding, card: { capabilities: {} } },
  },
  config: ({ upstreams }) => Object.assign(upstreams[RAW], { restUrl: upstreams[RAW].url }),
})
const caller = () => world.caller('retail/storefront')
const client = (target = INVENTORY) => world.client('retail/storefront', target)
const request = (path, options) => caller().request(`/agents/${path}`, options)
const post = (path, json, headers) => request(path, { body: JSON.stringify(json), headers })
const rpc = (method, params, options) => caller().rpc(INVENTORY, method, params, options)
const stock = (fields) => message('check-stock', fields)
const waiting = () => client().send(stock({ text: 'need input' }))
const forwarded = () => JSON.parse(world.agents[INVENTORY].requests.at(-1).text)
const raw = () => world.agents[RAW]
const hook = { url: 'https://hooks.retail.test/a2a/in' }
const badHook = { url: 'https://elsewhere.test/' }

describe('errors', () => {
  test('over JSON-RPC the policy and HTTP itself keep their statuses', async () => {
    expect((await world.caller('acme/buyer').send(INVENTORY, message('reserve'))).status).toBe(403)
    expect((await world.caller().send(INVENTORY, stock())).status).toBe(401)
    expect((await request(`${INVENTORY}/`)).status).toBe(400)
  })

  test.each([
    ['SubscribeToTask', { id: 'missing' }, {}, -32001],
    ['SendStreamingMessage', { message: stock({ taskId: 'missing' }) }, {}, -32001],
    ['SendStreamingMessage', {}, {}, -32602],
    ['SendStreamingMessage', { message: stock() }, { 'a2a-version': '2.0' }, -32009],
    ['message/stream', {}, noVersion, -32602],
  ])('a protocol error in %s comes as an event', async (method, params, headers, code) => {
    const reply = await rpc(method, params, { headers })
    expect([reply.status, reply.headers['content-type']]).toEqual([200, 'text/event-stream'])
    expect(JSON.parse(/^data: (.*)$/m.exec(reply.text)[1])).toMatchObject({ id: 1, error: { code } })
  })

  test("so does the agent's own TaskNotFound", async () => {
    const { id } = await client(RAW).send(message('run'))
    raw().answerNext(({ error }) => error({ code: -32001, message: 'Expired' }))
    expect((await caller().rpc(RAW, 'SubscribeToTask', { id })).text).toMatch(/^data: .*Expired/m)
  })

  test("the gateway's REST errors have the type that Go reads, and in 0.3 the name that Python reads", async () => {
    expect(await request(`${INVENTORY}/tasks/missing`)).toMatchObject({
      status: 404,
      headers: { 'content-type': 'application/json' },
    })
    expect((await request(`${INVENTORY}/v1/tasks/missing`, { headers: noVersion })).json.type).toBe('TaskNotFoundError')
  })

  test.each([
    ['application/json; charset=utf-8', 'application/json; charset=utf-8'],
    ['application/a2a+json', 'application/a2a+json'],
    ['text/html', 'application/json'],
  ])("an agent's REST error as %s is relayed as %s", async (written, relayed) => {
    raw().answerAlways(({ response }) =>
      response.writeHead(400, { 'content-type': written }).end('{"error":{"code":400}}'),
    )
    const replies = [await post(`${RAW}/message:send`, { message: message('run') }), await request(`${RAW}/tasks`)]
    raw().answerAlways()
    for (const { status, headers } of replies) expect([status, headers['content-type']]).toEqual([400, relayed])
  })

  test('push that is off is -32003 under 200, and FAILED_PRECONDITION over REST', async () => {
    const overRpc = await caller().rpc('retail/helpdesk', 'CreateTaskPushNotificationConfig', {
      taskId: 'a',
      ...badHook,
    })
    expect([overRpc.status, overRpc.json.error.code]).toEqual([200, -32003])
    const overRest = await post('retail/helpdesk/tasks/a/pushNotificationConfigs', badHook)
    expect([overRest.status, overRest.json.error.status]).toEqual([400, 'FAILED_PRECONDITION'])
  })
})

describe('proto field names', () => {
  const common = { message_id: 'm', metadata: { skillId: 'check-stock' } }
  const overRpc = (method) => (params) => ({ jsonrpc: '2.0', id: 1, method, params })
  const bare = (params) => params
  const v1 = { role: 'ROLE_USER', parts: [{ text: 'hello', media_type: 'text/plain' }] }
  const v03 = { kind: 'message', role: 'user', parts: [{ kind: 'text', text: 'hello' }] }
  const proto = { role: 'ROLE_USER', content: [{ text: 'hello' }] }

  test.each([
    ['1.0 JSON-RPC', '', {}, overRpc('SendMessage'), 'message', v1, 'task_push_notification_config'],
    ['1.0 REST', 'message:send', {}, bare, 'message', v1, 'task_push_notification_config'],
    ['0.3 JSON-RPC', '', noVersion, overRpc('message/send'), 'message', v03, 'push_notification_config'],
    ['0.3 REST', 'v1/message:send', noVersion, bare, 'request', proto, 'push_notification'],
  ])('are judged over %s, and go on under their JSON names', async (_, path, headers, wrap, field, form, hookField) => {
    const send = (fields, params) => () =>
      post(`${INVENTORY}/${path}`, wrap({ [field]: { ...common, ...form, ...fields }, ...params }), headers)
    const foreign = await world.client('acme/buyer', INVENTORY).send(stock())
    await world.expectRefusal('task_not_found', send({ task_id: foreign.id }))
    await world.expectRefusal('task_not_found', send({ reference_task_ids: [foreign.id] }))
    await world.expectRefusal('webhook_refused', send({}, { configuration: { [hookField]: badHook } }))
    await world.expectRefusal('bad_request', send({ messageId: 'm' }))
    await world.expectRefusal('bad_request', send({}, { request: form, message: form }))

    await send({ context_id: foreign.contextId })()
    expect(world.received(INVENTORY).contextId).not.toBe(foreign.contextId)
    const { id } = await waiting()
    await send({ task_id: id }, { configuration: { [hookField]: hook } })()
    expect(world.received(INVENTORY)).toMatchObject({ taskId: id, message: { messageId: 'm' } })
    expect(JSON.stringify(forwarded())).not.toMatch(/"(?:request|[a-z_]+_[a-z]+)":/)
  })

  test('take effect in a query, and a body may repeat the path with one', async () => {
    const [{ id }] = [await waiting(), await waiting()]
    expect((await request(`${INVENTORY}/tasks?page_size=1`)).json.tasks).toHaveLength(1)
    expect((await request(`${INVENTORY}/tasks/${id}?history_length=0`)).json.history ?? []).toEqual([])
    const create = (task_id) => post(`${INVENTORY}/tasks/${id}/pushNotificationConfigs`, { task_id, ...hook })
    expect((await create(id)).json).toMatchObject({ taskId: id, ...hook })
    await world.expectRefusal('bad_request', () => create('another'))
  })

  test("Go's lastUpdatedAfter filters a list, under the name that every server reads", async () => {
    await waiting()
    expect((await request(`${INVENTORY}/tasks?lastUpdatedAfter=2999-01-01T00:00:00Z`)).json.totalSize).toBe(0)
    expect(world.agents[INVENTORY].requests.at(-1).url).toContain('statusTimestampAfter=2999')
  })
})

describe('a redundant member', () => {
  test.each([
    ['kind in a message', (kind) => ({ message: stock({ kind }) }), 'message', 'task'],
    ['kind in a part', (kind) => ({ message: stock({ parts: [{ kind, text: 'a' }] }) }), 'text', 'data'],
    ['type in a part', (type) => ({ message: stock({ parts: [{ type, url: 'https://a.test/' }] }) }), 'file', 'text'],
    ['contextId beside a message', (contextId) => ({ contextId, message: stock({ contextId: 'a' }) }), 'a', 'b'],
  ])('such as %s is taken if it agrees, and refused if not', async (_, params, agreeing, differing) => {
    expect(stateOf((await rpc('SendMessage', params(agreeing))).json.result)).toBe('COMPLETED')
    await world.expectRefusal('bad_request', () => rpc('SendMessage', params(differing)))
  })

  test("may repeat a task's id, as Python 0.3 does to cancel over REST", async () => {
    const { id } = await waiting()
    expect((await rpc('GetTask', { id, taskId: id })).json.result.id).toBe(id)
    const cancel = (name) => post(`${INVENTORY}/v1/tasks/${id}:cancel`, { name }, noVersion)
    await world.expectRefusal('bad_request', () => cancel('tasks/another'))
    expect((await cancel(`tasks/${id}`)).json.id).toBe(id)
  })

  test('may be `type` in a 0.3 part', async () => {
    const send = (type) =>
      request(`${INVENTORY}/`, {
        body: rpcSendV03('check-stock', { parts: [{ kind: 'text', type, text: 'a' }] }),
        headers: noVersion,
      })
    expect((await send('text')).json.result.kind).toBe('task')
    await world.expectRefusal('bad_request', () => send('data'))
  })

  test("a webhook in .NET's form is judged, and goes on in both forms", async () => {
    const send = (configuration) => () => rpc('SendMessage', { message: stock({ text: 'need input' }), configuration })
    await world.expectRefusal('webhook_refused', send({ pushNotificationConfig: badHook }))
    await world.expectRefusal(
      'bad_request',
      send({ pushNotificationConfig: badHook, taskPushNotificationConfig: hook }),
    )
    const taskId = (await send({ pushNotificationConfig: hook })()).json.result.task.id
    expect(forwarded().params.configuration).toEqual({ pushNotificationConfig: hook, taskPushNotificationConfig: hook })

    const create = (fields) => () => rpc('CreateTaskPushNotificationConfig', { taskId, configId: 'c', ...fields })
    await world.expectRefusal('webhook_refused', create({ config: badHook }))
    await world.expectRefusal('bad_request', create({ config: badHook, ...hook }))
    expect((await create({ config: hook })()).json.result).toMatchObject({ id: 'c', ...hook })
    expect(forwarded().params).toMatchObject({ configId: 'c', config: hook })
  })
})

describe('a member that cannot go on is refused by name', () => {
  test.each([
    ['"orderBy"', envelope('ListTasks', { orderBy: 'id' })],
    ['"2024"', envelope('ListTasks', { 2024: true })],
    ['"locale"', envelope('GetExtendedAgentCard', { locale: 'de' })],
    ['"trace"', envelope('ListTasks', {}).replace('{', '{"trace":1,')],
    ['"__proto__"', envelope('SendMessage', { message: stock({ ['__proto__']: { taskId: 'a' } }) })],
    ['result', envelope('GetTask', { id: 'a' }).replace('{', '{"result":{},')],
  ])('%s', async (name, body) => {
    const refusal = await world.expectRefusal('bad_request', () => request(`${INVENTORY}/`, { body }))
    expect(refusal.json.error.message).toContain(name)
  })
})

describe('replies', () => {
  const PINGS =
    'event: ping\ndata: {"at":1}\n\nretry: 2500\n\nevent: ping\r\ndata: {"cut\r\n\r\nevent: note\ndata: hi\n\n'
  const open = (response) => response.writeHead(200, { 'content-type': 'text/event-stream' }).write(PINGS)
  const pingsFirst = ({ response, event }) => {
    open(response)
    event({ task: task() })
    response.end()
  }

  test('only the deletion of a webhook may leave out its result', async () => {
    const { id } = await client(RAW).send(message('run'))
    const call = (method) => {
      raw().answerNext(({ json }) => json('{"id":1,"jsonrpc":"2.0"}'))
      return caller().rpc(RAW, method, { id, pushNotificationConfigId: 'hook' }, { headers: noVersion })
    }
    expect(await call('tasks/pushNotificationConfig/delete')).toMatchObject({ status: 200, reason: undefined })
    expect((await call('tasks/pushNotificationConfig/get')).reason).toBe('upstream_failed')
  })

  test('pings before the result do not end a stream, and `retry` is passed on', async () => {
    raw().answerNext(pingsFirst)
    expect((await collect(client(RAW).stream(message('run')))).map(stateOf)).toEqual(['WORKING'])
    raw().answerNext(pingsFirst)
    const { text } = await caller().rpc(RAW, 'SendStreamingMessage', { message: message('run') })
    expect(text).toMatch(/^retry: 2500$[\s\S]*^data: .*"task"/m)
  })

  test("an A2A event is checked under any name, so a ping cannot carry someone else's task", async () => {
    const { id } = await world.client('retail/kiosk', RAW).send(message('run'))
    raw().answerNext(({ response, event }) => {
      open(response)
      response.write('event: ping\n')
      event({ task: task({ id }) })
    })
    const { text } = await caller().rpc(RAW, 'SendStreamingMessage', { message: message('run') })
    expect(text).toContain('UPSTREAM_FAILED')
    expect(text).not.toContain(id)
  })

  test('a task that comes after pings, once its caller has left, gets its owner', async () => {
    const late = task()
    const answering = new Promise((resolve) => raw().answerNext(resolve))
    const body = envelope('SendStreamingMessage', { message: message('run') })
    const opening = caller().open(`/agents/${RAW}/`, { body })
    const { response, event } = await answering
    open(response)
    ;(await opening).destroy()
    await expect.poll(() => world.gateway.metric('hopward_late_replies')).toBe(1)
    response.write(PINGS)
    event({ task: late })

    raw().answerAlways(({ result }) => result(late))
    await expect.poll(async () => (await caller().rpc(RAW, 'GetTask', { id: late.id })).json.result?.id).toBe(late.id)
    raw().answerAlways()
  })
})
