import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { parse } from 'yaml'
import { largePolicy } from '../../bench/large-policy.js'
import { hopward } from '../support/cli.js'
import { toYaml } from '../support/world.js'
import { button, countOf, HOSTILE, region, textOf, useBrowser } from './console-browser.js'

const open = useBrowser()
const dirs = []
afterAll(() => {
  for (const dir of dirs) rmSync(dir, { recursive: true })
})

async function report(files) {
  const dir = mkdtempSync(join(tmpdir(), 'hopward-map-'))
  dirs.push(dir)
  for (const [name, document] of Object.entries(files)) writeFileSync(join(dir, name), toYaml(document))
  await hopward(['report', '--policies', dir, '--out', join(dir, 'report.html')])
  return pathToFileURL(join(dir, 'report.html')).href
}

let demo
let large
beforeAll(async () => {
  demo = await report({ 'policy.yaml': parse(readFileSync('policies/demo.yaml', 'utf8')) })
  large = await report(largePolicy())
}, 120_000)

async function follow(fragment) {
  const page = await open(demo)
  await page.goto(demo + fragment)
  return page
}

const PHONE = { viewport: { width: 375, height: 667 } }
const SLOW = { timeout: 60_000 }
const verdict = (page) => textOf(region(page, 'Decision').getByRole('status'))
const panel = (page) => page.getByLabel('Chosen agent')
const drawn = (page) => page.locator('.canvas[aria-busy=false] .map').waitFor()
const onScreen = (locator) =>
  expect.poll(() =>
    locator.evaluate((element) => {
      const { top, right, bottom, left } = element.getBoundingClientRect()
      return top >= 0 && left >= 0 && bottom <= innerHeight && right <= innerWidth
    }),
  )

test("the map's search, choice and tenants outlast a reload, and Back undoes each", async () => {
  const page = await open(demo)
  const search = page.getByLabel('Search the map')
  await button(page, 'Tenant finance').click()
  await search.pressSequentially('orders')
  await page.reload()
  expect(await search.inputValue()).toBe('orders')
  await button(page, 'retail/orders').click()
  const sent = await follow(new URL(page.url()).hash)
  await textOf(panel(sent).locator('h2')).toBe('retail/orders')
  await countOf(sent.locator('.box.folded')).toBe(1)
  await page.goBack()
  await countOf(panel(page)).toBe(0)
  expect(await search.inputValue()).toBe('orders')
  await page.goBack()
  await expect.poll(() => search.inputValue()).toBe('')
  await page.goBack()
  await button(page, 'finance/payments').waitFor()
})

test("the map's zoom outlasts a reload and Back, and a damaged one is ignored", async () => {
  const page = await open(demo)
  const width = () => page.locator('.map').evaluate((map) => map.getBoundingClientRect().width)
  const first = await width()
  await button(page, 'Zoom in').click()
  await expect.poll(width).toBeGreaterThan(first)
  const zoomed = await width()
  await page.reload()
  expect(await width()).toBe(zoomed)
  await button(page, 'Tenant finance').click()
  await countOf(page.locator('.map.fitted')).toBe(1)
  await page.goBack()
  await expect.poll(width).toBe(zoomed)
  await page.goto(`${demo}#map?zoom=-1`)
  await expect.poll(width).toBe(first)
})

test('the theme outlasts a reload, and is no part of a link', async () => {
  const page = await open(demo, { colorScheme: 'light' })
  await button(page, 'Switch between light and dark').click()
  await page.reload()
  await page.locator('html[data-theme=dark]').waitFor()
  expect(page.url()).toBe(demo)
})

test('an address that names no agent of the policy says so, as text', async () => {
  const page = await follow(`#map?agent=${encodeURIComponent(HOSTILE)}`)
  await textOf(page.locator('#map').getByRole('note')).toContain('no agent or server')
})

test("the demo's map opens whole on a laptop", async () => {
  const page = await open(demo, { viewport: { width: 1366, height: 768 } })
  await drawn(page)
  expect(await page.locator('.canvas').evaluate((one) => one.scrollWidth - one.clientWidth)).toBe(0)
})

test("the report's views keep the choice and the question, and a reload returns to the view", async () => {
  const page = await follow('#map?agent=retail/orders')
  await page.getByLabel('Input amount').fill('10001')
  await page.getByRole('link', { name: 'Never' }).click()
  const heading = region(page, 'Never rules').locator('h2')
  await onScreen(heading).toBe(true)
  const address = page.url()
  await page.goto('about:blank')
  await page.goto(address)
  await drawn(page)
  await onScreen(heading).toBe(true)
  await textOf(panel(page).locator('h2')).toBe('retail/orders')
  await verdict(page).toMatch(/^missing_scope/)
})

