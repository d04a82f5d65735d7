import { pathToFileURL } from 'node:url'
import { expect, test, vi } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { hopward } from '../support/cli.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'
import { aria, named, PATIENCE, textOf, useFirefox } from './firefox.js'

vi.setConfig({ testTimeout: PATIENCE })

const token = newSecret()
const world = useWorld({
  config: (config) => Object.assign(config, { console: { port: 0, token: digestSecret(token) } }),
})
const open = useFirefox()

const click = (page, role, name) => page.locator(aria(role, name)).click()

/** Types over what the field holds. */
async function type(page, label, text) {
  const field = await page.waitForSelector(`input${named(label)}`)
  await field.focus()
  await field.evaluate((input) => input.select())
  await page.keyboard.type(text)
}

async function expectMap(page) {
  const boxOf = async (name) => (await page.waitForSelector(aria('button', name))).boundingBox()
  const [caller, target] = [await boxOf('retail/storefront'), await boxOf('retail/orders')]
  expect(Math.min(caller.width, caller.height)).toBeGreaterThan(0)
  expect(caller.x + caller.width).toBeLessThan(target.x)
  await click(page, 'button', 'finance/payments')
  await textOf(page, aria('region', 'Can be reached by')).toContain('retail/storefront')
}

async function expectWhatIf(page) {
  const verdict = () => textOf(page, `${aria('region', 'Decision')} ${aria('status')}`)
  await type(page, 'First caller', 'acme/buyer')
  await type(page, 'Call 1', 'retail/inventory/reserve')
  await verdict().toContain('not_allowed')
  await type(page, 'Call 1', 'finance/payments/charge')
  await verdict().toContain('not_found')
}

test('in Firefox, the console signs in, draws the map, answers What if and shows a new decision', async () => {
  const { consolePort } = world.gateway.logs.find((entry) => entry.message === 'listening')
  const page = await open(`http://127.0.0.1:${consolePort}/`)
  await type(page, 'Console token', token)
  await page.keyboard.press('Enter')
  await expectMap(page)

  await click(page, 'link', 'What if')
  await expectWhatIf(page)

  await click(page, 'link', 'Decisions')
  await world.expectRefusal('not_allowed', () =>
    world.client('acme/buyer', 'retail/inventory').send(message('reserve')),
  )
  await click(page, 'button', 'acme/buyer to retail/inventory/reserve: not_allowed')
  await textOf(page, named('Chosen decision')).toContain('retail/inventory/reserve')
})

test('in Firefox, a report opens from disk, draws the map and answers What if', async () => {
  const out = world.path('report.html')
  expect(await hopward(['report', '--policies', 'policies/demo.yaml', '--out', out])).toMatchObject({ code: 0 })
  const page = await open(pathToFileURL(out).href)
  await expectMap(page)
  await expectWhatIf(page)
  await textOf(page, aria('region', 'Never rules')).toContain('Proved')
})
