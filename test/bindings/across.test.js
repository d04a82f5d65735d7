import { describe, expect, test } from 'vitest'
import { bindings, grpc, jsonRpc, rest } from '../support/bindings/index.js'
import { collect, message, order, stateOf } from '../support/messages.js'
import { everyBinding } from '../support/wire.js'
import { useWorld } from '../support/world.js'

// One 1.x server with 0.3 compatibility serves every binding from one store of tasks.
const world = useWorld({
  agents: { 'retail/inventory': everyBinding, 'retail/orders': everyBinding, 'retail/helpdesk': everyBinding },
  config({ upstreams }) {
    Object.assign(upstreams['retail/helpdesk'], { tenant: 'desk-7', headers: { 'x-agent-key': 'its-own' } })
  },
})
const connect = (binding, name, target, options) =>
  binding.connect(world.caller(name, options), `${world.url}/agents/${target}/`, options)

describe.each(bindings)('what starts over $name', (first) => {
  const inventory = (binding, name, options) => connect(binding, name, 'retail/inventory', options)

  test('is found from the card, and streams', async () => {
    const events = await collect(inventory(first, 'acme/buyer', { discover: true }).stream(message('check-stock')))
    expect(events.map(stateOf)).toEqual(['WORKING', undefined, 'COMPLETED'])
  })

  test.each(bindings)('keeps its owner, skill and context over $name', async (second) => {
    const waiting = message('reserve', { text: 'need input', contextId: 'session-1' })
    const { id } = await inventory(first, 'retail/storefront').send(waiting)
    const privateName = world.received('retail/inventory').contextId
    const followUp = message(undefined, { taskId: id, contextId: 'session-1' })

    const stranger = inventory(second, 'acme/buyer')
    await world.expectRefusal('task_not_found', () => stranger.getTask(id))
    await world.expectRefusal('task_not_found', () => stranger.send(followUp))
    const reader = inventory(second, 'retail/storefront', { scopes: ['inventory:read'] })
    await world.expectRefusal('missing_scope', () => reader.send(followUp))

    const done = await inventory(second, 'retail/storefront').send(followUp)
    expect([done.id, done.contextId, stateOf(done)]).toEqual([id, 'session-1', 'COMPLETED'])
    expect(world.received('retail/inventory').contextId).toBe(privateName)
  })

  test('hands out a ticket that is as narrow over every binding', async () => {
    await connect(first, 'retail/storefront', 'retail/orders').send(order(10, { text: 'need input' }))
    const { ticket } = world.received('retail/orders')
    for (const second of bindings) {
      const client = inventory(second, 'retail/orders', { ticket })
      expect(stateOf(await client.send(message('reserve')))).toBe('COMPLETED')
      await world.expectRefusal('not_delegable', () => client.send(message('check-stock')))
    }
  })

  test('brings the agent its own credential, and nothing that the caller forged', async () => {
    const headers = { 'hopward-identity': 'forged', cookie: 'forged', 'x-agent-key': 'forged' }
    const forged = message('ask', { metadata: { hopward: { chainId: 'forged' } } })
    await connect(first, 'retail/storefront', 'retail/helpdesk', { headers }).send(forged)
    const call = world.received('retail/helpdesk')
    expect(call.headers['x-agent-key']).toBe('its-own')
    expect(call.headers).not.toHaveProperty('authorization')
    expect(JSON.stringify(call)).not.toContain('forged')
  })
})

test.each([jsonRpc, rest, grpc])("the upstream's entry sets the tenant over $name", async (binding) => {
  const client = connect(binding, 'retail/storefront', 'retail/helpdesk')
  const { id } = await client.send(message('ask'))
  expect(world.received('retail/helpdesk').tenant).toBe('desk-7')
  expect((await client.getTask(id)).id).toBe(id)

  await connect(binding, 'retail/storefront', 'retail/inventory').send(message('reserve'))
  expect(world.received('retail/inventory').tenant).toBeFalsy()
})
