import { test } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { walk } from '../support/chains.js'
import { useWorld } from '../support/world.js'
import { button, countOf, textOf, useBrowser } from './console-browser.js'

const token = newSecret()
const world = useWorld({
  config: (config) => Object.assign(config, { console: { port: 0, token: digestSecret(token) } }),
})
const open = useBrowser()

test('a printed feed names its filters, and keeps its times', async () => {
  await walk(world, ['retail/storefront', 'retail/orders/place-order', 'finance/payments/charge'])
  const { consolePort } = world.gateway.logs.find((entry) => entry.message === 'listening')
  const page = await open(`http://127.0.0.1:${consolePort}/#token=${token}`)
  await page.getByRole('link', { name: 'Decisions' }).click()
  await button(page, 'Allowed').click()
  await page.getByLabel('Filter decisions').fill('charge')
  await countOf(page.locator('tbody tr')).toBe(1)
  await page.emulateMedia({ media: 'print' })
  await textOf(page.locator('.feed')).toMatch(
    /Partial view.*“charge”. Only allowed calls. 1 of \d+ match.*\d\d:\d\d:\d\d/s,
  )
})
