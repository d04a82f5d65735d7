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

const [FILE, OLD, OUT] = ['policy.yaml', 'old.yaml', 'report.html'].map((name) => join(dir, name))
const demo = () => parse(readFileSync('policies/demo.yaml', 'utf8'))
const range = (length) => Array.from({ length }, (_, at) => at)

function write(policy, old) {
  writeFileSync(FILE, toYaml(policy))
  if (old) writeFileSync(OLD, toYaml(old))
  return hopward(['report', '--policies', FILE, '--out', OUT, ...(old ? ['--against', OLD] : [])])
}

async function report(policy, old) {
  const { code } = await write(policy, old)
  return Object.assign(await open(pathToFileURL(OUT).href), { code })
}

async function printed(page, locator, pattern) {
  await page.emulateMedia({ media: 'print' })
  await textOf(locator).toMatch(pattern)
  await page.emulateMedia({ media: 'screen' })
}

/** Sixty first callers and forty skills, and one skill in another tenant. */
function crowd(allow) {
  const callers = range(60).map((at) => [`shop/app-${at}`, { startsChains: true }])
  const skills = Object.fromEntries(range(40).map((at) => [`skill-${at}`, {}]))
  const agents = {
    ...Object.fromEntries(callers),
    'shop/worker': { dispatch: 'by-skill', skills },
    'bank/vault': { skills: { open: {} } },
  }
  return { version: 1, tenants: ['shop', 'bank'], agents, allow }
}
const ALL = { from: ['shop/*'], to: ['shop/worker'] }

test('a test that names a missing skill shows, and nothing at the top is green', async () => {
  const policy = demo()
  policy.tests.push({ path: ['acme/buyer', 'retail/inventory/gone'], expect: 'allow' })
  const page = await report(policy)
  expect(page.code).toBe(1)
  await textOf(region(page, 'Problems')).toMatch(/fails its checks, with 1 problem.*gone/s)
  await textOf(region(page, 'Tests')).toMatch(/Not run.*gone/s)
  await textOf(tile(page, 'Tests passed').and(page.locator('.bad'))).toMatch(/passed\s+15\s+Some could not run/)
  await countOf(page.locator('.tile.good')).toBe(0)
})

test('a run that fails leaves no earlier report behind', async () => {
  expect((await write(demo())).code).toBe(0)
  const page = await report({ ...demo(), alow: {} })
  expect(page.code).toBe(2)
  await textOf(page.locator('body')).toMatch(/^No report/)
})

test('a printed map says what a search, a choice or a collapsed tenant leaves out', async () => {
  const page = await report(demo())
  const map = page.locator('#map')
  await countOf(page.locator('.box')).toBe(7)
  await countOf(page.getByText('Partial view')).toBe(0)
  await page.getByLabel('Search the map').fill('orders')
  await printed(page, map, /Partial view.*“orders” leaves 1 of 7/)
  await button(page, 'retail/orders').click()
  await printed(page, map, /Partial view.*retail\/orders is chosen/)
  await button(page, 'Tenant retail').click()
  await printed(page, map, /Partial view.*Collapsed tenants \(1 of 3\)/)
})

test('a printed list says when it is only the start', async () => {
  const page = await report(crowd({ all: { ...ALL, to: ['shop/worker/skill-0'] } }))
  await page.getByLabel('Search the map').fill('shop/worker')
  await page.keyboard.press('Enter')
  const list = region(page, 'Can be reached by')
  await printed(page, list, /Only the first 20 of 60 are shown/)
  await printed(page, page.locator('#map'), /Partial view.*Only the direct \w+ of shop\/worker/)
  await button(list, 'Show all').click()
  await countOf(list.locator('li')).toBe(60)
})

