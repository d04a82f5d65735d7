import { test } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { message, order } from '../support/messages.js'
import { useWorld } from '../support/world.js'
import { button, region, textOf, useBrowser } from './console-browser.js'

const token = newSecret()
const world = useWorld({
  policy(policy) {
    Object.assign(policy.agents['retail/orders'].skills['place-order'], { marks: ['untrusted'], outlivesTask: true })
    policy.totals = { once: { to: 'finance/payments/charge', max: 1 } }
  },
  config: (config) => Object.assign(config, { console: { port: 0, token: digestSecret(token) } }),
})
const open = useBrowser()

test('a decision leads to the earlier calls that set its mark and used up its total', async () => {
  await world.client('retail/storefront', 'retail/orders').send(order())
  const orders = world.caller('retail/orders', { ticket: world.received('retail/orders').ticket })
  const charge = () => orders.send('finance/payments', message('charge'))
  const paid = await charge()
  await world.expectRefusal('over_total', charge)

  const { consolePort } = world.gateway.logs.find((entry) => entry.message === 'listening')
  const page = await open(`http://127.0.0.1:${consolePort}/#token=${token}`)
  await page.getByRole('link', { name: 'Decisions' }).press('Enter')
  await page.locator('tbody tr', { hasText: 'over_total' }).getByRole('button').click()
  const earlier = region(page, 'Marks and totals')
  await textOf(earlier).toContain('retail/orders/place-order set the mark untrusted')
  await textOf(page.getByLabel('Chosen decision')).toMatch(/Would add\s+1 to totals.once, of at most 1/)
  await earlier.getByRole('button', { name: 'brought totals.once to 1' }).click()
  await textOf(page.getByLabel('Chosen decision')).toContain(paid.decision)
})

test('a text input is explained by its list, or not at all once the list has changed', async () => {
  const listing = (oneOf) => (policy) => {
    policy.agents['retail/orders'].skills['place-order'].inputs = { amount: 'number', pin: 'string' }
    policy.require = {
      listed: { to: 'retail/orders/place-order', when: { pin: { oneOf } }, scopes: ['orders:listed'] },
    }
  }
  await world.changePolicy(listing(['4821', '1111']))
  const send = () =>
    world.client('retail/storefront', 'retail/orders').send(order(1, { data: { amount: 1, pin: '4821' } }))
  await world.expectRefusal('missing_scope', send)

  const { consolePort } = world.gateway.logs.find((entry) => entry.message === 'listening')
  const chosen = async () => {
    const page = await open(`http://127.0.0.1:${consolePort}/#token=${token}`)
    await page.getByRole('link', { name: 'Decisions' }).press('Enter')
    await page.locator('tbody tr', { hasText: 'missing_scope' }).getByRole('button').click()
    return page.getByLabel('Chosen decision')
  }
  const panel = await chosen()
  await textOf(panel).toContain('require.listed')
  await textOf(panel).not.toMatch(/The policy alone gives|cannot tell/)

  const page = panel.page()
  await button(panel, 'Open in What if').click()
  const verdict = textOf(region(page, 'Decision').getByRole('status'))
  await verdict.toMatch(/^cannot tell/)
  await textOf(region(page, 'Decision')).toContain('Type a value for pin.')
  await page.getByLabel('Input pin').fill('4821')
  await verdict.toMatch(/^missing_scope/)
  await page.getByLabel('Input pin').fill('0000')
  await verdict.toMatch(/^allow/)

  await world.changePolicy(listing(['1111']))
  await textOf(await chosen()).toContain('the console cannot tell')
})
