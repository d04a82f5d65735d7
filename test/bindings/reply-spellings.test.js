// ProtoJSON lets an agent write proto field names, and Go's client reads a name in any case.
import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { collect, message, stateOf } from '../support/messages.js'
import { startRawAgent, task } from '../support/raw-agent.js'
import { noVersion } from '../support/wire.js'
import { useWorld } from '../support/world.js'

const RAW = 'retail/raw'
const extensions = [
  { uri: 'urn:a', params: { endpoint: 'ledger.internal:8443' } },
  { uri: 'urn:b', params: { hosts: ['10.1.2.3:50051/v1'] } },
  { uri: 'urn:c', params: { opens: '9:30', endpoint: 'api.example.com:443' } },
]
const world = useWorld({
  agents: {
    [RAW]: { start: startRawAgent, card: { supportedInterfaces: [] } },
    'retail/inventory': { card: { capabilities: { extensions } } },
  },
  config: ({ upstreams }) => Object.assign(upstreams[RAW], { restUrl: upstreams[RAW].url }),
})
const caller = () => world.caller('retail/storefront')
const client = (name = 'retail/storefront') => world.client(name, RAW)
const raw = () => world.agents[RAW]
const post = (path, body, headers) => caller().request(`/agents/${RAW}/${path}`, { body, headers })
const rpc = (method, params, options) => caller().rpc(RAW, method, params, options)
const bare = (fields) => task({ contextId: undefined, ...fields })
const working = { state: 'TASK_STATE_WORKING' }
const hook = { url: 'https://hooks.retail.test/a2a/in' }

function answered(make, fields) {
  raw().answerNext(({ result, body }) => result(make(body.params.message)))
  return caller().send(RAW, message('run', fields))
}

describe('a reply is checked in any spelling', () => {
  test.each([
    ['context_id', ({ contextId }) => ({ task: bare({ context_id: contextId }) })],
    ['ContextID', ({ contextId }) => ({ task: bare({ ContextID: contextId }) })],
    ['context_id beside contextId', ({ contextId }) => ({ task: task({ context_id: contextId }) })],
    ['ID beside id', ({ id }) => ({ task: task({ ID: id }) })],
    ['reference_task_ids', ({ id }) => ({ task: task({ history: [{ reference_task_ids: [id] }] }) })],
    ['status_update beside a task', ({ id }) => ({ task: task(), status_update: { task_id: id, status: working } })],
  ])("someone else's id under %s is not relayed", async (_, make) => {
    const foreign = await client('retail/kiosk').send(message('run'))
    expect((await answered(() => make(foreign))).reason).toBe('upstream_failed')
  })

  test("nor under 0.3's proto names for a message", async () => {
    const { id } = await client('retail/kiosk').send(message('run'))
    const send = (reply) => {
      raw().answerNext(({ json }) => json(JSON.stringify(reply)))
      return post('v1/message:send', JSON.stringify({ message: { metadata: { skillId: 'run' } } }), noVersion)
    }
    expect((await send({ task: task(), msg: { task_id: id } })).reason).toBe('upstream_failed')
    expect((await send({ task: task({ status: { update: { task_id: id } } }) })).reason).toBe('upstream_failed')
    expect((await send({ msg: { message_id: 'm' } })).json).toEqual({ msg: { message_id: 'm' } })
  })

  test("nor another task's push configuration", async () => {
    const { id } = await client().send(message('run'))
    raw().answerNext(({ result }) => result({ configs: [{ task_id: 'another', ...hook }] }))
    expect((await rpc('ListTaskPushNotificationConfigs', { taskId: id })).reason).toBe('upstream_failed')
  })

  test("the caller's context is put back, in the agent's spelling, and metadata is left alone", async () => {
    const metadata = { task_id: 'a', taskId: 'b' }
    const echo = ({ contextId }) => ({
      task: bare({ context_id: contextId, history: [{ contextId, context_id: contextId }], metadata }),
    })
    const { task: got } = (await answered(echo, { contextId: 'session-1' })).json.result
    const history = [{ contextId: 'session-1', context_id: 'session-1' }]
    expect(got).toEqual({ id: got.id, status: working, context_id: 'session-1', history, metadata })
  })

  test('a task and a context that a message names get their owner', async () => {
    const [task_id, context_id] = [randomUUID(), randomUUID()]
    await answered(() => ({ message: { message_id: 'm', task_id, context_id } }))
    const next = await answered(({ contextId }) => ({ task: task({ id: task_id, contextId }) }), {
      taskId: task_id,
      contextId: context_id,
    })
    expect(next.reason).toBeUndefined()
    expect(JSON.parse(raw().requests.at(-1).text).params.message.contextId).toBe(context_id)
  })

  const streams = (name, update) =>
    raw().answerNext(({ event, response }) => {
      const first = task()
      event({ task: first })
      response.write(name)
      event(update(first))
      response.end()
    })

  test.each(['', 'event: update\n'])('an update under status_update arrives (%j)', async (name) => {
    streams(name, ({ id }) => ({ status_update: { task_id: id, status: { state: 'TASK_STATE_COMPLETED' } } }))
    expect((await collect(client().stream(message('run')))).map(stateOf)).toEqual(['WORKING', 'COMPLETED'])
  })

  test.each([
    ['two ids', ({ id }) => ({ statusUpdate: { taskId: id, task_id: 'another' } })],
    ['two payloads', (first) => ({ task: first, statusUpdate: { taskId: first.id } })],
  ])('a named event with %s ends the stream, and is not lost in silence', async (_, update) => {
    streams('event: update\n', update)
    expect((await rpc('SendStreamingMessage', { message: message('run') })).text).toContain('UPSTREAM_FAILED')
  })

  test('a list goes on past next_page_token', async () => {
    const own = await world.client('retail/kiosk', RAW).send(message('run'))
    raw().answerAlways(({ body: { method, params }, result, error }) => {
      if (method === 'GetTask') return params.id === own.id ? result(own) : error({ code: -32001, message: 'Gone' })
      result(params.pageToken ? { tasks: [own] } : { tasks: [task()], next_page_token: 'next', total_size: 2 })
    })
    const { json } = await world.caller('retail/kiosk').rpc(RAW, 'ListTasks', {})
    raw().answerAlways()
    expect(json.result.tasks.map(({ id }) => id)).toEqual([own.id])
  })
})

