import { describe, expect, test } from 'vitest'
import { memoryProperties } from '../properties/chain-memory-suite.js'
import { chainSumContract } from '../support/chain-sum-contract.js'
import { OFFICE, ORDERS, PAYMENTS, shopPolicy, startShop } from '../support/totals-world.js'
import { useValkey } from '../support/valkey.js'

describe('what chains remember on two replicas that share Valkey', () => {
  const valkey = useValkey()
  memoryProperties((name) => ({ replicas: 2, store: { url: valkey.url, prefix: `${name}:` } }))
  chainSumContract(() => ({ url: valkey.url }))

  test('while the store is down a call that would spend is refused, and its total stands afterwards', async () => {
    const totals = {
      order: { to: PAYMENTS, sum: 'amount', max: 'first.amount', startedAt: `${ORDERS}/place` },
      mails: { to: `${OFFICE}/mail`, max: 1, per: 'person', every: '36500d' },
    }
    const shop = await startShop(shopPolicy({ totals }), { store: { url: valkey.url, prefix: 'down:' } })
    const untilUp = (up) => expect.poll(() => shop.world.gateways[0].metric('hopward_store_up')).toBe(up)
    const portal = { agent: 'retail/portal', subject: 'u-1' }
    const order = await shop.order(portal, 40)
    const charge = async (amount) => (await shop.charge(order, amount)).outcome
    const tool = async (name) => (await shop.tool(portal, name, { query: { customer: 'c' } })).outcome
    expect(await charge(30)).toBe('allow')

    await valkey.kill()
    await untilUp(0)
    expect([await charge(10), await tool('mail'), await tool('customer')]).toEqual([
      'unavailable',
      'unavailable',
      'allow',
    ])

    await valkey.start()
    await untilUp(1)
    expect([await charge(11), await charge(10)]).toEqual(['over_total', 'allow'])
    expect([await tool('mail'), await tool('mail')]).toEqual(['allow', 'over_total'])
  })
})
