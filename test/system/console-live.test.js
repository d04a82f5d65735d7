import { expect, test } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { walk } from '../support/chains.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'
import { button, countOf, focusOf, HOSTILE, region, textOf, tile, useBrowser } from './console-browser.js'

const token = newSecret()
const world = useWorld({
  agents: { 'retail/orders': { skills: ['place-order', 'track-order', HOSTILE] } },
  config: (config) => Object.assign(config, { console: { port: 0, token: digestSecret(token) } }),
})
const open = useBrowser()

const address = () =>
  `http://127.0.0.1:${world.gateway.logs.find((entry) => entry.message === 'listening').consolePort}/`

async function view(name) {
  const page = await open(`${address()}#token=${token}`)
  await page.getByRole('link', { name }).press('Enter')
  return page
}

test('the link signs in and leaves the address; signing out forgets the token', async () => {
  const page = await open(`${address()}#token=${token}`)
  await button(page, 'retail/orders').waitFor()
  expect(page.url()).toBe(address())
  await page.reload()
  await button(page, 'Sign out').click()
  await page.getByLabel('Console token').waitFor()
  expect(await page.evaluate(() => sessionStorage.length + localStorage.length)).toBe(0)
})

test('the form refuses a wrong token, and takes the right one', async () => {
  const page = await open(address())
  for (const wrong of [newSecret(), 'пароль']) {
    await page.getByLabel('Console token').fill(wrong)
    await page.keyboard.press('Enter')
    await textOf(page.getByRole('alert')).toContain('did not accept')
    expect(await page.content()).not.toContain('retail')
  }
  await page.getByLabel('Console token').fill(token)
  await page.keyboard.press('Enter')
  await button(page, 'retail/orders').waitFor()
})

