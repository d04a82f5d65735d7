import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { afterAll, expect, test } from 'vitest'
import { parse } from 'yaml'
import { hopward } from '../support/cli.js'
import { toYaml } from '../support/world.js'
import { button, countOf, HOSTILE, region, textOf, tile, useBrowser } from './console-browser.js'

const open = useBrowser()
const dir = mkdtempSync(join(tmpdir(), 'hopward-report-'))
afterAll(() => rmSync(dir, { recursive: true }))

const DEMO = 'policies/demo.yaml'
const demo = () => parse(readFileSync(DEMO, 'utf8'))

async function report(policy, args = [], options = {}) {
  const [file, out] = [join(dir, 'policy.yaml'), join(dir, 'report.html')]
  writeFileSync(file, toYaml(policy))
  rmSync(out, { force: true })
  await hopward(['report', '--policies', file, '--out', out, ...args])
  return open(pathToFileURL(out).href, options)
}

test('a report opens from disk with its map, grants and results', async () => {
  const policy = demo()
  policy.allow['purchasing-pays'].why = HOSTILE
  delete policy.allow['inventory-keeps-stock'].why
  const page = await report(policy)
  await button(page, 'acme/buyer').click()
  expect(await region(page, 'Can reach').locator('strong').allInnerTexts()).toEqual([
    'retail/inventory/check-stock',
    'retail/stock-db/read-stock',
  ])
  expect(await page.locator('.link.crossing').count()).toBe(3)
  await textOf(page.locator('.hint')).toBe('8 permitted caller–target pairs, 3 across tenants')
  await textOf(region(page, 'Cross-tenant grants')).toContain(HOSTILE)
  await textOf(region(page, 'Cross-tenant grants')).toMatch(/allow\.inventory-keeps-stock.*acme\s+None given/s)
  await textOf(tile(page, 'Cross-tenant grants')).toMatch(/4\s+1 without a reason/)
  await textOf(region(page, 'Tests')).toMatch(/Scopes\s+orders:write\s+Inputs\s+item: "kettle", amount: 10001/)
  await countOf(region(page, 'Never rules').getByText('Proved', { exact: true })).toBe(2)
  await countOf(region(page, 'Tests').getByText('Passed')).toBe(policy.tests.length)
})

test('it shows a broken promise, a failed test, and access gained and lost', async () => {
  const policy = demo()
  policy.allow['acme-checks-stock'].to = ['retail/inventory']
  delete policy.allow['orders-take-payment']
  const page = await report(policy, ['--against', DEMO])
  await textOf(region(page, 'Never rules')).toMatch(/Broken\s+acme\/buyer.*write-stock/s)
  await textOf(region(page, 'Never rules')).toContain('The gateway still refuses the call')
  expect((await region(page, 'Tests').locator('.badge').allInnerTexts()).join(' ')).toMatch(/^(Failed )+(Passed ?)+$/)
  const { code, stdout } = await hopward([
    'report',
    '--policies',
    join(dir, 'policy.yaml'),
    '--out',
    join(dir, 'b.html'),
  ])
  expect(code).toBe(1)
  expect(stdout).toMatch(/policy\.yaml:\d+.*never\.partners-write-no-stock.*expected allow.*`hopward check`/s)
  await textOf(region(page, 'Access gained')).toMatch(/acme\/buyer\s+retail\/inventory\/reserve/)
  await textOf(region(page, 'Access lost')).toMatch(/retail\/storefront\s+finance\/payments\/charge/)
})

test('what if compares text inputs by the same digest as the gateway', async () => {
  const policy = demo()
  policy.require['large-orders'].when = { item: { oneOf: ['crème brûlée'] } }
  const page = await report(policy)
  const verdict = region(page, 'Decision').getByRole('status')
  await textOf(verdict).toMatch(/^allow/)
  await page.getByLabel('Input item').fill('crème brûlée')
  await textOf(verdict).toMatch(/^missing_scope/)
})

test('it follows the theme, and prints light without its controls', async () => {
  const page = await report(demo(), [], { colorScheme: 'dark' })
  const red = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).color)))
  expect(await red()).toBeGreaterThan(200)
  await page.emulateMedia({ media: 'print' })
  expect(await red()).toBeLessThan(50)
  expect(await page.locator('input:visible, button:visible').count()).toBe(0)
})

