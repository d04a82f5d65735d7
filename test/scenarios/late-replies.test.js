import { randomUUID } from 'node:crypto'
import { describe, expect, test, vi } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { envelope } from '../support/caller.js'
import { collect, message, stateOf } from '../support/messages.js'
import { task } from '../support/raw-agent.js'
import { useWorld } from '../support/world.js'

const LARGE = 'x'.repeat(300_000)
const INVENTORY = 'retail/inventory'

describe.each(bindings)('a task that its caller was not told of, over $name', (binding) => {
  const world = useWorld({
    binding,
    config(config) {
      config.limits = { maxReplyBytes: 200_000 }
      config.upstreams['retail/helpdesk'].timeout = '300ms'
    },
  })
  const isOwn = (client, id) => client.cancelTask(id).then(stateOf, (error) => error.kind)

  test('is its own after a time-out', async () => {
    const client = world.client('retail/storefront', 'retail/helpdesk')
    await expect(client.send(message('ask', { text: 'hold' }))).rejects.toMatchObject({ reason: 'upstream_failed' })
    const { taskId } = await vi.waitUntil(() => world.received('retail/helpdesk'), 20_000)
    // Only 1.0 has a list in which to find a task that is still working.
    const isListed = binding.features.includes('listTasks')
    if (!isListed) world.agents['retail/helpdesk'].release(taskId)

    await expect.poll(() => isOwn(client, taskId)).toMatch(isListed ? 'CANCELED' : 'NotCancelable')
    await world.expectRefusal('task_not_found', () => world.client('retail/batch', 'retail/helpdesk').getTask(taskId))
  })

  test('is its own after a reply that is too large', async () => {
    const client = world.client('retail/storefront', INVENTORY)
    world.agents[INVENTORY].behaviours.large = () => LARGE
    await expect(client.send(message('reserve', { text: 'large' }))).rejects.toThrow()
    await expect.poll(() => isOwn(client, world.received(INVENTORY).taskId)).toMatch('NotCancelable')
    if (!binding.features.includes('listTasks')) return
    const listed = { id: world.received(INVENTORY).taskId, status: { state: 'TASK_STATE_COMPLETED' } }
    expect((await client.listTasks()).tasks).toMatchObject([{ ...listed, metadata: { hopward: { tooLarge: true } } }])
  })

  if (!binding.features.includes('listTasks')) return

  test("is found although other callers' histories make the agent's list too large", async () => {
    const ask = (name, text) => world.client(name, 'retail/helpdesk').send(message('ask', { text }))
    for (const _ of [1, 2, 3]) await ask('retail/batch', 'x'.repeat(70_000)).catch(() => {})
    await expect(ask('retail/storefront', 'hold')).rejects.toMatchObject({ reason: 'upstream_failed' })
    const client = world.client('retail/storefront', 'retail/helpdesk')
    await expect.poll(() => isOwn(client, world.received('retail/helpdesk').taskId)).toBe('CANCELED')
  })

  test('is not looked for when the agent was never reached', async () => {
    await expect.poll(() => world.gateway.metric('hopward_late_replies')).toBe(0)
    await world.agents['retail/orders'].stop()
    const sending = world.client('retail/storefront', 'retail/orders').send(message('track-order'))
    await expect(sending).rejects.toMatchObject({ reason: 'upstream_failed' })
    expect(await world.gateway.metric('hopward_late_replies')).toBe(0)
  })
})

