import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { chainSumContract } from '../support/chain-sum-contract.js'
import { hopward } from '../support/cli.js'
import { exact, OFFICE, ORDERS, PAYMENTS, shopPolicy, startShop } from '../support/totals-world.js'

const portal = { agent: 'retail/portal', subject: 'u-1' }
const oneOrder = { to: PAYMENTS, sum: 'amount', max: 'first.amount', startedAt: `${ORDERS}/place` }
const leak = { from: '*', to: `${OFFICE}/mail`, after: ['untrusted', 'confidential'] }

async function outcomes(shop, order, ...amounts) {
  const all = []
  for (const amount of amounts) all.push((await shop.charge(order, amount)).outcome)
  return all.join(' ')
}

chainSumContract()

test('amounts are exact past the digits of a double', async () => {
  const shop = await startShop(shopPolicy({ totals: { oneOrder } }))
  const order = await shop.order(portal, exact('9007199254740993.000000000000000002'))
  const [whole, crumb] = [exact('9007199254740993'), exact('1e-18')]
  expect(await outcomes(shop, order, whole, crumb, crumb, crumb)).toBe('allow allow allow over_total')
  expect(await outcomes(shop, order, 0, exact('-0'), exact('-1e-30'), exact('1e-999999999'))).toBe(
    'allow allow bad_input bad_input',
  )
})

test("a first caller's follow-up neither raises the first amount nor resets a total, even from an export", async () => {
  const shop = await startShop(shopPolicy({ totals: { oneOrder } }))
  const { world } = shop
  const order = await shop.order(portal, 40)
  expect(await outcomes(shop, order, 900, 30)).toBe('over_total allow')

  await world.halt('SIGTERM')
  expect((await world.run('store', 'export', '--out', world.path('store.jsonl'))).code).toBe(0)
  const config = JSON.parse(readFileSync(world.path('gateway-0.yaml')))
  world.write('gateway-0.yaml', { ...config, dataDir: 'restored' })
  expect((await world.run('store', 'import', world.path('store.jsonl'))).code).toBe(0)
  await world.serve()
  await world.gateways[0].setClockAhead(1.5 * 3_600_000)

  const raised = await shop.order(portal, 900, { task: order.task })
  expect(await outcomes(shop, raised, 11, 10, 0.01)).toBe('over_total allow over_total')
})

test('a call that fails at the agent is not refunded', async () => {
  const shop = await startShop(shopPolicy({ totals: { oneOrder } }))
  const order = await shop.order(portal, 40)
  const payments = shop.world.puppets[PAYMENTS]
  const { task } = await shop.charge(order, 10)
  payments.tasks.get(task).state = 'FAILED'
  expect(await shop.charge(order, 30, task)).toMatchObject({ outcome: 'allow', task: undefined })
  expect(await outcomes(shop, order, 1)).toBe('over_total')
})

test('a period ends by the clock, and an edit keeps a total unless it changes what is counted', async () => {
  const daily = { to: PAYMENTS, sum: 'amount', max: 50, per: 'person', every: '20m' }
  const shop = await startShop(shopPolicy({ totals: { daily } }))
  const period = 20 * 60_000
  const toNextPeriod = period - (Date.now() % period)
  await shop.world.gateways[0].setClockAhead(toNextPeriod)
  const order = await shop.order(portal, 1)
  expect(await outcomes(shop, order, 50, 1)).toBe('allow over_total')

  await shop.reload(shopPolicy({ totals: { daily: { ...daily, max: 60, to: `${PAYMENTS}/charge`, why: 'more' } } }))
  expect(await outcomes(shop, order, 11, 10)).toBe('over_total allow')
  await shop.reload(shopPolicy({ totals: { renamed: daily } }))
  expect(await outcomes(shop, order, 50, 1)).toBe('allow over_total')
  await shop.reload(shopPolicy({ totals: { daily, oneOrder } }))
  expect(await outcomes(shop, order, 0)).toBe('not_matching')
  const next = await shop.order(portal, 100)
  expect(await outcomes(shop, next, 0)).toBe('over_total')

  await shop.world.gateways[0].setClockAhead(toNextPeriod + period)
  expect(await outcomes(shop, await shop.order(portal, 100), 50, 1)).toBe('allow over_total')
})

