import { decodeJwt } from 'jose'
import { describe, expect, onTestFinished, test } from 'vitest'
import { auditLog } from '../support/audit-log.js'
import { grpc } from '../support/bindings/index.js'
import { callTool, LEDGER, ORDERS, ordersFor, PAYMENTS, send, useHandlesWorld } from '../support/handles.js'
import { message } from '../support/messages.js'
import { useOutboundWorld } from '../support/outbound.js'
import { startReplica } from '../support/replicas.js'

const HOUR = 3_600_000
const ONLY_A_HANDLE = /^hopward=[\w-]{22}$/
const SPELLINGS = [
  'hopward=x',
  ' hopward\t= x;p=1',
  '%68opwar%64=x',
  '+hopward%20=x',
  '%C2%A0hopward%1F=x',
  'HopWard=x',
]
const traceparent = (digit) => `00-${digit.repeat(32)}-${'1'.repeat(16)}-01`

describe('an agent with an outbound entry', () => {
  const world = useHandlesWorld({
    entries: [PAYMENTS, ORDERS],
    policy({ agents, allow }) {
      // So a call with a bad handle would pass, if the listener sent it on with no ticket.
      Object.assign(agents[ORDERS], { startsChains: true, unsafeRestart: true })
      allow['acme-orders'] = { from: ['acme/buyer'], to: [ORDERS], crossTenant: true }
    },
    config(config) {
      config.limits = { maxHandles: 20 }
      for (const name of [PAYMENTS, LEDGER]) config.upstreams[name].forwardHeaders = ['baggage']
    },
  })

  /** A task at payments, in a new chain. */
  async function charge(origin = 'retail/kiosk', options) {
    const orders = await ordersFor(world, origin)
    const sent = await send(world, orders.caller(), PAYMENTS, options)
    return { ...sent, orders, baggage: sent.headers.baggage }
  }
  const payments = (baggage) => world.through(PAYMENTS, { baggage })
  const record = (baggage, headers) => send(world, payments(baggage), LEDGER, { headers })
  const lastBaggage = () => world.agents[PAYMENTS].requests.at(-1).headers.baggage
  const lastTool = () => world.books.requests.at(-1)
  const originOfTool = () => decodeJwt(lastTool().headers['hopward-identity']).chain[0]

  /** Gives the audit record's detail. */
  async function refused(reason, call, log = 'audit.jsonl') {
    const reached = () => world.requestCount() + world.books.requests.length
    const before = reached()
    const reply = await call()
    expect([reply.reason, reached()]).toEqual([reason, before])
    return (await auditLog(world.path(log)).find(reply.decision)).detail
  }

  test('gets a short handle that carries its chain onward, and an agent without an entry gets none', async () => {
    const { baggage, chainId } = await charge()
    expect(baggage).toMatch(ONLY_A_HANDLE)
    const recorded = await record(baggage)
    expect(recorded.chainId).toBe(chainId)
    expect(recorded.headers.baggage).toBeUndefined()
  })

  test("a handle means nothing on another agent's listener, as a ticket, or at the gateway", async () => {
    const { baggage } = await charge()
    const asOrders = (value) => () => send(world, world.through(ORDERS, { baggage: value }), PAYMENTS)
    for (const value of [baggage, 'hopward=', 'hopward', `hopward=${'x'.repeat(3000)}`]) {
      expect(await refused('chain_invalid', asOrders(value))).toMatch(/handle is unknown.*its own outbound entry/)
    }
    await refused('chain_invalid', () => record(undefined, { 'hopward-chain': baggage.split('=')[1] }))
    await refused('chain_required', () => send(world, world.caller(PAYMENTS, { headers: { baggage } }), LEDGER))
  })

  test("a caller cannot hide a forged ticket from the audit log behind the listener's advice", async () => {
    const detail = (headers) =>
      refused('chain_invalid', () => send(world, world.caller(PAYMENTS, { ticket: 'forged', headers }), LEDGER))
    const cause = await detail()
    for (const search of ['unknown', 'ambiguous', 'stale', 'found']) {
      expect(await detail({ 'hopward-handle': search })).toContain(cause)
    }
  })

  test('a lost context is refused although only one task is live, and the record says what to change', async () => {
    await charge()
    expect(await refused('chain_required', () => record('other=1'))).toMatch(
      /work queue.*opened at start-up.*for each request/,
    )
  })

  test('a stale context is refused, and the record says what to change', async () => {
    const { baggage } = await charge('retail/kiosk', { answer: 'COMPLETED' })
    expect(await refused('chain_ended', () => callTool(payments(baggage)))).toMatch(/stale.*for each request/)
  })

  test("a live handle in a header of another trace than the call's _meta is refused", async () => {
    const { baggage } = await charge()
    const call = (digit) =>
      callTool(payments(baggage), { traceparent: traceparent(digit) }, { traceparent: traceparent('a') })
    expect(await refused('chain_invalid', () => call('b'))).toMatch(/stale.*session kept/)
    expect((await call('a')).reason).toBeUndefined()
  })

  test('Hopward-Chain comes before _meta, and _meta before the header', async () => {
    const [kiosk, storefront] = [await charge(), await charge('retail/storefront')]
    const origins = []
    for (const [meta, headers] of [
      [{ baggage: 'other=1' }],
      [{ baggage: storefront.baggage }],
      [{ baggage: storefront.baggage }, { 'hopward-chain': kiosk.headers['hopward-chain'] }],
    ]) {
      expect((await callTool(payments(kiosk.baggage), meta, headers)).reason).toBeUndefined()
      origins.push(originOfTool())
    }
    expect(origins).toEqual(['retail/kiosk', 'retail/storefront', 'retail/kiosk'])
    await refused('chain_invalid', () => callTool(payments(kiosk.baggage), { baggage: 'hopward=unknown' }))
  })

  test('two different handles are refused', async () => {
    const [{ baggage: one }, { baggage: other }] = [await charge(), await charge()]
    expect(await refused('chain_invalid', () => record([one, other]))).toMatch(/several different handles/)
    await refused('chain_invalid', () => callTool(payments(one), { baggage: `${one},${other}` }))
    expect((await record([one, one])).reason).toBeUndefined()
  })

  test("a caller's own hopward member reaches no agent or server, in any spelling", async () => {
    const { orders, headers } = await charge()
    const baggage = ['a=1', ...SPELLINGS, 'hopwards=hopward;hopward=2'].join(',')
    const others = 'a=1,hopwards=hopward;hopward=2'
    const [handle, ...rest] = (await send(world, orders.caller({ baggage }), PAYMENTS)).headers.baggage.split(',')
    expect([handle, rest.join(',')]).toEqual([expect.stringMatching(ONLY_A_HANDLE), others])

    const caller = world.caller(PAYMENTS, { ticket: headers['hopward-chain'], headers: { baggage } })
    expect((await send(world, caller, LEDGER)).headers.baggage).toBe(others)
    await callTool(caller, { baggage, progressToken: 1 })
    expect(lastTool().headers.baggage).toBe(others)
    expect(JSON.parse(lastTool().text).params._meta).toEqual({ baggage: others, progressToken: 1 })
    for (const meta of [{ baggage: ['hopward=x'] }, { Baggage: 'hopward=x' }, { baggage: ','.repeat(65_537) }]) {
      await refused('bad_request', () => callTool(caller, meta))
    }
  })

  test('a handle goes no further than the listener, and other members do', async () => {
    const { baggage } = await charge()
    await callTool(payments(`a=1,${baggage}`), { baggage: `${baggage},b=2`, other: { kept: [1] } })
    expect(lastTool().headers.baggage).toBe('a=1')
    expect(JSON.parse(lastTool().text).params._meta).toEqual({ baggage: 'b=2', other: { kept: [1] } })
  })

  test('taking the handle out of _meta changes nothing else in the message', async () => {
    const { baggage } = await charge()
    const args = '{"big":12345678901234567890,"exact":1.10,"__proto__":{"a":"\\ud83d"}}'
    const params = `{"name":"read","arguments":${args},"_meta":{"n":12345678901234567890,"baggage":"${baggage}"}}`
    await payments().request('/mcp/finance/books', {
      body: `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`,
      headers: { accept: 'application/json, text/event-stream', 'mcp-protocol-version': '2025-11-25' },
    })
    expect(lastTool().text).toContain(`"arguments":${args}`)
    expect(lastTool().text).toContain('"_meta":{"n":12345678901234567890}')
  })

  test("a caller's baggage cannot crowd the handle out", async () => {
    const orders = await ordersFor(world, 'retail/kiosk')
    const many = Array.from({ length: 300 }, (_, at) => `k${at}=1`)
    for (const members of [many, ['broken', `a=${'x'.repeat(4090)}`, `b=${'x'.repeat(4090)}`, 'k0=1']]) {
      const { headers } = await send(world, orders.caller({ baggage: members.join(',') }), PAYMENTS)
      const passed = headers.baggage.split(',')
      expect(headers.baggage.length).toBeLessThanOrEqual(8192)
      expect(passed[0]).toMatch(ONLY_A_HANDLE)
      expect(passed.slice(1)).toEqual(members === many ? many.slice(0, 179) : [members[1], 'k0=1'])
    }
  })

  test('a follow-up revives the first handle, even days later, and polling leaves its ticket in place', async () => {
    const first = await charge('retail/kiosk', { answer: 'INPUT_REQUIRED' })
    await first.orders.caller().rpc(PAYMENTS, 'GetTask', { id: first.task })
    expect((await record(first.baggage)).chainId).toBe(first.chainId)

    await world.advanceClock(2 * HOUR)
    expect(await refused('chain_invalid', () => record(first.baggage))).toMatch(/has expired.*stale/)
    await world.advanceClock(25 * HOUR)
    expect(await refused('chain_invalid', () => record(first.baggage))).toMatch(/handle is unknown/)
    const later = await charge('retail/kiosk', { taskId: first.task })
    expect((await record(first.baggage)).chainId).toBe(later.orders.chainId)
  })

  test('while serving a list it can read what it started, and start nothing', async () => {
    const { orders, baggage } = await charge('retail/storefront')
    const child = await record(baggage)
    await orders.caller().rpc(PAYMENTS, 'ListTasks', {})
    const listing = world.agents[PAYMENTS].requests.findLast(({ text }) => text.includes('ListTasks')).headers.baggage
    expect((await payments(listing).rpc(LEDGER, 'GetTask', { id: child.task })).json.result.id).toBe(child.task)
    await refused('chain_invalid', () => record(listing))
  })

  test('a follow-up that the agent turns down leaves the work under way its ticket', async () => {
    const first = await charge()
    for (let turn = 0; turn < 5; turn++) await charge('retail/kiosk', { taskId: first.task, answer: 'error' })
    expect((await record(first.baggage)).chainId).toBe(first.chainId)
  })

  test('a send that named no task shares the handles of the task that it joins, and all can be wound up', async () => {
    const first = await charge()
    const child = await record(first.baggage)
    const joined = await charge('retail/kiosk', { answer: `join ${first.task}` })
    expect((await record(first.baggage)).chainId).toBe(joined.chainId)
    expect((await payments(first.baggage).rpc(LEDGER, 'GetTask', { id: child.task })).reason).toBeUndefined()

    await joined.orders.caller().rpc(PAYMENTS, 'CancelTask', { id: first.task })
    expect((await payments(lastBaggage()).rpc(LEDGER, 'CancelTask', { id: child.task })).json.result.id).toBe(
      child.task,
    )
    await refused('chain_ended', () => record(joined.baggage))
  })

  test('while serving a cancel it can cancel what it started and start nothing, even once the handle had lapsed', async () => {
    for (const [wait, reason] of [
      [0, 'chain_ended'],
      [27 * HOUR, 'chain_invalid'],
    ]) {
      const { task: id, baggage } = await charge()
      const child = await record(baggage)
      await world.advanceClock(wait)
      await (await ordersFor(world, 'retail/kiosk')).caller().rpc(PAYMENTS, 'CancelTask', { id })
      const { json } = await payments(lastBaggage()).rpc(LEDGER, 'CancelTask', { id: child.task })
      expect(json.result.status.state).toBe('TASK_STATE_CANCELED')
      await refused(reason, () => record(lastBaggage()))
    }
  })

  test('a peer that judges the call gives the same advice', async () => {
    const peer = await startReplica(world, (config) =>
      Object.assign(config, { outbound: {}, keys: 'data/keys.json', audit: { file: 'peer.jsonl' } }),
    )
    const { baggage } = await charge()
    await world.changeConfig((config) => {
      delete config.upstreams[LEDGER]
      config.peers = { [LEDGER]: { url: peer.url, tls: { ca: 'certs/corp.test.pem' } } }
    })
    onTestFinished(() => world.changeConfig())
    expect((await record(baggage)).chainId).toBeDefined()
    expect(await refused('chain_required', () => record('a=1'), 'peer.jsonl')).toMatch(/work queue/)
    expect(await refused('chain_invalid', () => record('hopward=x'), 'peer.jsonl')).toMatch(/handle is unknown/)
  })

  test("a tenant past maxHandles loses its own oldest handles, and no other tenant's", async () => {
    const order = async (origin) => (await send(world, world.caller(origin), ORDERS)).headers.baggage
    const use = (baggage) => send(world, world.through(ORDERS, { baggage }), PAYMENTS)
    const [retail, oldest] = [await order('retail/storefront'), await order('acme/buyer')]
    for (let at = 0; at < 21; at++) await order('acme/buyer')
    expect(await refused('chain_invalid', () => use(oldest))).toMatch(/maxHandles/)
    expect((await use(retail)).reason).toBeUndefined()
  })
})

describe('over gRPC', () => {
  const world = useOutboundWorld({
    binding: grpc,
    entries: [ORDERS],
    config: (config) => Object.assign(config.upstreams[ORDERS], { forwardHeaders: ['baggage'] }),
  })

  test("the handle is in the metadata, in place of the caller's", async () => {
    const client = await world.client('retail/kiosk', ORDERS, { headers: { baggage: '%68opward=mine,a=1' } })
    await client.send(message('place-order', { data: { amount: 1 } }))
    const { baggage } = world.received(ORDERS).headers
    expect(baggage).toMatch(/^hopward=[\w-]{22},a=1$/)
    const onward = await world.through(ORDERS, { baggage }).send('retail/inventory', message('reserve'))
    expect(onward.reason).toBe('chain_ended')
  })
})