test.each([
  ['the demo', undefined, ['retail/storefront', 'retail/inventory', 'retail/orders', 'retail/purchasing']],
  ['its only first caller denied', { leak: { from: ['retail/storefront'], to: ['*'] } }, []],
])('the map and who-can agree on %s', async (_, deny, expected) => {
  const page = await report({ ...demo(), ...(deny && { deny }) })
  const { stdout } = await hopward(['who-can', 'finance/payments', '--policies', FILE, '--json', '--mid-chain'])
  expect(new Set(JSON.parse(stdout).map(({ caller }) => caller))).toEqual(new Set(expected))
  await button(page, 'finance/payments').click()
  const list = region(page, 'Can be reached by')
  await textOf(list.locator('h3 .badge')).toBe(String(expected.length))
  expect(await list.locator('strong').allInnerTexts()).toEqual(expected)
  await countOf(list.getByText('mid-chain')).toBe(expected.slice(1).length)

  await button(page, 'retail/orders').click()
  await textOf(region(page, deny ? 'Permitted, but in no chain' : 'Can reach')).toContain('finance/payments/charge')
  if (deny) await textOf(region(page, 'Can reach')).toContain('nothing')
  await countOf(page.locator('.link[data-idle=true]')).toBe(deny ? 4 : 0)
})

test('what if stops at a refused first call, and warns of a change that breaks a never rule', async () => {
  const policy = demo()
  policy.tests = [{ path: ['acme/buyer', 'retail/inventory/reserve', 'retail/stock-db/read-stock'], expect: 'allow' }]
  const page = await report(policy)
  const decision = region(page, 'Decision')
  await textOf(decision.getByRole('status')).toMatch(/^not_allowed/)
  await textOf(decision.getByRole('alert')).toMatch(/break never\.partners-write-no-stock.*reserve → .*write-stock/)
  await textOf(region(page, 'Card')).not.toContain('stock:read')
})

test('a flood of changes follows its causes, in groups that hide no lone change and count every row', async () => {
  const lone = { from: ['shop/app-59'], to: ['bank/vault'], crossTenant: true }
  const page = await report(crowd({ all: ALL, lone }), crowd({}))
  expect((await page.locator('.card h2').allInnerTexts()).slice(0, 3)).toEqual([
    'Changed settings',
    'Changed rules',
    'Access gained',
  ])
  await textOf(region(page, 'Changed rules')).toMatch(/added\s+allow\.all.*added\s+allow\.lone/s)
  await textOf(tile(page, 'Access gained')).toContain('2,401')
  const gained = region(page, 'Access gained')
  await textOf(gained).toContain('holds 2,000 of the 2,401 rows')
  await countOf(gained.locator('tr')).toBe(0)
  await printed(page, gained, /Partial view.*2,400 rows\s+not listed/s)
  await button(gained, 'shop → bank').click()
  await textOf(gained).toMatch(/shop\/app-59\s+bank\/vault\/open/)
  await button(gained, 'shop → shop').click()
  await countOf(gained.locator('tbody tr')).toBe(51)
  await printed(page, gained, /first 50 of 1,999.*401 more of these are not in this file/s)
  await button(gained, 'Show more').click()
  await page.reload()
  await countOf(gained.locator('tbody tr')).toBe(251)
})

test('an auditor sees every rule and reason, the rule behind a change or a failure, and dates as written', async () => {
  const [old, policy] = [demo(), demo()]
  old.deny = { hold: { from: ['retail/purchasing'], to: ['finance/*'] } }
  policy.deny = {
    hold: { ...old.deny.hold, until: '2999-03-01' },
    freeze: { from: ['retail/orders'], to: ['finance/*'], why: 'Fraud case' },
  }
  policy.require['large-orders'].why = HOSTILE
  policy.never['partners-move-no-money'].why = 'Board rule'
  Object.assign(policy.allow['storefront-sells'], { why: 'The shop', until: '2999-06-01T09:00:00+02:00' })
  const page = await report(policy, old)
  await textOf(region(page, 'Require rules')).toMatch(
    /large-orders.*place-order.*amount above 10000 needs orders:high/s,
  )
  await textOf(region(page, 'Require rules')).toContain(HOSTILE)
  await textOf(region(page, 'Never rules')).toContain('Board rule')
  await textOf(region(page, 'Grants within a tenant')).toMatch(/The shop\s+2999-06-01T09:00:00\+02:00/)
  await textOf(region(page, 'Access gained')).toMatch(
    /pay-supplier.*after 2999-03-01\s.*allow\.purchasing-pays.*Supplier invoices.*Call 3 was denied \(deny\.hold\)/s,
  )
  await textOf(region(page, 'Access lost')).toMatch(/charge.*Call 2 is now denied \(deny\.freeze\)/s)
  await textOf(region(page, 'Tests').locator('tbody tr').first()).toMatch(/Failed.*deny\.freeze.*Fraud case/s)
})