test('a ticket carries only the first inputs that rules read, and only so many', async () => {
  const names = Array.from({ length: 8 }, (_, at) => `n${at}`)
  const policy = shopPolicy({ totals: Object.fromEntries(names.map((n) => [n, { ...oneOrder, max: `first.${n}` }])) })
  policy.agents[ORDERS].skills.place.inputs = Object.fromEntries([...names, 'unread'].map((name) => [name, 'number']))
  const shop = await startShop(policy)
  const order = (value) =>
    shop.send(portal, ORDERS, 'place', Object.fromEntries([...names, 'unread'].map((name) => [name, value])))
  const { facts } = await (await shop.charge(await order(5), 5)).record()
  expect(Object.keys(facts.first.inputs)).toEqual(names)

  const huge = await order(exact(`${'7'.repeat(300)}.${'7'.repeat(400)}`))
  expect(huge.ticket.length).toBeLessThan(4096)
  expect(await outcomes(shop, huge, 1)).toBe('not_matching')
})

test('a nested argument of a tool is compared, and refused if it has two readings', async () => {
  const same = { to: `${OFFICE}/customer`, equal: { 'query.customer': 'first.customer' }, startedAt: `${ORDERS}/place` }
  const shop = await startShop(shopPolicy({ require: { same } }))
  const customer = 'long '.repeat(20_000)
  const { holder } = await shop.order(portal, 1, { customer })
  const look = async (args) => (await shop.tool(holder, 'customer', args)).outcome
  expect(await look({ query: { customer } })).toBe('allow')
  expect(await look({ query: { customer: `${customer}!` } })).toBe('not_matching')
  expect(await look({ query: { customer }, 'query.customer': 'c-2' })).toBe('bad_input')
  expect(await look({ query: { customer, Customer: 'c-2' } })).toBe('bad_input')
  expect(await look({ query: JSON.stringify({ customer }) })).toBe('bad_input')
})

test('texts that differ only in half of a surrogate pair are not equal', async () => {
  const same = { to: `${OFFICE}/customer`, equal: { 'query.customer': 'first.customer' }, startedAt: `${ORDERS}/place` }
  const shop = await startShop(shopPolicy({ require: { same } }))
  for (const start of ['c', 'long 😀'.repeat(20_000)]) {
    const { holder } = await shop.order(portal, 1, { customer: `${start}\ud800` })
    const look = async (end) => (await shop.tool(holder, 'customer', { query: { customer: start + end } })).outcome
    expect(await look('\ud800')).toBe('allow')
    for (const end of ['\ud801', '\udc00', '\ufffd']) expect(await look(end)).toBe('not_matching')
  }
})

test('a ticket from a gateway with another store spends nothing, and is refused only where it would', async () => {
  const shop = await startShop(shopPolicy({ totals: { oneOrder } }), { replicas: 2 })
  const { holder } = await shop.order({ ...portal, replica: 0 }, 40)
  const [home, away] = [0, 1].map((replica) => ({ holder: { ...holder, replica } }))
  expect(await outcomes(shop, away, 1, 0)).toBe('unavailable unavailable')
  expect((await shop.tool(away.holder, 'mail')).outcome).toBe('allow')
  expect(await outcomes(shop, home, 40, 1)).toBe('allow over_total')
  expect(await outcomes(shop, away, 1)).toBe('unavailable')
})

