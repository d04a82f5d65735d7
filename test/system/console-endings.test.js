import { expect, test } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { hopward } from '../support/cli.js'
import { message, order } from '../support/messages.js'
import { toYaml, useWorld } from '../support/world.js'
import { button, region, textOf, useBrowser } from './console-browser.js'

const token = newSecret()
const world = useWorld({
  policy: (policy) => {
    policy.agents['finance/payments'].skills.charge.outlivesTask = true
    policy.mcpServers = { 'retail/search': { sharedSessions: true, tools: { find: {} } } }
    policy.agents['retail/inventory'].unsafeObserve = true
  },
  agents: { 'retail/helpdesk': { skills: ['ask', 'refund', 'erase'] } },
  config: (config) => Object.assign(config, { console: { port: 0, token: digestSecret(token) } }),
})
const open = useBrowser()

async function view(name) {
  const { consolePort } = world.gateway.logs.find((entry) => entry.message === 'listening')
  const page = await open(`http://127.0.0.1:${consolePort}/#token=${token}`)
  await page.getByRole('link', { name }).press('Enter')
  return page
}

async function choose(outcome) {
  const page = await view('Decisions')
  await page.locator('tbody tr', { hasText: outcome }).getByRole('button').click()
  return page
}

test('an ended and a revoked ticket show in the decision, and open in What if', async () => {
  await world.client('retail/storefront', 'retail/orders').send(order())
  const orders = world.caller('retail/orders', { ticket: world.received('retail/orders').ticket })
  const charge = () => orders.send('finance/payments', message('charge'))
  const { chainId } = await world.audit.find((await charge()).decision)
  await hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', chainId])
  await charge()

  for (const [outcome, ended] of [
    ['chain_ended', 'finished'],
    ['revoked', 'revoked'],
  ]) {
    const page = await choose(outcome)
    await textOf(page.getByLabel('Chosen decision')).toMatch(
      new RegExp(`Earlier calls\\s+retail/storefront → retail/orders/place-order\\s+Ticket\\s+${ended}`),
    )
    await button(page, 'Open in What if').click()
    await textOf(page.getByRole('status')).toContain(outcome)
    expect(await page.getByLabel("The last caller's work").inputValue()).toBe(ended)
    await page.getByLabel("The last caller's work").selectOption('')
    await textOf(page.getByRole('status')).toMatch(/^allow/)
    await page.getByLabel("The last caller's work").selectOption('finished')
    await textOf(region(page, 'Decision')).toContain('set outlivesTask: true')
    await button(page, 'Remove the last').click()
    await textOf(page.locator('.empty')).toContain('a first caller holds no ticket')
  }
})

test('a refusal for an unlisted skill names it', async () => {
  await world.caller('retail/storefront').send('retail/helpdesk', message('ask'))
  const page = await choose('not_allowed')
  await textOf(page.getByLabel('Chosen decision')).toMatch(/Unlisted skills\s+erase/)
  await textOf(page.locator('[data-result=failed]')).toContain('lists every skill')
})

test("an agent's and a server's panel show the keys that loosen a chain", async () => {
  const page = await view('Access map')
  await button(page, 'retail/search').press('Enter')
  await textOf(page.getByLabel('Chosen agent')).toContain('sharedSessions')
  await button(page, 'finance/payments').press('Enter')
  await textOf(page.getByLabel('Chosen agent')).toContain('outlivesTask: charge')
})

test('an observed call shows what it lacked, and the map marks its target', async () => {
  await world.client('retail/storefront', 'retail/orders').send(message('track-order', { text: 'need input' }))
  const orders = world.caller('retail/orders', { ticket: world.received('retail/orders').ticket })
  await orders.send('retail/inventory', message('check-stock'))
  const page = await choose('observed')
  await textOf(page.getByLabel('Chosen decision')).toContain(
    'not_delegable: mayCall of retail/orders/track-order lacks',
  )
  await textOf(page.locator('[data-result=observed]')).toContain('The skill being served may make the call')

  const map = await view('Access map')
  await button(map, 'retail/inventory').press('Enter')
  await textOf(map.getByLabel('Chosen agent')).toContain('unsafeObserve: any chain within retail')
})

test('status shows what unlisted skills stop, what needs a restart, and a broken configuration', async () => {
  const page = await view('Status')
  await textOf(region(page, 'Upstreams')).toMatch(/erase\s+This agent is free-text, so all new work for it is refused/)
  await textOf(region(page, 'Reloads')).toMatch(/configuration\s+OK/)
  world.write('gateway.yaml', toYaml({ ...world.config, dataDir: 'elsewhere' }))
  await textOf(page.locator('main')).toContain('need a restart: dataDir')
  world.write('gateway.yaml', toYaml({ ...world.config, upstrems: {} }))
  await textOf(region(page, 'Reloads')).toMatch(/configuration\s+Failing.*serve --dry-run/s)
  await textOf(page.locator('main')).toContain('The configuration could not be reloaded')
})
