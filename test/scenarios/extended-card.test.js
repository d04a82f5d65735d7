import { describe, expect, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { walk } from '../support/chains.js'
import { message, skillsOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

describe.each(bindings)('the extended card over $name', (binding) => {
  const world = useWorld({
    binding,
    agents: { 'retail/inventory': { skills: ['check-stock', 'reserve', 'debug'] } },
    policy({ deny }) {
      deny['batch-never-reserves'] = { from: ['retail/batch'], to: ['retail/inventory/reserve'] }
    },
  })
  const skillsFor = async (name, target, options) => skillsOf(await world.client(name, target, options).extendedCard())

  test.each([
    ['a caller that may use everything', 'retail/storefront', undefined, ['check-stock', 'reserve']],
    ['a token with one scope', 'retail/storefront', ['inventory:write'], ['reserve']],
    ['a token with no useful scope', 'retail/storefront', ['help:ask'], []],
    ['a partner', 'acme/buyer', undefined, ['check-stock']],
    ['a caller under a deny rule', 'retail/batch', undefined, ['check-stock']],
  ])('lists for %s exactly the skills that it can send to', async (_, name, scopes, expected) => {
    const client = world.client(name, 'retail/inventory', { scopes, discover: true })
    expect(skillsOf(await client.extendedCard())).toEqual(expected)

    const accepted = []
    for (const skill of ['check-stock', 'debug', 'reserve']) {
      await client.send(message(skill)).then(
        () => accepted.push(skill),
        (error) => expect(['not_allowed', 'missing_scope', 'denied']).toContain(error.reason),
      )
    }
    expect(accepted).toEqual(expected)
  })

  test('lists a skill that needs inputs', async () => {
    expect(await skillsFor('retail/kiosk', 'retail/orders')).toEqual(['place-order'])
  })

  test('lists all of a free-text agent or nothing', async () => {
    expect(await skillsFor('retail/storefront', 'retail/helpdesk')).toEqual(['ask', 'refund'])
    expect(await skillsFor('retail/storefront', 'retail/helpdesk', { scopes: ['help:ask'] })).toEqual([])
  })

  test('shows an agent without a ticket what some skill of its own may call', async () => {
    expect(await skillsFor('retail/orders', 'retail/inventory')).toEqual(['reserve'])
    expect(await skillsFor('retail/orders', 'finance/payments')).toEqual(['charge'])
  })

  test('shows an agent with a ticket what the skill being served may call', async () => {
    const serving = async (skill) => ({ ticket: (await walk(world, ['retail/storefront', skill])).ticket })
    const placing = await serving('retail/orders/place-order')
    expect(await skillsFor('retail/orders', 'retail/inventory', placing)).toEqual(['reserve'])
    const tracking = await serving('retail/orders/track-order')
    expect(await skillsFor('retail/orders', 'retail/inventory', tracking)).toEqual([])
  })

  test('needs credentials, even for a public agent', async () => {
    await world.expectRefusal('unauthenticated', () => world.client(undefined, 'retail/inventory').extendedCard())
  })

  test("names the gateway's address and not the agent's", async () => {
    const card = JSON.stringify(await world.client('acme/buyer', 'retail/inventory').extendedCard())
    expect(card).toContain(binding.address(`${world.url}/agents/retail/inventory/`))
    for (const url of Object.values(world.agents['retail/inventory'].upstream))
      expect(card).not.toContain(new URL(url).host)
  })
})
