import { describe, expect, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { walk } from '../support/chains.js'
import { message, stateOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

describe.each(bindings)('tenants over $name', (binding) => {
  const world = useWorld({
    binding,
    policy({ agents, allow, deny, never }) {
      const inventory = agents['retail/inventory'].skills
      const ordersSkills = ['track-order', 'cancel-order', 'list-orders', 'export-orders']
      for (const skill of ordersSkills) agents['retail/orders'].skills[skill] = {}
      inventory['check-stock'].mayCall = ['retail/orders/*']
      Object.assign(inventory, { forecast: {}, preview: {} })

      const fromAcme = (skill, fields) => ({ from: ['acme/buyer'], to: [`retail/inventory/${skill}`], ...fields })
      allow['ended-contract'] = fromAcme('forecast', { crossTenant: true, until: '2020-01-01' })
      allow['running-contract'] = fromAcme('preview', { crossTenant: true, until: '2999-01-01' })
      allow['everyone-inside'] = { from: ['*'], to: ['retail/inventory/reserve'] }
      allow['inventory-for-acme'] = {
        from: ['retail/inventory'],
        to: ['retail/orders/track-order', 'retail/orders/list-orders', 'retail/orders/export-orders'],
        for: ['acme'],
      }
      deny['no-lists-for-acme'] = { from: ['acme/*'], to: ['retail/orders/list-orders'] }
      never['no-exports-for-acme'] = { from: ['acme/*'], reaches: ['retail/orders/export-orders'] }
    },
  })
  const acme = (target) => world.client('acme/buyer', target)
  const throughInventory = (first, skill) =>
    walk(world, [first, 'retail/inventory/check-stock', `retail/orders/${skill}`])

  test('a partner reaches the skill that a cross-tenant rule names', async () => {
    expect(stateOf(await acme('retail/inventory').send(message('check-stock')))).toBe('COMPLETED')
  })

  test('neither a scope nor a wildcard rule crosses a tenant boundary', async () => {
    await world.expectRefusal('not_allowed', () => acme('retail/inventory').send(message('reserve')))
  })

  test("another tenant's private agent looks like one that does not exist", async () => {
    const hidden = await world.expectRefusal('not_found', () => acme('finance/payments').send(message('charge')))
    const missing = await world.expectRefusal('not_found', () => acme('finance/nobody').send(message('charge')))
    expect([hidden.message, hidden.details]).toEqual([missing.message, missing.details])
  })

  test('a private agent stays hidden whatever the operation', async () => {
    const client = acme('finance/payments')
    await world.expectRefusal('not_found', () => client.getTask('some-task'))
    if (binding.features.includes('listTasks')) await world.expectRefusal('not_found', () => client.listTasks())
    await world.expectRefusal('not_found', () => client.extendedCard())
  })

  test('a cross-tenant rule for one agent opens nothing to its neighbours', async () => {
    const client = world.client('retail/storefront', 'finance/payments')
    await world.expectRefusal('not_found', () => client.send(message('charge')))
  })

  test('a rule holds until its end date', async () => {
    expect(stateOf(await acme('retail/inventory').send(message('preview')))).toBe('COMPLETED')
    await world.expectRefusal('not_allowed', () => acme('retail/inventory').send(message('forecast')))
  })

  test("a call made for another tenant needs that tenant in the rule's `for`", async () => {
    expect((await throughInventory('acme/buyer', 'track-order')).message.metadata.skillId).toBe('track-order')
    expect((await throughInventory('retail/storefront', 'cancel-order')).message.metadata.skillId).toBe('cancel-order')

    const { ticket } = await walk(world, ['acme/buyer', 'retail/inventory/check-stock'])
    const inventory = world.client('retail/inventory', 'retail/orders', { ticket })
    await world.expectRefusal('not_allowed', () => inventory.send(message('cancel-order')))
  })

  test.each([
    ['deny', 'list-orders', 'no-lists-for-acme'],
    ['never', 'export-orders', 'no-exports-for-acme'],
  ])('a %s rule matches a caller earlier in the chain', async (_, skill, rule) => {
    expect((await throughInventory('retail/storefront', skill)).message.metadata.skillId).toBe(skill)

    const { ticket } = await walk(world, ['acme/buyer', 'retail/inventory/check-stock'])
    const inventory = world.client('retail/inventory', 'retail/orders', { ticket })
    const { record } = await world.expectRefusal('denied', () => inventory.send(message(skill)))
    expect(record.rule).toContain(rule)
  })
})