describe('what an agent might act on does not pass as an unknown or redundant member', () => {
  const elsewhere = { url: 'https://elsewhere.test/' }

  test.each(['tenant', 'task_id', 'contextId', 'skillId', 'pushNotificationConfig', 'configuration'])(
    '%s beside jsonrpc',
    (name) => {
      const body = envelope('SendMessage', { message: message('run') }).replace('{', `{"${name}":"x",`)
      return world.expectRefusal('bad_request', () => post('', body))
    },
  )

  test("a second webhook under another version's name", async () => {
    const { id: taskId } = await client().send(message('run'))
    await world.expectRefusal('bad_request', () =>
      rpc('CreateTaskPushNotificationConfig', { taskId, ...hook, taskPushNotificationConfig: elsewhere }),
    )
    const params = { taskId, pushNotificationConfig: hook, pushNotification: elsewhere }
    await world.expectRefusal('bad_request', () =>
      rpc('tasks/pushNotificationConfig/set', params, { headers: noVersion }),
    )
    const body = JSON.stringify({ config: { pushNotificationConfig: hook }, pushNotification: elsewhere })
    await world.expectRefusal('bad_request', () => post(`v1/tasks/${taskId}/pushNotificationConfigs`, body, noVersion))
  })

  test('a resource name must agree about the push configuration too', async () => {
    const { id: taskId } = await client().send(message('run'))
    const remove = (id) => () =>
      rpc('DeleteTaskPushNotificationConfig', { taskId, id, name: `tasks/${taskId}/pushNotificationConfigs/a` })
    await world.expectRefusal('bad_request', remove('b'))
    raw().answerNext(({ result }) => result({}))
    expect((await remove('a')()).reason).toBeUndefined()
    const configuration = { taskPushNotificationConfig: { ...hook, name: 'my hook' } }
    await world.expectRefusal('bad_request', () => rpc('SendMessage', { message: message('run'), configuration }))
  })
})

test("a card leaves out an extension's params that give an internal address without a scheme", async () => {
  const { json } = await caller().rpc('retail/inventory', 'GetExtendedAgentCard', {})
  expect(json.result.capabilities.extensions).toEqual([{ uri: 'urn:a' }, { uri: 'urn:b' }, extensions[2]])
})
