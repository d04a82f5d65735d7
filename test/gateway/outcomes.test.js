import { afterAll, describe, expect, test } from 'vitest'
import { RecentDecisions } from '../../dist/console/recent-decisions.js'
import { auditLog } from '../support/audit-log.js'
import { bindings } from '../support/bindings/index.js'
import { hopward } from '../support/cli.js'
import { metaFor, rawMcp, STATELESS_ERA } from '../support/mcp-raw.js'
import { ERAS, STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { collect, hold, message } from '../support/messages.js'
import { task } from '../support/raw-agent.js'
import { encodeSend, frame, rawGrpc } from '../support/raw-grpc.js'
import { startRawGrpcAgent } from '../support/raw-grpc-agent.js'
import { shareKeys, startReplica } from '../support/replicas.js'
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

const supportedInterfaces = ['JSONRPC', 'HTTP+JSON', 'GRPC'].map((protocolBinding) => ({
  url: 'https://raw.test/',
  protocolBinding,
  protocolVersion: '1.0',
}))
const grpcAgent = await startRawGrpcAgent()
afterAll(() => grpcAgent.stop())

describe('a send', () => {
  const world = useWorld({
    agents: { 'retail/inventory': everyBinding, 'retail/raw': { card: { supportedInterfaces } } },
    config({ upstreams }, { agents }) {
      Object.assign(upstreams['retail/raw'], { restUrl: `${agents['retail/raw'].origin}/rest`, grpcUrl: grpcAgent.url })
    },
  })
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
    expect(world.audit.text()).not.toContain('callerLeft')
    expect(world.audit.text()).not.toContain('confidential')
  })

  test.each([
    [400, 'message:send', 400],
    [404, 'message:send', 404],
    [500, 'message:stream', 500],
    [200, 'message:stream', 429],
  ])('over REST that gets HTTP %i for %s has the code %i', async (status, method, code) => {
    const error = JSON.stringify({ error: { code, status: 'INTERNAL', message: 'confidential' } })
    const [type, body] =
      status === 200 ? ['text/event-stream', `event: error\ndata: ${error}\n\n`] : ['application/json', error]
    raw().answerNext(({ response }) => response.writeHead(status, { 'content-type': type }).end(body))
    await world
      .caller('retail/kiosk')
      .request(`/agents/retail/raw/${method}`, { body: JSON.stringify({ message: message('run') }) })
    expect(await last()).toMatchObject({ result: 'protocol_error', code })
    expect(world.audit.text()).not.toContain('confidential')
  })

  test.each([
    ['SendMessage', 3, { result: 'protocol_error', code: 3 }],
    ['SendStreamingMessage', 9, { result: 'protocol_error', code: 9 }],
    ...[4, 14, 16].map((status) => ['SendMessage', status, { result: 'failed', reason: 'upstream_failed' }]),
  ])('over gRPC, whose %s gets the status %i, ends as %o', async (method, status, expected) => {
    grpcAgent.answer = (call) => call.begin().end({ 'grpc-status': status, 'grpc-message': 'confidential' })
    const request = encodeSend({ tenant: 'retail/raw', message: message('run') })
    await rawGrpc(world.url, world.caller('retail/kiosk'), method, frame(request))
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

  const completed = task({ status: { state: 'TASK_STATE_COMPLETED' } })
  test.each([
    ['a task', ({ result }) => result({ task: completed }), { result: 'task', task: completed.id, state: 'completed' }],
    ['an error', ({ error }) => error({ code: -32005, message: 'no' }), { result: 'protocol_error', code: -32005 }],
  ])(
    'that gets %s after its caller has left has a late outcome, and is not held against the agent',
    async (_, answer, late) => {
      const counted = async (reason) =>
        (await world.gateway.metric('hopward_decisions_total', {
          target: 'retail/raw',
          operation: 'SendMessage',
          reason,
        })) || 0
      const counts = () => Promise.all(['upstream_failed', 'caller_left'].map(counted))
      const [failed, gone] = await counts()
      const leaving = new AbortController()
      const arrived = new Promise((resolve) => raw().answerNext(resolve))
      const sent = send({ signal: leaving.signal }).catch(() => {})
      const exchange = await arrived
      leaving.abort()
      await sent
      const left = await last()
      expect(left.result).toBe('caller_left')
      const record = await world.audit.find(({ after }) => after === left.decisionId)
      expect(record).toMatchObject({ reason: 'upstream_failed', callerLeft: true })
      expect(await counts()).toEqual([failed, gone + 1])
      const recent = new RecentDecisions()
      recent.add(record)
      expect(recent.lastFailure('retail/raw')).toBeUndefined()

      answer(exchange)
      await expect.poll(() => world.audit.outcomes(left.decisionId)).toMatchObject([left, { late: true, ...late }])
    },
  )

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
  const world = useMcpWorld(setup, shareKeys)
  const isStateless = setup === STATELESS

  test('has its result or its error recorded', async () => {
    const mcp = await world.mcp('retail/storefront')
    await mcp.call('read-stock', { item: 'confidential' })
    expect(await lastOutcome(world)).toMatchObject({ result: 'tool_result', target: STOCK })
    await mcp.call('read-stock', { item: 7 }).catch(() => {})
    expect(await lastOutcome(world)).toMatchObject({ result: 'tool_error' })
    expect(world.audit.text()).not.toContain('confidential')
  })

  const read = { name: 'read-stock', arguments: { item: 'confidential' } }

  test.each([
    ['working', 'working'],
    ['input_required', 'input_required'],
    ['cancelled', 'canceled'],
  ])('that makes a task which is %s has its id and state recorded', async (status, state) => {
    const raw = await world.ready('retail/storefront')
    const made = { taskId: `task-${status}`, status, statusMessage: 'confidential' }
    const capabilities = { extensions: { 'io.modelcontextprotocol/tasks': {} } }
    const _meta = { ...metaFor(STATELESS_ERA), 'io.modelcontextprotocol/clientCapabilities': capabilities }
    world.stock.replyNext({ result: isStateless ? { resultType: 'task', ...made } : { task: made } })
    await raw.post('tools/call', { ...read, ...(isStateless ? { _meta } : { task: {} }) })
    expect(await lastOutcome(world)).toMatchObject({ result: 'task', task: made.taskId, state })
    expect(world.audit.text()).not.toContain('confidential')
  })

  test.each([
    [{ result: 'input_required' }, { result: { resultType: 'input_required', requestState: 'confidential' } }],
    [{ result: 'protocol_error', code: -32602 }, { error: { code: -32602, message: 'confidential' } }],
  ])('ends as %o', async (expected, reply) => {
    const raw = await world.ready('retail/storefront')
    world.stock.replyNext(reply)
    await raw.post('tools/call', read)
    expect(await lastOutcome(world)).toMatchObject(expected)
    expect(world.audit.text()).not.toContain('confidential')
  })

  test('at a second gateway is shown by audit chain under the send that led to it', async () => {
    const second = await startReplica(world, (config) => Object.assign(config.audit, { file: 'second.jsonl' }))
    const ticket = await world.ticketFor('retail/storefront', 'check-stock')
    const first = world.audit.records().findLast(({ target }) => target === 'retail/inventory')
    const raw = rawMcp(second.caller('retail/inventory', { ticket }), `/mcp/${STOCK}`, setup.revision)
    if (!isStateless) await raw.initialize()
    const refused = await raw.post('tools/call', { name: 'write-off', arguments: {} })
    const allowed = await raw.post('tools/call', read)
    const logs = ['second.jsonl', 'audit.jsonl'].map((file) => world.path(file))
    await auditLog(logs[0]).outcome(allowed.decision)

    const view = async (...files) =>
      JSON.parse((await hopward(['audit', 'chain', first.chainId, ...files, '--json'])).stdout)
    const whole = await view(...logs)
    expect(whole).toMatchObject({ origin: 'retail/storefront', partial: false, calls: [{ id: first.id }] })
    expect(whole.calls[0].calls.filter(({ operation }) => operation === 'tools/call')).toMatchObject([
      { id: refused.decision, reason: 'not_delegable' },
      { id: allowed.decision, target: STOCK, skill: 'read-stock', outcomes: [{ result: 'tool_result' }] },
    ])
    expect(await view(logs[0])).toMatchObject({ partial: true })
  })

  test('that is refused under 200 is recorded with the status of its reason', async () => {
    const mcp = await world.mcp('retail/storefront')
    await expect(mcp.call('drop-tables')).rejects.toThrow()
    expect(await world.audit.find(({ decision }) => decision === 'deny')).toMatchObject({ status: 403 })
  })
})
