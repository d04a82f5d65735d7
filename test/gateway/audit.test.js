import { expect, test } from 'vitest'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { collect, message, order } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const world = useWorld()

test('an allowed call is one record that says who, what, why and under which policy', async () => {
  const { ticket } = await walk(world, ['retail/storefront', 'retail/orders/place-order'])
  const reply = await world.caller('retail/orders', { ticket }).send('finance/payments', message('charge'))
  const record = await world.audit.find(reply.decision)

  expect(record).toMatchObject({
    decision: 'allow',
    rule: expect.stringContaining('orders-take-payment'),
    caller: 'retail/orders',
    chain: ['retail/storefront', 'retail/orders'],
    target: 'finance/payments',
    skill: 'charge',
    operation: 'SendMessage',
    traceId: world.received('finance/payments').message.metadata.hopward.traceId,
    policy: JSON.parse((await hopward(['check', '--json', world.path('policies')])).stdout).policy,
  })
  expect(new Date(record.time).toISOString()).toBe(record.time)
  expect(world.audit.records().filter(({ target }) => target === 'finance/payments')).toHaveLength(1)
})

test('a refusal gives the caller a reason and a record id, and keeps the rule for the log', async () => {
  const refusal = await world.expectRefusal('missing_scope', () =>
    world.caller('retail/storefront').send('retail/orders', order(20000)),
  )
  expect(refusal.json).toMatchObject({
    jsonrpc: '2.0',
    id: 1,
    error: { code: 40403, data: [{ '@type': 'type.googleapis.com/google.rpc.ErrorInfo', reason: 'MISSING_SCOPE' }] },
  })
  expect(refusal.record).toMatchObject({ caller: 'retail/storefront', target: 'retail/orders', skill: 'place-order' })
  expect(refusal.record.rule).toContain('large-orders')
  expect(refusal.text + JSON.stringify(refusal.headers)).not.toContain('large-orders')
})

test('a missing task is answered as the protocol asks', async () => {
  const refusal = await world.expectRefusal('task_not_found', () =>
    world.caller('acme/buyer').rpc('retail/inventory', 'GetTask', { id: 'missing' }),
  )
  expect(refusal.status).toBe(200)
  expect(refusal.json.error).toMatchObject({ code: -32001, data: [{ domain: 'a2a-protocol.org' }] })
})

test('a failure after an allow is a second record that points to the first', async () => {
  world.agents['retail/raw'].answerNext(({ response }) => response.destroy())
  const reply = await world.caller('retail/kiosk').send('retail/raw', message('run'))
  const failure = await world.audit.find(reply.decision)
  expect(failure.reason).toBe('upstream_failed')
  expect(await world.audit.find(failure.after)).toMatchObject({ decision: 'allow', target: 'retail/raw' })
})

test('no log holds a credential or what a message says', async () => {
  const caller = world.caller('retail/storefront')
  const confidential = order(10, { text: 'confidential', data: { amount: 10, card: 'confidential' } })
  const hook = (url) => ({ taskPushNotificationConfig: { url, token: 'confidential' } })
  const client = world.client('retail/storefront', 'retail/orders', { token: caller.token })
  await collect(client.stream(confidential, hook('https://hooks.retail.test/a2a/?key=confidential')))
  const { headers } = world.received('retail/orders')

  await world.expectRefusal('webhook_refused', () => client.send(confidential, hook('https://a:confidential@b.test/')))
  await world.expectRefusal('bad_input', () => caller.send('retail/orders', order('confidential')))
  await world.expectRefusal('bad_request', () => caller.request('/agents/retail/orders/', { body: '{confidential' }))
  await caller.request('/agents/retail/orders/?access_token=confidential', { body: '{}' })
  const broken = world.caller(undefined, { token: `${await caller.token}x` })
  await world.expectRefusal('unauthenticated', () => broken.send('retail/orders', confidential))

  const logs = world.audit.text() + JSON.stringify(world.gateway.logs) + (await world.gateway.metrics())
  for (const secret of ['confidential', await caller.token, headers['hopward-chain'], headers['hopward-identity']]) {
    expect(logs).not.toContain(secret)
  }
})

test("a caller's text cannot forge a record or bloat the log", async () => {
  const before = world.audit.text().length
  for (const skill of ['x"}\n{"id":"forged","decision":"allow"}\n\u001b[2J', 'x'.repeat(100_000)]) {
    const reply = await world.caller('acme/buyer').send('retail/inventory', message(skill))
    expect((await world.audit.find(reply.decision)).decision).toBe('deny')
  }
  expect(world.audit.records().map(({ id }) => id)).not.toContain('forged')
  expect(world.audit.text()).not.toContain('\u001b')
  expect(world.audit.text().length - before).toBeLessThan(10_000)
})

test('parallel calls each get a whole record of their own', async () => {
  const caller = world.caller('acme/buyer')
  const send = (_, index) => caller.send('retail/inventory', message(index % 2 ? 'reserve' : 'check-stock'))
  const replies = await Promise.all(Array.from({ length: 40 }, send))
  expect(new Set(replies.map(({ decision }) => decision)).size).toBe(40)
  for (const { decision, status } of replies) {
    expect((await world.audit.find(decision)).decision).toBe(status === 200 ? 'allow' : 'deny')
  }
})

test('records go to standard output unless a file is named', async () => {
  delete world.config.audit
  await world.restart()
  const { decision } = await world.caller('acme/buyer').send('retail/inventory', message('check-stock'))
  await expect.poll(() => world.gateway.stdout.flatMap((line) => JSON.parse(line).id ?? [])).toEqual([decision])
})