test('several data parts, or an amount as text, cannot slip past a total', async () => {
  const shop = await startShop(shopPolicy({ totals: { oneOrder } }))
  const order = await shop.order(portal, 40)
  const { task } = await shop.charge(order, 10)
  for (const taskId of [undefined, task]) {
    const parts = [{ data: { amount: 1 } }, { data: { amount: 900 } }]
    const message = { messageId: 'm', role: 'ROLE_USER', parts, metadata: { skillId: 'charge' }, taskId }
    const caller = { ...order.holder, subject: ORDERS }
    expect((await shop.world.a2a(caller, PAYMENTS, 'SendMessage', { message })).reason).toBe('bad_input')
    expect((await shop.charge(order, '900', taskId)).outcome).toBe('bad_input')
  }
  expect(await outcomes(shop, order, 30, 1)).toBe('allow over_total')
})

test('explain names the earlier call that set a mark or used up a total', async () => {
  const shop = await startShop(shopPolicy({ totals: { oneOrder }, deny: { leak } }))
  const explain = async ({ decision }) => {
    const [log, policy] = ['audit-0.jsonl', 'policy.yaml'].map((name) => shop.world.path(name))
    return (await hopward(['explain', '--decision', decision, '--audit', log, '--policies', policy])).output
  }
  const order = await shop.order(portal, 40)
  const paid = await shop.charge(order, 39.5)
  const over = await shop.charge(order, 1)
  expect(await over.record()).toMatchObject({
    totals: { 'totals.oneOrder': { amount: '1', max: '40' } },
    facts: { spent: { 'totals.oneOrder': '39.5' }, first: { target: ORDERS, skill: 'place', inputs: { amount: 40 } } },
  })
  expect(await explain(over)).toMatch(
    new RegExp(`over_total[^]*brought totals.oneOrder to 39.5: ${ORDERS} → ${PAYMENTS}/charge at .*${paid.decision}`),
  )

  const read = await shop.tool(order.holder, 'inbox')
  expect(await read.record()).toMatchObject({ sets: ['untrusted'] })
  await shop.tool(portal, 'salaries')
  const text = await explain(await shop.tool(portal, 'mail'))
  expect(text).toMatch(
    new RegExp(`denied[^]*set the mark untrusted: ${ORDERS} → ${OFFICE}/inbox at .*${read.decision}`),
  )
  expect(text).toContain(`set the mark confidential: retail/portal → ${OFFICE}/salaries`)
})

test('replay and a shadow policy work out marks and totals that the live policy does not keep', async () => {
  const live = shopPolicy()
  live.mcpServers[OFFICE].tools = { inbox: {}, salaries: {}, mail: {} }
  const candidate = shopPolicy({ totals: { oneOrder }, deny: { leak } })
  const shop = await startShop(live, {}, (world) => {
    world.write('candidate.yaml', candidate)
    const config = JSON.parse(readFileSync(world.path('gateway-0.yaml')))
    world.write('gateway-0.yaml', { ...config, shadowPolicies: 'candidate.yaml' })
  })
  const order = await shop.order(portal, 40)
  const raised = await shop.order(portal, 900, { task: order.task })
  const calls = []
  for (const amount of [30, 20, 10]) calls.push(await shop.charge(raised, amount))
  for (const tool of ['inbox', 'mail', 'salaries', 'mail']) calls.push(await shop.tool(order.holder, tool))
  const shadows = await Promise.all(calls.map(async ({ record }) => (await record()).shadow?.reason ?? 'same'))
  expect(shadows.join(' ')).toBe('same over_total same same same same denied')

  const replay = async (log) => {
    const { stdout } = await hopward(['replay', log, '--policies', shop.world.path('candidate.yaml'), '--json'])
    return JSON.parse(stdout).changes.map(({ after, count, example }) => [after, count, example])
  }
  const log = shop.world.path('audit-0.jsonl')
  expect(await replay(log)).toEqual([
    ['over_total', 1, calls[1].decision],
    ['denied', 1, calls[6].decision],
  ])
  shop.world.write('late.jsonl', await calls[1].record())
  expect(await replay(shop.world.path('late.jsonl'))).toEqual([['cannot_tell', 1, calls[1].decision]])
})
