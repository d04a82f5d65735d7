import { createLocalJWKSet, decodeJwt, jwtVerify } from 'jose'
import { describe, expect, test } from 'vitest'
import { follow } from '../support/bindings/follow.js'
import { bindings } from '../support/bindings/index.js'
import { walk } from '../support/chains.js'
import { collect, message, order, stateOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const toOrders = ['retail/storefront', 'retail/orders/place-order']
const toLedger = [...toOrders, 'finance/payments/charge', 'finance/ledger/record']

describe.each(bindings)('delegation over $name', (binding) => {
  const world = useWorld({
    binding,
    policy({ agents, limits }) {
      limits.maxCallsPerChain = 5
      agents['retail/inventory'].skills.reserve.mayCall = ['retail/orders/track-order']
      agents['retail/orders'].skills['rush-order'] = { chainLifetime: '3s', mayCall: ['retail/inventory/reserve'] }
      Object.assign(agents['retail/helpdesk'], { maxVisits: 2, scopes: ['help:ask', 'help:refund'] })
      agents['retail/helpdesk'].skills.refund.mayCall = ['retail/helpdesk']
    },
  })
  const orders = (target, ticket, headers) => world.client('retail/orders', target, { ticket, headers })
  const reserve = (ticket) => orders('retail/inventory', ticket).send(message('reserve'))

  test('a client discovers an agent and streams a task that delegates twice', async () => {
    const passOn = (from, target, skill) => async (call) => {
      const client = world.client(from, target, { ticket: call.ticket, discover: true })
      const task = await client.send(message(skill, { text: 'pass it on' }))
      return `${from} > ${task.artifacts[0].parts[0].text}`
    }
    world.agents['retail/orders'].behaviours['pass it on'] = passOn('retail/orders', 'finance/payments', 'charge')
    world.agents['finance/payments'].behaviours['pass it on'] = passOn('finance/payments', 'finance/ledger', 'record')

    const client = world.client('retail/storefront', 'retail/orders', { discover: true })
    const events = await collect(client.stream(order(10, { text: 'pass it on' })))

    expect(events.map(stateOf)).toEqual(['WORKING', undefined, 'COMPLETED'])
    expect(events[1].artifactUpdate.artifact.parts[0].text).toBe('retail/orders > finance/payments > echo: pass it on')
  })

  test('an agent is told who called, for whom and for which skill, under the gateway’s signature', async () => {
    const { headers } = await walk(world, toLedger)
    const jwks = (await world.caller().request('/.well-known/jwks.json')).json
    const { payload } = await jwtVerify(headers['hopward-identity'], createLocalJWKSet(jwks), {
      issuer: world.url,
      audience: 'finance/ledger',
    })
    expect(payload).toMatchObject({
      sub: 'finance/payments',
      tenant: 'retail',
      chain: ['retail/storefront', 'retail/orders', 'finance/payments'],
      skills: ['record'],
    })
    expect(payload.exp - Date.now() / 1000).toBeLessThanOrEqual(600)
    for (const key of jwks.keys) expect(Object.keys(key)).not.toEqual(expect.arrayContaining(['d']))
    expect(jwks.keys.map((key) => key.kty)).not.toContain('oct')
  })

  test('a signed identity is reused for the same call, and never for another caller or skill', async () => {
    const identity = async (...path) => (await walk(world, path)).headers['hopward-identity']
    const first = await identity('retail/storefront', 'retail/inventory/check-stock')
    expect(await identity('retail/storefront', 'retail/inventory/check-stock')).toBe(first)
    expect(decodeJwt(await identity('retail/storefront', 'retail/inventory/reserve')).skills).toEqual(['reserve'])
    expect(decodeJwt(await identity('acme/buyer', 'retail/inventory/check-stock'))).toMatchObject({
      sub: 'acme/buyer',
      tenant: 'acme',
    })
  })

  test('a delegated call carries the chain, the trace and the parent task', async () => {
    const traceId = '4bf92f3577b34da6a3ce929d0e0e4736'
    const first = await walk(world, toOrders, { headers: { traceparent: `00-${traceId}-00f067aa0ba902b7-01` } })
    const headers = { traceparent: first.headers.traceparent, 'hopward-parent-task': first.taskId }
    await orders('retail/inventory', first.ticket, headers).send(message('reserve'))

    const second = world.received('retail/inventory')
    expect(first.message.metadata.hopward).toEqual({
      chainId: expect.any(String),
      decisionId: expect.any(String),
      traceId,
    })
    const { id: decisionId } = await world.audit.find(({ parentTask }) => parentTask === first.taskId)
    expect(second.message.metadata.hopward).toEqual({
      ...first.message.metadata.hopward,
      decisionId,
      parentTaskId: first.taskId,
    })
    expect(second.headers.traceparent).toMatch(new RegExp(`^00-${traceId}-[0-9a-f]{16}-01$`))
  })

  test('the fourth hop is too deep', async () => {
    const { ticket } = await walk(world, toLedger)
    const ledger = world.client('finance/ledger', 'finance/archive', { ticket })
    await world.expectRefusal('chain_too_deep', () => ledger.send(message('store')))
  })

  test("each nested `act` in the first caller's token is a hop already made", async () => {
    const actors = (count) => (count === 0 ? undefined : { sub: `actor-${count}`, act: actors(count - 1) })
    const start = (count) =>
      walk(world, ['retail/batch', 'retail/orders/place-order'], { claims: { act: actors(count) } })

    expect(stateOf(await reserve((await start(1)).ticket))).toBe('COMPLETED')
    const { ticket } = await start(2)
    await world.expectRefusal('chain_too_deep', () => reserve(ticket))
    await world.expectRefusal('chain_too_deep', () => start(3))
  })

  test('dropping the ticket does not start a new chain', async () => {
    await walk(world, toOrders)
    await world.expectRefusal('chain_required', () => reserve(undefined))
  })

  test.each([
    ['made up', () => 'not-a-ticket'],
    ['cut short', (ticket) => ticket.slice(0, -8)],
    ['altered', (ticket) => `${ticket.slice(0, 60)}${ticket[60] === 'A' ? 'B' : 'A'}${ticket.slice(61)}`],
  ])('a ticket that is %s is refused', async (_, spoil) => {
    const { ticket } = await walk(world, toOrders)
    await world.expectRefusal('chain_invalid', () => reserve(spoil(ticket)))
  })

  test("another agent's ticket is refused, even from a caller that needs none", async () => {
    const { ticket } = await walk(world, toOrders)
    const storefront = world.client('retail/storefront', 'retail/inventory', { ticket })
    await world.expectRefusal('chain_invalid', () => storefront.send(message('reserve')))
  })

  test('a ticket does not stand in for credentials', async () => {
    const { ticket } = await walk(world, toOrders)
    const nobody = world.client(undefined, 'retail/inventory', { ticket })
    await world.expectRefusal('unauthenticated', () => nobody.send(message('reserve')))
  })

  test('a ticket shows nothing of its chain', async () => {
    const { ticket } = await walk(world, toOrders)
    const decoded = ticket.split('.').map((part) => Buffer.from(part, 'base64url').toString('latin1'))
    expect([ticket, ...decoded].join()).not.toMatch(/storefront|place-order/)
  })

  test('an agent may call only what the skill being served may call', async () => {
    const placing = await walk(world, toOrders)
    const checkStock = () => orders('retail/inventory', placing.ticket).send(message('check-stock'))
    await world.expectRefusal('not_delegable', checkStock)

    const tracking = await walk(world, ['retail/storefront', 'retail/orders/track-order'])
    await world.expectRefusal('not_delegable', () => reserve(tracking.ticket))
  })

  test('a send that names no skill may delegate what any skill may', async () => {
    const { ticket } = await walk(world, ['retail/storefront', 'retail/orders'])
    expect(stateOf(await orders('finance/payments', ticket).send(message('charge')))).toBe('COMPLETED')
  })

  test('a delegated call still needs an allow rule', async () => {
    const { ticket } = await walk(world, toOrders)
    await world.expectRefusal('not_allowed', () => orders('finance/payments', ticket).send(message('report')))
  })

  test('a chain cannot come back to an agent', async () => {
    const { ticket } = await walk(world, [...toOrders, 'retail/inventory/reserve'])
    const inventory = world.client('retail/inventory', 'retail/orders', { ticket })
    await world.expectRefusal('chain_loop', () => inventory.send(message('track-order')))
  })

  test('an agent with its own `maxVisits` appears that often and no more', async () => {
    const { ticket } = await walk(world, ['retail/storefront', 'retail/helpdesk/ask', 'retail/helpdesk/ask'])
    const helpdesk = world.client('retail/helpdesk', 'retail/helpdesk', { ticket })
    await world.expectRefusal('chain_loop', () => helpdesk.send(message('ask')))
  })

  test('the call budget is exact under parallel calls, and belongs to one chain', async () => {
    const { ticket } = await walk(world, toOrders)
    const client = orders('retail/inventory', ticket)
    const before = world.requestCount()
    const attempt = () => client.send(message('reserve')).then(stateOf, (error) => error.reason)
    const outcomes = await Promise.all(Array.from({ length: 25 }, attempt))

    expect(outcomes.sort()).toEqual([...Array(5).fill('COMPLETED'), ...Array(20).fill('chain_budget')])
    expect(world.requestCount() - before).toBe(5)
    expect(stateOf(await reserve((await walk(world, toOrders)).ticket))).toBe('COMPLETED')
  })

  test('every level of a chain spends from the same budget, and reads spend nothing', async () => {
    const { ticket } = await walk(world, toOrders)
    const payments = orders('finance/payments', ticket)
    const { id } = await payments.send(message('charge', { text: 'need input' }))
    const deeper = world.client('finance/payments', 'finance/ledger', {
      ticket: world.received('finance/payments').ticket,
    })
    for (let call = 0; call < 4; call++) {
      await payments.getTask(id)
      await deeper.send(message('record'))
    }
    await world.expectRefusal('chain_budget', () => reserve(ticket))
    expect((await payments.getTask(id)).id).toBe(id)
  })

  test('an expired ticket sends nothing new, yet long tasks go on', async () => {
    const storefront = world.client('retail/storefront', 'retail/orders')
    const parent = await storefront.send(message('rush-order', { text: 'need input' }))
    const { ticket, message: first } = world.received('retail/orders')
    const inventory = orders('retail/inventory', ticket)
    const { id } = await inventory.send(message('reserve', { text: 'hold' }), { returnImmediately: true })
    await world.advanceClock(3100)

    await world.expectRefusal('chain_invalid', () => inventory.send(message('reserve')))
    expect(stateOf(await inventory.getTask(id))).toBe('WORKING')
    const { rest } = await follow(inventory.subscribe(id), binding, world.agents['retail/inventory'])
    expect(stateOf(await inventory.cancelTask(id))).toBe('CANCELED')
    expect((await rest).map(stateOf)).toEqual(binding.features.includes('cancelEvent') ? ['CANCELED'] : [])

    await storefront.send(message(undefined, { taskId: parent.id, text: 'need input' }))
    const renewed = world.received('retail/orders')
    expect(renewed.message.metadata.hopward.chainId).toBe(first.metadata.hopward.chainId)
    expect(stateOf(await reserve(renewed.ticket))).toBe('COMPLETED')
  })
})