describe('an agent without a list', () => {
  const world = useWorld({
    policy: ({ agents }) => Object.assign(agents['retail/raw'].skills.run, { mayCall: ['retail/helpdesk'] }),
    config: (config) => Object.assign(config, { limits: { maxReplyBytes: 200_000, maxLateReplies: 2 } }),
  })
  const raw = () => world.agents['retail/raw']
  const kiosk = () => world.caller('retail/kiosk')
  const warnings = () => world.gateway.logs.filter((entry) => entry.message.includes('without an owner'))
  const followed = () => world.gateway.metric('hopward_late_replies')

  async function expectOwned({ id, contextId }) {
    raw().answerAlways(({ result }) => result(task({ id, contextId })))
    await expect.poll(async () => (await kiosk().rpc('retail/raw', 'GetTask', { id })).json.result?.id).toBe(id)
    raw().answerAlways()
  }

  /** Hangs up once the agent has the send. Gives the agent's ways to answer it. */
  async function abandon(method = 'SendMessage') {
    const leaving = new AbortController()
    const arrived = new Promise((resolve) => raw().answerNext(resolve))
    const body = envelope(method, { message: message('run') })
    const sending = kiosk().open('/agents/retail/raw/', { body, signal: leaving.signal })
    const [answers, before] = [await arrived, await followed()]
    const request = raw().requests.at(-1)
    leaving.abort()
    await sending.catch(() => {})
    await expect.poll(async () => request.closed || (await followed()) > before).toBe(true)
    return { ...answers, request }
  }

  test('a late reply gives the task its owner, and ends the ticket', async () => {
    const { result, request } = await abandon()
    const done = task({ status: { state: 'TASK_STATE_COMPLETED' } })
    result({ task: done })
    await expect.poll(followed).toBe(0)
    const helpdesk = world.caller('retail/raw', { ticket: request.headers['hopward-chain'] })
    await world.expectRefusal('chain_ended', () => helpdesk.send('retail/helpdesk', message('ask')))
    await expectOwned(done)
  })

  test("a stream's late first event does too, and then the call is closed", async () => {
    const { event, request } = await abandon('SendStreamingMessage')
    const started = task()
    event({ task: started })
    await expectOwned(started)
    await expect.poll(() => request.closed).toBe(true)
  })

  const deep = JSON.parse(`${'['.repeat(200)}${']'.repeat(200)}`)
  const decoy = { id: randomUUID(), text: LARGE }
  test.each([
    ['a reply that is too large, with the id last', 'send', 'result', { artifacts: [decoy], metadata: decoy }],
    ['a reply that is nested too deep', 'send', 'result', { artifacts: deep }],
    ['a first event that is too large', 'stream', 'event', { artifacts: [decoy] }],
    ['a stream in answer to a plain send', 'send', 'event', {}],
  ])('%s', async (_, how, answer, bulk) => {
    const made = task()
    raw().answerNext((answers) => answers[answer]({ task: { ...bulk, ...made } }))
    const sending = world.client('retail/kiosk', 'retail/raw')[how](message('run'))
    await expect(how === 'send' ? sending : collect(sending)).rejects.toMatchObject({ reason: 'upstream_failed' })
    await expectOwned(made)
  })

  test("a page of the agent's list that is too large does not keep others from theirs", async () => {
    const own = (await world.caller('retail/batch').send('retail/raw', message('run'))).json.result.task
    raw().answerNext(({ result }) => result({ tasks: [task({ metadata: decoy }), own] }))
    expect(
      (await world.caller('retail/batch').rpc('retail/raw', 'ListTasks', { contextId: 'none' })).json.result.tasks,
    ).toEqual([])
    raw().answerNext(({ result }) => result({ tasks: [task({ metadata: decoy }), own] }))
    for (const _ of [1, 2]) raw().answerNext(({ result }) => result(own))
    expect((await world.caller('retail/batch').rpc('retail/raw', 'ListTasks', {})).json.result.tasks).toEqual([own])
  })

  test('only so many are followed for one caller, and the log names the rest', async () => {
    await expect.poll(followed).toBe(0)
    const sends = [await abandon(), await abandon(), await abandon()]
    expect(sends.map(({ request }) => request.closed)).toEqual([false, false, true])
    const { decisionId } = sends[2].body.params.message.metadata.hopward
    await expect
      .poll(warnings)
      .toMatchObject([{ decision: decisionId, why: expect.stringContaining('maxLateReplies') }])
    for (const { result } of sends.slice(0, 2)) result({ task: task() })
    await expect.poll(followed).toBe(0)
  })

  test('and only for so long', async () => {
    await world.changeConfig(({ limits }) => Object.assign(limits, { lateReplyTimeout: '200ms' }))
    const { request } = await abandon()
    await expect.poll(() => request.closed && warnings().at(-1).why).toContain('lateReplyTimeout')
  })
})
