import { pathToFileURL } from 'node:url'
import { beforeAll, expect, test } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { approvalsConfig, approver } from '../support/approvals.js'
import { hopward } from '../support/cli.js'
import { forkedChain, forkedPolicy } from '../support/forked-chain.js'
import { message, order } from '../support/messages.js'
import { PORTAL, TREASURY } from '../support/people-world.js'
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

async function openView(fragment, options) {
  const { consolePort } = world.gateway.logs.find((entry) => entry.message === 'listening')
  return open(`http://127.0.0.1:${consolePort}/#${fragment}&token=${token}`, options)
}

const openChain = (id, options) => openView(`chain?id=${encodeURIComponent(id)}`, options)

async function expectChain(page) {
  await textOf(region(page, 'Who asked')).toContain(HOSTILE)
  const calls = region(page, 'Calls')
  for (const [at, charge] of ids.charges.entries()) {
    const below = calls.locator('li', { hasText: charge }).last().locator('li')
    await textOf(below).toContain(ids.entries[at])
    await textOf(below).toMatch(/finance\/ledger\/record\s+allow\s+task completed in .*\d\d:\d\d:\d\d/s)
  }
  await textOf(calls.locator('li', { hasText: ids.refused }).last()).toContain('over_total')
  await textOf(calls).toMatch(/answered after .*, with the task waiting for input/)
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

  const orders = world.caller('retail/orders', { ticket: world.received('retail/orders').ticket })
  const stopped = await world.expectRefusal('revoked', () => orders.send('finance/payments', message('charge')))
  const notice = `A revocation has stopped calls of this chain, first at ${(await world.audit.find(stopped.decision)).time}.`
  await textOf(page.getByRole('alert')).toBe(notice)
  expect(await region(page, 'Revoke').innerText()).not.toContain('To stop this chain')
  expect((await hopward(['audit', 'chain', ids.chainId, world.path('audit.jsonl')])).stdout).toContain(notice)
})

test('the feed names who approved, rejected or was refused, finds them, and leads to the chain', async () => {
  const portal = world.caller(PORTAL, { person: 'u-asker', claims: TREASURY })
  const ask = (request) => world.expectRefusal('approval_pending', () => portal.send('retail/orders', request))
  const request = order(600)
  const id = (await ask(request)).headers['hopward-approval']
  const chief = approver(world, { person: 'u-chief', claims: TREASURY })
  const refused = await approver(world, { person: 'u-intern', claims: {} }).approve(id)
  await approver(world, { person: 'u-astray', claims: TREASURY }, 'another-client').approve(id)
  const read = await chief.caller.request(`/approvals/${id}`)
  await chief.approve(id)
  const again = await chief.approve(id)
  for (const { decision } of [refused, read, again])
    expect(await world.audit.find(decision)).toMatchObject({ target: 'retail/orders', skill: 'place-order' })
  expect(refused.text).not.toContain('retail/orders')
  const { chainId } = await world.audit.find((await portal.send('retail/orders', request)).decision)
  await chief.reject((await ask(order(700))).headers['hopward-approval'], 'Too much')

  const page = await openView('decisions?q=unidentified', { viewport: { width: 390, height: 800 } })
  const rows = page.locator('.rows tbody tr')
  for (const [query, row] of [
    ['unidentified', /403\s+unidentified\s+claims to be another-client/],
    ['u-astray', /403\s+unidentified/],
    ['u-chief approved', /approved\s+u-chief\s+as approver \(.*treasury.*\)\s+retail\/orders\/place-order/],
    ['approver rejected', /rejected\s+u-chief/],
    [`${id} u-intern`, /not_allowed\s+403\s+u-intern\s+as approver.*\s+retail\/orders\/place-order/],
  ]) {
    await page.getByLabel('Filter decisions').fill(query)
    await expect.poll(() => rows.allInnerTexts(), { message: query }).toEqual([expect.stringMatching(row)])
  }
  const count = page.locator('.toolbar .hint')
  expect(await count.evaluate((one) => one.scrollWidth - one.clientWidth), 'the count is whole on a phone').toBe(0)
  for (const part of [rows.getByText('retail/orders/place-order'), page.getByRole('link', { name: 'Status' })])
    expect(await part.evaluate((one) => one.getBoundingClientRect().right)).toBeLessThanOrEqual(390)
  await rows.getByRole('button').click()
  await page.getByRole('link', { name: 'Open the whole chain' }).click()
  await textOf(page.locator('.command code')).toContain(chainId)
  await textOf(region(page, 'Calls')).toContain('u-intern tried to decide the request')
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