test("What if's whole question outlasts a reload", async () => {
  const page = await follow('#what-if')
  await button(page, 'Add a call').click()
  const typed = {
    'Call 2': 'finance/payments/charge',
    'Input amount': '15',
    "The first call's amount": '40',
    'Already spent of one-order': '30',
    Webhook: 'https://hooks.test/a?token=b&c=d+e#f',
  }
  for (const [label, text] of Object.entries(typed)) await page.getByLabel(label).fill(text)
  await verdict(page).toMatch(/^over_total/)
  await page.reload()
  await verdict(page).toMatch(/^over_total/)
  for (const [label, text] of Object.entries(typed)) expect(await page.getByLabel(label).inputValue()).toBe(text)
  await page.getByLabel("The last caller's work").selectOption('revoked')
  await page.reload()
  expect(await page.getByLabel("The last caller's work").inputValue()).toBe('revoked')
})

test('a damaged question still gets its form and an answer', async () => {
  const page = await follow('#what-if?path=retail/storefront&ended=soon&input.amount=%zz&scopes=orders:write')
  await page.getByLabel('Call 1').fill('retail/orders/place-order')
  await verdict(page).toMatch(/^\w*input/)
})

test('a webhook changes the decision and not the card', async () => {
  const page = await follow('#what-if')
  await page.getByLabel('Webhook').fill('https://elsewhere.test/hook')
  await verdict(page).toMatch(/^webhook_refused/)
  await textOf(region(page, 'Card')).toContain('place-order')
})

test('only a caller with a token is offered scopes', async () => {
  const page = await follow('#what-if')
  const form = region(page, 'The call')
  await button(form, 'orders:write').waitFor()
  await button(page, 'Add a call').click()
  await page.getByLabel('Call 2').fill('retail/inventory/reserve')
  await textOf(form).toMatch(/retail\/orders has no token.*holds inventory:write/)
  await countOf(form.locator('.chip').or(form.getByLabel('Scopes'))).toBe(0)
})

test('the cause and the suggested change come before the checks', async () => {
  const page = await follow('#what-if?path=acme/buyer&path=retail/inventory/reserve')
  await textOf(region(page, 'Decision')).toMatch(/smallest change.*checks, in order/is)
  await onScreen(page.locator('.cause')).toBe(true)
  await onScreen(page.locator('.changes')).toBe(true)
})

test("on a phone, a chosen agent's panel and the results of never rules are on the screen", async () => {
  const page = await open(demo, PHONE)
  await button(page, 'acme/buyer').click()
  await onScreen(region(page, 'Can reach').locator('h3')).toBe(true)
  await page.getByRole('link', { name: 'Never' }).click()
  await onScreen(region(page, 'Never rules').getByText('Proved', { exact: true }).first()).toBe(true)
})

test("on a phone, What if's outcome stays on the screen while the form is filled in", async () => {
  const page = await open(demo, { viewport: { width: 375, height: 500 } })
  await page.goto(`${demo}#what-if?path=acme/buyer&path=retail/inventory/reserve`)
  await drawn(page)
  await page.getByLabel('First caller', { exact: true }).evaluate((field) => field.scrollIntoView())
  await onScreen(page.locator('.verdict')).toBe(false)
  await textOf(page.locator('.verdict-cue')).toContain('not_allowed')
  await onScreen(page.locator('.verdict-cue')).toBe(true)
})

test('a search opens the tenant of the agent that it finds', async () => {
  const page = await follow('#map?closed=finance')
  await page.getByLabel('Search the map').fill('finance/pay')
  await page.keyboard.press('Enter')
  await countOf(page.locator('.box')).toBe(7)
  await countOf(page.locator('.box[aria-pressed=true]')).toBe(1)
  await button(page, 'Close').click()
  await countOf(panel(page)).toBe(0)
  await drawn(page)
  await countOf(button(page, 'finance/payments')).toBe(1)
})

test('with 1,000 agents the panel opens before its search ends, and Fit shows the whole map', async () => {
  const page = await open(large)
  await page.getByLabel('Search the map').fill('t0/worker-1')
  await page.evaluate(() => {
    window.states = new Set()
    new MutationObserver(() => states.add(document.querySelector('.panel')?.ariaBusy)).observe(document.body, {
      subtree: true,
      childList: true,
    })
  })
  await page.keyboard.press('Enter')
  await region(page, 'Can be reached by').locator('li').first().waitFor(SLOW)
  expect(await page.evaluate(() => [...states].filter(Boolean))).toEqual(['true', 'false'])

  const reached = region(page, 'Can reach')
  await button(reached, 'Show all').click()
  await countOf(reached.locator('.more')).toBe(0)
  await page.reload()
  await region(page, 'Can be reached by').locator('.more').waitFor(SLOW)
  await countOf(reached.locator('li')).toBe(Number(await reached.locator('h3 .badge').innerText()))

  await button(page, 'Close').click()
  await button(page, 'Tenant t19').waitFor(SLOW)
  await countOf(button(page, 't0/worker-1')).toBe(1)
  expect(page.url()).not.toContain('list.')
  const canvas = page.locator('.canvas')
  const hidden = () => canvas.evaluate((one) => one.scrollWidth - one.clientWidth + one.scrollHeight - one.clientHeight)
  expect(await hidden()).toBeGreaterThan(0)
  await button(page, 'Fit').click()
  await expect.poll(hidden).toBe(0)
  await page.reload()
  await button(page, 'Tenant t19').waitFor(SLOW)
  expect(await hidden()).toBe(0)
}, 180_000)
