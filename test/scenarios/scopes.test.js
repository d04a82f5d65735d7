import { describe, expect, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { message, order, stateOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

describe.each(bindings)('skills and scopes over $name', (binding) => {
  const world = useWorld({
    binding,
    policy(policy) {
      policy.agents['retail/inventory'].skills.audit = { scopes: ['inventory:read', 'payments:read'] }
      policy.deny['kiosk-never-reserves'] = { from: ['retail/kiosk'], to: ['retail/inventory/reserve'] }
    },
  })
  const storefront = (target, scopes, headers) => world.client('retail/storefront', target, { scopes, headers })

  test('a caller with the scope reaches the skill, and the agent is told which one', async () => {
    const task = await storefront('retail/inventory', ['inventory:read']).send(message('check-stock'))
    expect(stateOf(task)).toBe('COMPLETED')
    expect(task.artifacts[0].parts).toEqual([{ text: 'echo: hello' }])
    expect(world.received('retail/inventory').message.metadata.skillId).toBe('check-stock')
  })

  test('a token that just opened one skill does not open another, and the refusal names the scope', async () => {
    const client = storefront('retail/inventory', ['inventory:read'])
    await client.send(message('check-stock'))
    const refusal = await world.expectRefusal('missing_scope', () => client.send(message('reserve')))
    expect(refusal.message).toContain('inventory:write')
  })

  test("all of a skill's scopes are needed", async () => {
    const send = (scopes) => storefront('retail/inventory', scopes).send(message('audit'))
    await world.expectRefusal('missing_scope', () => send(['inventory:read']))
    await world.expectRefusal('missing_scope', () => send(['payments:read']))
    expect(stateOf(await send(['inventory:read', 'payments:read']))).toBe('COMPLETED')
  })

  test('a caller without a token holds the scopes that the policy gives it, and no more', async () => {
    const client = world.client('retail/kiosk', 'retail/orders')
    expect(stateOf(await client.send(order()))).toBe('COMPLETED')
    await world.expectRefusal('missing_scope', () => client.send(message('track-order')))
  })

  test('a skill may be named in a header, and is judged the same', async () => {
    const send = (skill) =>
      storefront('retail/inventory', ['inventory:read'], { 'hopward-skill': skill }).send(message())
    await send('check-stock')
    expect(world.received('retail/inventory').message.metadata.skillId).toBe('check-stock')
    await world.expectRefusal('missing_scope', () => send('reserve'))
  })

  test('a header and a message must name the same skill', async () => {
    const client = storefront('retail/inventory', undefined, { 'hopward-skill': 'check-stock' })
    expect(stateOf(await client.send(message('check-stock')))).toBe('COMPLETED')
    await world.expectRefusal('bad_request', () => client.send(message('reserve')))
  })

  test('a send that names no skill needs every skill of the agent', async () => {
    await world.expectRefusal('missing_scope', () => storefront('retail/inventory', ['inventory:read']).send(message()))
    await world.expectRefusal('not_allowed', () => world.client('acme/buyer', 'retail/inventory').send(message()))
    await storefront('retail/inventory').send(message())
    expect(world.received('retail/inventory').message.metadata).not.toHaveProperty('skillId')
  })

  test('a free-text agent needs every skill, even when one is named', async () => {
    await world.expectRefusal('missing_scope', () => storefront('retail/helpdesk', ['help:ask']).send(message('ask')))
    const task = await storefront('retail/helpdesk', ['help:ask', 'help:refund']).send(message('ask'))
    expect(stateOf(task)).toBe('COMPLETED')
  })

  test.each(['no-such-skill', 'Check-Stock', '*', '__proto__', 'constructor', 'check-stock/../reserve'])(
    'the unknown skill %s looks like a forbidden one',
    async (skill) => {
      const client = world.client('acme/buyer', 'retail/inventory')
      const forbidden = await world.expectRefusal('not_allowed', () => client.send(message('reserve')))
      const unknown = await world.expectRefusal('not_allowed', () => client.send(message(skill)))
      expect(unknown.message).toBe(forbidden.message)
      await world.expectRefusal('not_allowed', () => storefront('retail/inventory').send(message(skill)))
    },
  )

  test('a deny rule beats an allow rule and a missing scope, and only the audit log names it', async () => {
    const client = world.client('retail/kiosk', 'retail/inventory')
    const refusal = await world.expectRefusal('denied', () => client.send(message('reserve')))
    expect(refusal.record.rule).toContain('kiosk-never-reserves')
    expect(refusal.message + JSON.stringify(refusal.details)).not.toContain('kiosk-never-reserves')
  })

  test('an input past a threshold needs the further scope', async () => {
    const client = storefront('retail/orders', ['orders:write'])
    expect(stateOf(await client.send(order(10000)))).toBe('COMPLETED')
    const refusal = await world.expectRefusal('missing_scope', () => client.send(order(10000.01)))
    expect(refusal.message).toContain('orders:high-value')

    const trusted = storefront('retail/orders', ['orders:write', 'orders:high-value'])
    expect(stateOf(await trusted.send(order(10000.01)))).toBe('COMPLETED')
  })

  test('the further scope grants nothing by itself', async () => {
    const client = storefront('retail/orders', ['orders:high-value'])
    await world.expectRefusal('missing_scope', () => client.send(order(20000)))
  })

  test.each([
    ['no data part', [{ text: 'order for 20000' }]],
    ['a missing field', [{ data: { total: 20000 } }]],
    ['a number as text', [{ data: { amount: '20000' } }]],
    ['a null', [{ data: { amount: null } }]],
    ['a list', [{ data: { amount: [1] } }]],
    ['two data parts', [{ data: { amount: 1 } }, { data: { amount: 20000 } }]],
  ])('a declared input is not met by %s', async (_, parts) => {
    await world.expectRefusal('bad_input', () => storefront('retail/orders').send(message('place-order', { parts })))
  })

  test('leaving the skill out does not get round a rule on its inputs', async () => {
    const large = message(undefined, { data: { amount: 20000 } })
    await world.expectRefusal('missing_scope', () => storefront('retail/orders').send(large))
  })

  test("a follow-up without a data part keeps the task's inputs", async () => {
    const trusted = storefront('retail/orders', ['orders:write', 'orders:high-value'])
    const { id } = await trusted.send(order(20000, { text: 'need input' }))
    const followUp = message(undefined, { taskId: id })
    await world.expectRefusal('missing_scope', () => storefront('retail/orders', ['orders:write']).send(followUp))
    expect(stateOf(await trusted.send(followUp))).toBe('COMPLETED')
  })

  if (binding.features.includes('checksMessageId')) {
    test("a follow-up that the agent rejects does not lower the task's inputs", async () => {
      const trusted = storefront('retail/orders', ['orders:write', 'orders:high-value'])
      const { id } = await trusted.send(order(20000, { text: 'need input' }))
      const client = storefront('retail/orders', ['orders:write'])
      const lowering = message(undefined, { taskId: id, data: { amount: 1 }, messageId: '' })
      await expect(client.send(lowering)).rejects.toThrow()
      await world.expectRefusal('missing_scope', () => client.send(message(undefined, { taskId: id })))
    })
  }

  test('a follow-up cannot raise an input past the threshold', async () => {
    const client = storefront('retail/orders', ['orders:write'])
    const { id } = await client.send(order(10, { text: 'need input' }))
    const raise = message(undefined, { taskId: id, data: { amount: 20000 } })
    await world.expectRefusal('missing_scope', () => client.send(raise))
  })
})
