import { pathToFileURL } from 'node:url'
import { beforeAll, expect, test } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { approvalsConfig } from '../support/approvals.js'
import { hopward } from '../support/cli.js'
import { forkedChain, forkedPolicy } from '../support/forked-chain.js'
import { useWorld } from '../support/world.js'
import { button, countOf, HOSTILE, region, textOf, useBrowser } from './console-browser.js'

const token = newSecret()
const world = useWorld({
  policy: forkedPolicy,
  config(config) {
    approvalsConfig({ hold: '0s' })(config)
    config.console = { port: 0, token: digestSecret(token) }
  },
})
const open = useBrowser()

let ids
beforeAll(async () => {
  ids = await forkedChain(world, { person: HOSTILE, why: HOSTILE })
})

async function openChain(id, options) {
  const { consolePort } = world.gateway.logs.find((entry) => entry.message === 'listening')
  return open(`http://127.0.0.1:${consolePort}/#chain?id=${encodeURIComponent(id)}&token=${token}`, options)
}

async function expectChain(page) {
  await textOf(region(page, 'Who asked')).toContain(HOSTILE)
  const calls = region(page, 'Calls')
  for (const [at, charge] of ids.charges.entries()) {
    const below = calls.locator('li', { hasText: charge }).last().locator('li')
    await textOf(below).toContain(ids.entries[at])
    await textOf(below).toMatch(/finance\/ledger\/record\s+allow\s+task completed in .*\d\d:\d\d:\d\d/s)
  }
  await textOf(calls.locator('li', { hasText: ids.refused }).last()).toContain('over_total')
  await textOf(region(page, 'Marks')).toMatch(/untrusted\s+retail\/orders\/place-order/)
  await textOf(region(page, 'Totals')).toMatch(/totals.charges\s+2\s+2\s+2/)
  await textOf(region(page, 'Approvals')).toContain(`approved by u-boss (${HOSTILE}), used`)
  await textOf(page.locator('.command code')).toBe(`hopward revoke --chain ${ids.chainId}`)
}

test('the offline file shows a chain, loads nothing, and fits a phone', async () => {
  const out = world.path('chain.html')
  const { stdout } = await hopward(['audit', 'chain', ids.chainId, world.path('audit.jsonl'), '--out', out])
  expect(stdout).toBe(`Wrote ${out}: 7 calls.\n`)
  const page = await open(pathToFileURL(out).href, { viewport: { width: 390, height: 800 } })
  await expectChain(page)
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390)
})

test('the console shows a chain by its address, leads to its decisions, and gives a command that revokes it', async () => {
  const page = await openChain(ids.chainId, { permissions: ['clipboard-read', 'clipboard-write'] })
  await expectChain(page)
  await textOf(page.getByRole('note')).toContain('This may be only part of the chain')
  await page.getByRole('link', { name: ids.refused }).click()
  await textOf(page.getByLabel('Chosen decision')).toContain(ids.refused)
  await page.goBack()
  await page.getByLabel('Chain id').fill(ids.refused)
  await page.reload()
  await expectChain(page)

  await button(page, 'Copy').click()
  await textOf(page.getByRole('status')).toBe('Copied')
  const [, ...args] = (await page.evaluate(() => navigator.clipboard.readText())).split(' ')
  expect((await hopward(args, { cwd: world.dir })).stdout).toContain(`Revoked chain ${ids.chainId}`)
})

test("a chain that the replica has forgotten can still be revoked, and an address's text makes no command", async () => {
  await world.restart()
  const page = await openChain(ids.chainId)
  await textOf(page.locator('.empty')).toContain('remembers no call of that chain')
  await textOf(page.locator('.command code')).toContain(ids.chainId)
  await page.getByLabel('Chain id').fill(`${ids.chainId}; touch x`)
  await countOf(page.locator('.command')).toBe(0)
  expect(await page.getByRole('note').innerText()).not.toContain('touch')
})
