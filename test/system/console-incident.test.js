import { readFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { walk } from '../support/chains.js'
import { now } from '../support/issuer.js'
import { reservePort } from '../support/loopback.js'
import { BOOKS, STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { message } from '../support/messages.js'
import { button, countOf, region, textOf, useBrowser } from './console-browser.js'

const token = newSecret()
const world = useMcpWorld(STATELESS, async (config) => {
  config.console = { port: await reservePort(), token: digestSecret(token) }
})
const open = useBrowser()

const address = () => `http://127.0.0.1:${world.config.console.port}/`
const view = (name) => open(`${address()}#${name}${name.includes('?') ? '&' : '?'}token=${token}`)
const rows = (page) => page.locator('.rows tbody tr')
const filter = (page) => page.getByLabel('Filter decisions')
const panel = (page) => page.getByLabel('Chosen decision')
const connection = (page) => textOf(page.locator('.top .badge'))
const send = (skill, caller = world.caller('acme/buyer')) => caller.send('retail/inventory', message(skill))

test('search finds a status, a pasted header, a caller whose token failed and a chain', async () => {
  const [allowed, refused] = [await send('check-stock'), await send('reserve')]
  const expired = await send('check-stock', world.caller('retail/batch', { claims: { exp: now() - 3600 } }))
  expect([allowed.status, refused.status, expired.status]).toEqual([200, 403, 401])
  const page = await view('decisions')
  await countOf(rows(page)).toBe(3)
  await rows(page).last().getByRole('button').click()
  const link = await page.getByRole('link', { name: 'Open the whole chain' }).getAttribute('href')
  const chainId = new URLSearchParams(link.split('?')[1]).get('id')

  const [allow, refusal, failure] = [
    /\sallow\s/,
    /not_allowed\s+403/,
    /401\s+unidentified\s+claims to be retail\/batch/,
  ]
  for (const [query, row] of [
    ['403', refusal],
    ['allow', allow],
    ['Allowed', allow],
    ['refused 403', refusal],
    [`Hopward-Decision: ${refused.decision}`, refusal],
    ['retail/batch', failure],
    [`< hopward-decision: ${allowed.decision}`, allow],
    ['deny 401', failure],
    [chainId, allow],
  ]) {
    await filter(page).fill(query)
    await expect.poll(() => rows(page).allInnerTexts(), { message: query }).toEqual([expect.stringMatching(row)])
  }
  await page.getByRole('link', { name: 'Open the whole chain' }).click()
  await textOf(page.locator('h1')).toBe('Chain')
  await textOf(page.locator('main')).toContain('retail/inventory/check-stock')
})

test('the filter and the chosen decision outlast a reload, Back and a sent link, which holds no token', async () => {
  const { decision } = await send('reserve')
  const page = await view('decisions?q=acme/buyer')
  await button(page, 'Refused').click()
  await rows(page).first().getByRole('button').click()
  const link = page.url()
  expect(link).toBe(`${address()}#decisions?q=acme/buyer&only=deny&id=${decision}`)
  async function expectRestored(tab) {
    await textOf(panel(tab)).toContain(decision)
    await textOf(panel(tab)).toContain('This record names no chain')
    expect(await filter(tab).inputValue()).toBe('acme/buyer')
    expect(await button(tab, 'Refused').getAttribute('aria-pressed')).toBe('true')
  }
  await page.reload()
  await expectRestored(page)
  for (const comeBack of [() => page.goBack(), () => page.getByRole('link', { name: 'Decisions' }).click()]) {
    await page.getByRole('link', { name: 'Status' }).click()
    await region(page, 'Upstreams').waitFor()
    await comeBack()
    await expectRestored(page)
  }
  await button(page, 'Close').click()
  await countOf(panel(page)).toBe(0)
  await page.goBack()
  await expectRestored(page)

  const colleague = await open(link)
  await colleague.getByLabel('Console token').fill(token)
  await colleague.keyboard.press('Enter')
  await expectRestored(colleague)
  const history = await (await page.context().newCDPSession(page)).send('Page.getNavigationHistory')
  expect(history.entries.map(({ url }) => url).join()).not.toContain(token)
})

test("a refused first call's id leads from Chain to its decision, as do its first 8 characters", async () => {
  const { decision } = await send('reserve')
  for (const id of [decision, `Hopward-Decision: ${decision.toUpperCase()}`, decision.slice(0, 8)]) {
    const page = await view(`chain?id=${encodeURIComponent(id)}`)
    await textOf(page.locator('.empty')).toContain('refused as not_allowed, so it started no chain')
    await page.getByRole('link', { name: 'Open the decision' }).click()
    await textOf(panel(page)).toContain(decision)
  }
  const page = await view(`decisions?id=${decision.slice(0, 8)}`)
  await textOf(panel(page)).toContain(decision)
  await countOf(page.locator('.rows [aria-current=true]')).toBe(1)
})

test('each view opens at its top, and an unknown agent is named where its panel would be', async () => {
  const page = await view('map?agent=retail/orders')
  await page.setViewportSize({ width: 390, height: 500 })
  await region(page, 'Can reach').locator('li').first().waitFor()
  const scrolled = () => expect.poll(() => page.evaluate(() => scrollY))
  for (const [name, title] of [
    ['decisions', 'Decisions'],
    ['status', 'Status'],
    ['what-if', 'What if'],
  ]) {
    await page.evaluate(() => scrollTo(0, 100))
    await scrolled().toBeGreaterThan(0)
    await page.goto(`${address()}#${name}`)
    await textOf(page.locator('h1')).toBe(title)
    await scrolled().toBe(0)
  }
  await page.goto(`${address()}#map?agent=nope/x`)
  await textOf(page.locator('.access-graph > .empty')).toContain('no agent or server "nope/x"')
})

test('What if spells a policy file in one way', async () => {
  const page = await view('what-if?path=retail/storefront&path=retail/orders/place-order&path=finance/ledger/record')
  await textOf(region(page, 'Decision').locator('.changes')).toContain(`${world.path('policies/company.yaml')}:`)
  await page.goto(`${address()}#what-if?path=acme/buyer&path=retail/inventory/check-stock&scopes=inventory:read`)
  await textOf(region(page, 'Decision').locator('.rule')).toContain(`${world.path('policies/company.yaml')}:`)
})

test('rows stand still under the pointer and after Pause, and the page does not say Live', async () => {
  await send('reserve')
  const page = await view('decisions')
  await page.setViewportSize({ width: 1120, height: 800 })
  await connection(page).toBe('Live')
  const first = rows(page).first()
  await first.hover()
  await connection(page).toBe('Paused')
  const { y } = await first.boundingBox()
  await send('check-stock')
  await textOf(page.locator('.toolbar')).toContain('1 new')
  await first.getByRole('button').click()
  await textOf(panel(page).locator('h2')).toContain('not_allowed')
  expect((await first.boundingBox()).y).toBe(y)
  await page.locator('h1').hover()
  await textOf(first).toContain('check-stock')
  await connection(page).toBe('Live')

  await button(page, 'Pause').click()
  await send('reserve')
  await textOf(page.locator('.toolbar')).toContain('1 new')
  await connection(page).toBe('Paused')
  expect(await first.innerText()).toContain('check-stock')
  await button(page, 'Resume').click()
  await textOf(first).toContain('not_allowed')
  await connection(page).toBe('Live')
})

test('an MCP server is OK only once it has answered, and again once it has recovered', async () => {
  const page = await view('status')
  const state = (name) => textOf(region(page, 'Upstreams').locator('tr', { hasText: name }).locator('.badge'))
  await state(STOCK).toBe('No answer yet')
  const { ticket } = await walk(world, ['acme/buyer', 'retail/inventory/check-stock'])
  const raw = world.raw('retail/inventory', { ticket })
  const call = async () => (await raw.post('tools/call', { name: 'read-stock', arguments: { item: 'bolt' } })).status
  for (let round = 0; round < 2; round++) {
    world.stock.answerNext((response) => response.writeHead(500).end('broken'))
    expect(await call()).toBe(502)
    await state(STOCK).toBe('Last call failed')
    expect(await call()).toBe(200)
    await state(STOCK).toBe('OK')
  }
  await state(BOOKS).toBe('No answer yet')
  await state('retail/inventory').toBe('OK')
})

test('line numbers follow an edit that adds only comments', async () => {
  const page = await view(`decisions?id=${(await send('check-stock')).decision}`)
  const line = async () => Number(/company\.yaml:(\d+)/.exec(await panel(page).innerText())[1])
  const before = await line()
  world.write('policies/company.yaml', `# One\n# Two\n${readFileSync(world.path('policies/company.yaml'))}`)
  await expect.poll(line).toBe(before + 2)
})

test('a gateway that hangs is not Live', async () => {
  const page = await view('status')
  await connection(page).toBe('Live')
  const { child } = world.gateway
  onTestFinished(() => void child.kill('SIGCONT'))
  child.kill('SIGSTOP')
  await page.locator('.top .badge', { hasText: 'Not answering' }).waitFor()
  await textOf(page.locator('.tile', { hasText: 'Store' })).toContain('Unknown')
  child.kill('SIGCONT')
  await connection(page).toBe('Live')
})

test('after a restart, the empty feed and an old link say where the decisions are', async () => {
  const page = await view(`decisions?id=${(await send('reserve')).decision}`)
  await textOf(panel(page)).toContain('not_allowed')
  await world.restart()
  await textOf(page.locator('.empty')).toMatch(/since the gateway started.*started at [\d-]+ [\d:]+ UTC.*audit log/s)
  await page.reload()
  await textOf(panel(page)).toMatch(/does not hold that decision.*hopward explain/s)
  await send('reserve')
  await textOf(page.locator('.rows')).toMatch(/not_allowed.*started at .*audit log/s)
})
