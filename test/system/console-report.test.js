import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { afterAll, expect, test } from 'vitest'
import { parse } from 'yaml'
import { hopward } from '../support/cli.js'
import { toYaml } from '../support/world.js'
import { button, countOf, HOSTILE, region, textOf, useBrowser } from './console-browser.js'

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
  const page = await report(policy)
  await button(page, 'acme/buyer').click()
  expect(await region(page, 'Can reach').locator('strong').allInnerTexts()).toEqual([
    'retail/inventory/check-stock',
    'retail/stock-db/read-stock',
  ])
  expect(await page.locator('.link.crossing').count()).toBe(3)
  await textOf(region(page, 'Cross-tenant grants')).toContain(HOSTILE)
  await countOf(region(page, 'Never rules').getByText('Proved', { exact: true })).toBe(2)
  await countOf(region(page, 'Tests').getByText('Passed')).toBe(policy.tests.length)
})

test('it shows a broken promise, a failed test, and access gained and lost', async () => {
  const policy = demo()
  policy.allow['acme-checks-stock'].to = ['retail/inventory']
  delete policy.allow['orders-take-payment']
  const page = await report(policy, ['--against', DEMO])
  await textOf(region(page, 'Never rules')).toMatch(/Broken\s+acme\/buyer.*write-stock/s)
  await textOf(region(page, 'Tests')).toContain('Failed')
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
  await textOf(region(page, 'Can reach')).toContain('loans/agent-5/work')
  await page.getByLabel('Search the map').fill('nobody')
  await page.getByText('Nothing matches').waitFor()
})

test('an empty policy says so', async () => {
  const page = await report({ version: 1, tenants: ['retail'] })
  await page.getByText('No agents yet').waitFor()
  await textOf(region(page, 'Tests')).toContain('no tests')
})
