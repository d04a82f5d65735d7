import { describe, expect, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { message, stateOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

describe.each(bindings)('nested inputs over $name', (binding) => {
  const world = useWorld({
    binding,
    policy(policy) {
      const { skills } = policy.agents['retail/inventory']
      skills.reserve.inputs = { 'order.total.end': 'number', 'order.note': 'string' }
      policy.totals = { value: { to: 'retail/inventory/reserve', sum: 'order.total.end', max: 0.3 } }
    },
  })
  const send = (data, fields) =>
    world.client('retail/storefront', 'retail/inventory').send(message('reserve', { data, ...fields }))
  const order = (end, more) => ({ order: { total: { end }, note: 'n', ...more } })

  test('a nested input is judged, and the data goes on whole', async () => {
    const data = { ...order(0.3, { note: 'long '.repeat(20_000), lines: [{ end: 9 }] }), end: 9 }
    expect(stateOf(await send(data))).toBe('COMPLETED')
    expect(world.received('retail/inventory').message.parts[1].data).toEqual(data)
    await world.expectRefusal('over_total', () => send(order(0.31)))
  })

  test('one key with the whole name still holds the input', async () => {
    expect(stateOf(await send({ 'order.total.end': 0.1, 'order.note': 'n' }))).toBe('COMPLETED')
    await world.expectRefusal('over_total', () => send({ 'order.total.end': 1, 'order.note': 'n' }))
  })

  test('an input with two readings, or none, is refused', async () => {
    for (const data of [
      { ...order(0.1), 'order.total.end': 900 },
      { ...order(0.1), 'Order.total.end': 900 },
      { ...order(0.1), 'order.total': { end: 900 } },
      { ...order(0.1), ORDER: { total: { end: 900 } } },
      { order: '{"total":{"end":900}}', 'order.total.end': 0.1, 'order.note': 'n' },
      order(0.1, { 'total.end': 900 }),
      order(0.1, { Total: { end: 900 } }),
      order(0.1, { total: { end: 0.1, END: 900 } }),
      order(0.1, { total: [{ end: 0.1 }] }),
      order(0.1, { total: 'x'.repeat(100_000) }),
      order(0.1, { total: null }),
      order('0.1'),
      order(-0.1),
    ])
      await world.expectRefusal('bad_input', () => send(data))
  })
})
