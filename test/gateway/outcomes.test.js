import { describe, expect, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { ERAS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { collect, hold, message } from '../support/messages.js'
import { task } from '../support/raw-agent.js'
import { everyBinding } from '../support/wire.js'
import { useWorld } from '../support/world.js'

/** The outcome of the latest call that was allowed. */
async function lastOutcome(world) {
  const allow = world.audit
    .records()
    .findLast(({ decision, facts }) => decision === 'allow' && facts?.intent === 'work')
  const outcome = await world.audit.outcome(allow.id)
  expect(outcome).toMatchObject({ chainId: allow.chainId, traceId: allow.traceId, target: allow.target })
  expect(outcome.durationMs).toBeGreaterThanOrEqual(0)
  expect(world.audit.outcomes(allow.id)).toHaveLength(1)
  return outcome
}

describe('a send', () => {
  const world = useWorld({ agents: { 'retail/inventory': everyBinding } })
  const last = () => lastOutcome(world)

  test.each(bindings.map((one) => [one.name, one]))('over %s has its task and state recorded', async (_, binding) => {
    const client = binding.connect(world.caller('acme/buyer'), `${world.url}/agents/retail/inventory/`)
    const saying = (text) => message('check-stock', { text })
    const made = () => world.received('retail/inventory').taskId

    await client.send(saying('confidential'))
    expect(await last()).toMatchObject({ result: 'task', task: made(), state: 'completed' })
    await collect(client.stream(saying('confidential')))
    expect(await last()).toMatchObject({ result: 'task', task: made(), state: 'completed' })
    await client.send(saying('need input'))
    expect(await last()).toMatchObject({ result: 'task', task: made(), state: 'input_required' })
    await client.send(saying('chat'))
    expect(await last()).toMatchObject({ result: 'message' })

    const { events, id } = await hold(client)
    world.agents['retail/inventory'].release(id)
    await collect(events)
    expect(await last()).toMatchObject({ result: 'task', task: id, state: 'completed' })
    expect(world.audit.text()).not.toContain('confidential')
  })

  const raw = () => world.agents['retail/raw']
  const send = (options) => world.caller('retail/kiosk').send('retail/raw', message('run'), options)
  const streamBody = () =>
    JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SendStreamingMessage', params: { message: message('run') } })

  test.each([
    [{ result: 'protocol_error', code: -32005 }, ({ error }) => error({ code: -32005, message: 'confidential' })],
    [{ result: 'failed', reason: 'upstream_failed' }, ({ response }) => response.destroy()],
    [
      { result: 'task', state: 'unknown' },
      ({ result }) => result({ task: task({ status: { state: 'confidential' } }) }),
    ],
    [{ result: 'task', state: 'failed' }, ({ result }) => result({ task: task({ status: { state: 4 } }) })],
  ])('ends as %o', async (expected, script) => {
    raw().answerNext(script)
    await send()
    expect(await last()).toMatchObject(expected)
    expect(world.audit.text()).not.toContain('confidential')
  })

  test('whose stream the agent closes early is still working', async () => {
    const made = task()
    raw().answerNext(({ event, response }) => {
      event({ task: made })
      response.end()
    })
    await send({ body: streamBody() })
    expect(await last()).toMatchObject({ result: 'still_working', task: made.id, state: 'working' })
  })

  test.each([
    ['WORKING', { result: 'caller_left', state: 'working' }],
    ['COMPLETED', { result: 'task', state: 'completed' }],
  ])('whose caller leaves its stream at %s ends as %o', async (state, expected) => {
    const made = task({ status: { state: `TASK_STATE_${state}` } })
    raw().answerNext(({ event }) => event({ task: made }))
    const response = await world.caller('retail/kiosk').open('/agents/retail/raw/', { body: streamBody() })
    for await (const chunk of response) if (String(chunk).includes(made.id)) break
    expect(await last()).toMatchObject({ ...expected, task: made.id })
  })

  test('that is answered after its caller has left gets a late outcome too', async () => {
    const leaving = new AbortController()
    const arrived = new Promise((resolve) => raw().answerNext(resolve))
    const sent = send({ signal: leaving.signal }).catch(() => {})
    const { result } = await arrived
    leaving.abort()
    await sent
    const left = await last()
    expect(left.result).toBe('caller_left')

    const made = task({ status: { state: 'TASK_STATE_COMPLETED' } })
    result({ task: made })
    await expect
      .poll(() => world.audit.outcomes(left.decisionId))
      .toMatchObject([left, { late: true, result: 'task', task: made.id, state: 'completed' }])
  })

  test('that is refused has no outcome, and nor has a read', async () => {
    const caller = world.caller('acme/buyer')
    const { json } = await caller.send('retail/inventory', message('check-stock'))
    const refused = await caller.send('retail/inventory', message('reserve'))
    const read = await caller.rpc('retail/inventory', 'GetTask', { id: json.result.task.id })
    await world.audit.outcome((await send()).decision)
    expect([refused.status, read.json.result.id]).toEqual([403, json.result.task.id])
    expect([refused, read].flatMap(({ decision }) => world.audit.outcomes(decision))).toEqual([])
  })
})

describe.each(ERAS.map((setup) => [setup.name, setup]))('a tool call, with %s', (_, setup) => {
  const world = useMcpWorld(setup)

  test('has its result or its error recorded', async () => {
    const mcp = await world.mcp('retail/storefront')
    await mcp.call('read-stock', { item: 'confidential' })
    expect(await lastOutcome(world)).toMatchObject({ result: 'tool_result', target: STOCK })
    await mcp.call('read-stock', { item: 7 }).catch(() => {})
    expect(await lastOutcome(world)).toMatchObject({ result: 'tool_error' })
    expect(world.audit.text()).not.toContain('confidential')
  })

  test('that is refused under 200 is recorded with the status of its reason', async () => {
    const mcp = await world.mcp('retail/storefront')
    await expect(mcp.call('drop-tables')).rejects.toThrow()
    expect(await world.audit.find(({ decision }) => decision === 'deny')).toMatchObject({ status: 403 })
  })
})