test('200 agents start as tenants, and open by expanding or by search', async () => {
  const tenants = ['cards', 'loans', 'risk', 'treasury']
  const agents = {}
  const allow = {}
  for (const tenant of tenants) {
    for (let at = 0; at < 50; at++) {
      const mayCall = [1, 2, 3].map((step) => `${tenant}/agent-${(at + step) % 50}`)
      agents[`${tenant}/agent-${at}`] = { skills: { work: { mayCall } } }
    }
    allow[tenant] = { from: [`${tenant}/*`], to: [`${tenant}/*`] }
  }
  const page = await report({ version: 1, tenants, agents, allow })
  const boxes = page.locator('.box')
  await countOf(boxes).toBe(4)
  await button(page, 'Tenant risk').click()
  await countOf(boxes).toBe(53)
  await page.getByLabel('Search the map').fill('agent-49')
  await countOf(boxes).toBe(4)
  await button(page, 'loans/agent-49').click()
  await countOf(boxes).toBe(7)
  await textOf(region(page, 'Permitted, but in no chain')).toContain('loans/agent-5/work')
  await page.getByLabel('Search the map').fill('nobody')
  await page.getByText('Nothing matches').waitFor()
})

test('an empty policy says so', async () => {
  const page = await report({ version: 1, tenants: ['retail'] })
  await page.getByText('No agents yet').waitFor()
  await textOf(region(page, 'Tests')).toContain('no tests')
})

test('the tiles count a removed never rule and a raised threshold', async () => {
  const policy = demo()
  delete policy.never['partners-move-no-money']
  policy.require['large-orders'].when.amount.above = 50_000
  const page = await report(policy, ['--against', DEMO])
  await textOf(tile(page, 'Access gained')).toMatch(/gained\s+0/)
  await textOf(tile(page, 'Other widenings').and(page.locator('.warn'))).toMatch(/2\s+2 settings, 0 new routes/)
})

test('the map marks those whom a deny rule blocks', async () => {
  const deny = {
    leak: { from: ['retail/storefront'], to: ['*'], why: HOSTILE },
    freeze: { from: ['*'], to: ['finance/payments/charge'] },
    over: { from: ['acme/buyer'], to: ['*'], until: '2020-01-01T00:00:00Z' },
  }
  const page = await report({ ...demo(), deny })
  await button(page, 'retail/storefront').click()
  expect((await page.locator('[data-blocked=true]').allTextContents()).sort()).toEqual([
    'paymentsPartly blocked',
    'storefrontBlocked',
  ])
  await textOf(page.getByLabel('Chosen agent')).toMatch(/deny\.leak.*refuses calls from retail\/storefront to \*/s)
  await button(page, 'Tenant retail').click()
  await expect.poll(() => button(page, 'Tenant retail').textContent()).toContain('1 of 5 under a deny')
})

test('Tab crosses the map from left to right, a tenant at a time', async () => {
  const page = await report(demo())
  await button(page, 'Tenant acme').focus()
  const visited = []
  for (let step = 0; step < 9; step++) {
    await page.keyboard.press('Tab')
    visited.push(await page.evaluate(() => document.activeElement.ariaLabel))
  }
  expect(visited.slice(0, 5)).toEqual([
    'acme/buyer',
    'Tenant retail',
    'retail/storefront',
    'retail/orders',
    'retail/inventory',
  ])
  expect(visited.slice(7)).toEqual(['Tenant finance', 'finance/payments'])
})

test("the manual names the report's views as the page does", async () => {
  const page = await report(demo(), ['--against', DEMO])
  const rows = readFileSync('docs/console.md', 'utf8')
    .replace(/\[(.+?)\]\(.+?\)/g, '$1')
    .matchAll(/^\| ([^|]+) \|[^|]+\| ✓ \|/gm)
  const links = page.getByRole('navigation').getByRole('link')
  await expect.poll(async () => (await links.allInnerTexts()).sort()).toEqual([...rows].map(([, name]) => name).sort())
})