test('the map works by keyboard, and shows chains with their rules', async () => {
  const page = await view('Access map')
  await button(page, 'Tenant finance').press('Enter')
  await countOf(button(page, 'finance/payments')).toBe(0)
  await focusOf(page).toBe('Tenant finance')
  await page.keyboard.press('Space')
  await button(page, 'finance/payments').press('Enter')
  await textOf(region(page, 'Can be reached by')).toMatch(
    /retail\/storefront\s+→ retail\/orders\/place-order\s+→ finance\/payments\/charge\s+allow\.\S+ \S*company\.yaml:\d+/,
  )
  await textOf(region(page, 'Can be reached by')).not.toContain('acme/buyer')
  await textOf(region(page, 'Can reach')).toContain('finance/ledger/record')
  await page.keyboard.press('ArrowLeft')
  await focusOf(page).toMatch(/^retail\//)
  await page.keyboard.press('Escape')
  await countOf(region(page, 'Can reach')).toBe(0)
})

test('the map marks an edge once it is used', async () => {
  const page = await view('Access map')
  const edge = page.locator('.link.crossing', { hasText: 'acme/buyer → retail/inventory' })
  expect(await edge.getAttribute('data-unused')).toBe('true')
  await walk(world, ['acme/buyer', 'retail/inventory/check-stock'])
  await expect.poll(() => edge.textContent()).toContain('1 call')
  expect(await edge.getAttribute('data-unused')).not.toBe('true')
})

test('a refusal opens its explanation, and its chain as a tree', async () => {
  const page = await view('Decisions')
  const path = ['retail/storefront', 'retail/orders/place-order', 'finance/payments/charge', 'finance/ledger/record']
  const { ticket } = await walk(world, path)
  await world.expectRefusal('chain_too_deep', () =>
    world.client('finance/ledger', 'finance/archive', { ticket }).send(message('store')),
  )
  await button(page, 'Refused').click()
  await page.getByLabel('Filter decisions').fill('archive')
  await countOf(page.locator('tbody tr')).toBe(1)
  await page.locator('tbody button').press('Enter')
  await textOf(page.locator('[data-result=failed]')).toContain('within maxHops')
  await textOf(region(page, 'Chain')).toMatch(
    /retail\/storefront asked\s+retail\/orders\/place-order allow\s+SendMessage · task \S+/,
  )
  await textOf(region(page, 'Chain').locator('li li li li')).toMatch(
    /finance\/archive\/store chain_too_deep\s+Stopped here/,
  )
  await button(page, 'Close').press('Enter')
  await focusOf(page).toBe('finance/ledger to finance/archive/store: chain_too_deep')
  await page.getByLabel('Filter decisions').fill('no such thing')
  await page.getByText('Nothing matches').waitFor()

  await page.getByLabel('Filter decisions').fill('archive')
  await page.locator('tbody button').press('Enter')
  await button(page, 'Open in What if').click()
  await textOf(page.getByRole('status')).toContain('chain_too_deep')
  expect((await page.getByRole('status').innerText()).match(/\S+\/\S+/g)).toEqual([...path, 'finance/archive/store'])
})

test("a caller's and a card's hostile names stay text", async () => {
  const page = await view('Decisions')
  await expect(world.client('retail/storefront', 'retail/orders').send(message(`${HOSTILE}\u202e`))).rejects.toThrow()
  await page
    .locator('tbody tr', { hasText: `${HOSTILE}\\u202e` })
    .getByRole('button')
    .click()
  await textOf(page.getByLabel('Chosen decision')).toContain(HOSTILE)
  expect(await page.locator('img').count()).toBe(0)
  await page.getByRole('link', { name: 'Status' }).click()
  await textOf(region(page, 'Upstreams')).toContain(HOSTILE)
})

test('what if gives the decision and the card', async () => {
  const page = await view('What if')
  await page.getByLabel('First caller').fill('retail/storefrnt')
  await page.getByLabel('Call 1').fill('retail/orders/place-order')
  await page.getByText('did you mean "retail/storefront"?').waitFor()
  await page.getByLabel('First caller').fill('retail/storefront')
  await page.getByLabel('Input amount').fill('10')
  await textOf(page.getByRole('status')).toContain('missing_scope')
  await button(page, 'orders:write').click()
  await textOf(page.getByRole('status')).toMatch(/^allow/)
  await textOf(region(page, 'Card')).toContain('place-order')
  await page.getByLabel('First caller').fill('acme/buyer')
  await textOf(region(page, 'Card')).toContain('shown nothing')

  await button(page, 'Add a call').click()
  await countOf(page.getByLabel('Call 2').and(page.locator(':focus'))).toBe(1)
  await page.getByRole('link', { name: 'Status' }).click()
  await region(page, 'Upstreams').waitFor()
  await page.getByRole('link', { name: 'What if' }).click()
  expect(await page.getByLabel('First caller').inputValue()).toBe('acme/buyer')
})

test('the page follows a new policy, and shows a failed reload', async () => {
  const page = await view('Access map')
  await button(page, 'retail/orders').waitFor()
  await world.changePolicy(({ agents }) => Object.assign(agents, { 'acme/newcomer': { startsChains: true } }))
  await button(page, 'acme/newcomer').waitFor()
  await world.changePolicy((policy) => Object.assign(policy, { alow: {} }))
  await page.getByRole('link', { name: 'See the error' }).click()
  await textOf(region(page, 'Reloads')).toMatch(/Failing.*alow/s)
  const { y, height } = await region(page, 'Reloads').locator('pre').boundingBox()
  expect(y + height).toBeLessThan(page.viewportSize().height)
  await textOf(tile(page, 'Policy in force').and(page.locator('.warn'))).toContain('Last reload failed')
  await textOf(region(page, 'Certificates')).toContain('left')
  await textOf(region(page, 'Issuers')).toContain(world.issuers.corp.url)
  await world.changePolicy()
})

test('it says when the gateway is out of reach, and recovers', async () => {
  const page = await view('Access map')
  await button(page, 'retail/orders').waitFor()
  await page.context().setOffline(true)
  await textOf(page.getByRole('alert')).toMatch(/cannot be reached: it does not answer\. Last seen [\d-]+ [\d:]+ UTC/)
  expect(await button(page, 'retail/orders').count()).toBe(1)
  await page.getByRole('link', { name: 'Status' }).click()
  await textOf(tile(page, 'Store')).toContain('Unknown')
  const colours = () =>
    page
      .locator('main .badge.good, .tile.good strong')
      .evaluateAll((all) => all.map((one) => getComputedStyle(one).color))
  const offline = await colours()
  await page.context().setOffline(false)
  await countOf(page.getByRole('alert')).toBe(0)
  await textOf(tile(page, 'Store')).toContain('Working')
  expect(offline).not.toContain((await colours())[0])
})
