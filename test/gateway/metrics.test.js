import { expect, test } from 'vitest'
import { collect, message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const world = useWorld()
const metric = (name, labels) => world.gateway.metric(name, labels)

test.each(['/healthz', '/readyz', '/metrics'])('%s is on the admin port alone', async (path) => {
  expect((await world.gateway.admin(path)).status).toBe(200)
  expect((await world.caller('retail/storefront').request(path)).status).toBe(404)
})

test('the admin port serves no agent', async () => {
  expect((await world.gateway.admin('/agents/retail/inventory/.well-known/agent-card.json')).status).toBe(404)
})

test('decisions are counted by target, operation and reason, and timed', async () => {
  const acme = world.caller('acme/buyer')
  for (const skill of ['check-stock', 'check-stock', 'reserve']) await acme.send('retail/inventory', message(skill))

  const sends = { target: 'retail/inventory', operation: 'SendMessage' }
  expect(await metric('hopward_decisions_total', { ...sends, decision: 'allow' })).toBe(2)
  expect(await metric('hopward_decisions_total', { ...sends, decision: 'deny', reason: 'not_allowed' })).toBe(1)
  await expect.poll(() => metric('hopward_request_duration_seconds_count')).toBeGreaterThanOrEqual(3)
})

test('open streams are counted, however they end', async () => {
  const open = () => world.client('acme/buyer', 'retail/inventory').stream(message('check-stock', { text: 'hold' }))
  const [finished, abandoned] = [open(), open()]
  const { task } = (await finished.next()).value
  await abandoned.next()
  expect(await metric('hopward_open_streams')).toBe(2)

  world.agents['retail/inventory'].release(task.id)
  await collect(finished)
  await abandoned.return()
  await expect.poll(() => metric('hopward_open_streams')).toBe(0)
})

test('nothing that a caller invents becomes a label', async () => {
  for (const caller of [world.caller('acme/buyer'), world.caller()]) {
    await caller.send('invented/agent', message('check-stock'))
    await caller.card('retail/invented')
    await caller.send('retail/inventory', message('invented'))
    await caller.rpc('retail/inventory', 'invented', {})
    await caller.request('/invented')
  }
  expect(await metric('hopward_decisions_total', { reason: 'not_found' })).toBeGreaterThanOrEqual(2)
  expect(await world.gateway.metrics()).not.toContain('invented')
})
