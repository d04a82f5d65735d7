import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, test } from 'vitest'
import { newFolder } from '../onboarding/support.js'
import { button, region, textOf, useBrowser } from './console-browser.js'

const open = useBrowser()

const POLICY = `version: 1
tenants: shop
people:
  treasury: { issuer: corp, claims: { groups: treasury } }
agents:
  shop/app: { identity: { oauth: { issuer: corp, client: app, forPeople: true } }, startsChains: true }
  shop/orders: { dispatch: by-skill, skills: { place: { inputs: { amount: number }, mayCall: shop/office } } }
mcpServers:
  shop/office: { tools: { inbox: { marks: untrusted }, pay: { inputs: { amount: number } } } }
allow:
  inside: { from: shop/*, to: shop/* }
deny:
  misled: { from: "*", to: shop/office/pay, after: untrusted, within: 10m }
totals:
  one-order: { to: shop/office/pay, sum: amount, max: first.amount, startedAt: shop/orders/place }
require:
  checked: { to: shop/office/pay, approval: { by: treasury }, ask: opa }
tests:
  - path: [shop/app, shop/orders/place, shop/office/pay]
    first: { amount: 40 }
    spent: { one-order: 30 }
    inputs: { amount: 15 }
    expect: over_total
`

async function openReport(policy) {
  const folder = newFolder()
  writeFileSync(join(folder.cwd, 'policy.yaml'), policy)
  await folder.run('report', '--out', 'report.html')
  const page = await open(pathToFileURL(join(folder.cwd, 'report.html')).href)
  const says = (reason) => textOf(page.locator('.what-if').getByRole('status')).toMatch(new RegExp(`^${reason}`))
  return { page, says }
}

test('What if takes what a chain has done, and says what would lift each refusal', async () => {
  const { page, says } = await openReport(POLICY)

  await says('over_total')
  await textOf(region(page, 'Decision')).toContain('send at most 10 as amount')
  await page.getByLabel("The first call's amount").fill('45')
  await says('approval_pending')
  await page.getByRole('combobox', { name: 'Approval' }).selectOption('approved')
  await says('allow')
  await button(page, 'opa').click()
  await says('vetoed')
  await page.getByLabel('Already spent of one-order').fill('30.01')
  await says('over_total')
  await page.getByLabel('Minutes since another chain bore untrusted').fill('9')
  await says('denied')
  await page.getByLabel('Minutes since another chain bore untrusted').fill('11')
  await says('over_total')
  await button(page, 'untrusted').click()
  await says('denied')
})

test('Back undoes each edit in What if, and all the typing in one field is one edit', async () => {
  const { page } = await openReport(POLICY)
  const [chip, webhook, spent] = [button(page, 'opa'), page.getByLabel('Webhook'), page.getByLabel('Already spent')]
  const form = async () => [
    await chip.getAttribute('aria-pressed'),
    await webhook.inputValue(),
    await spent.inputValue(),
  ]
  await chip.click()
  await webhook.pressSequentially('https://a.test')
  await spent.fill('7')
  for (const before of [
    ['true', 'https://a.test', '30'],
    ['true', '', '30'],
    ['false', '', '30'],
  ]) {
    await page.goBack()
    await expect.poll(form).toEqual(before)
  }
})

test('What if cannot tell whether a typed text equals one that is not recorded, and can where none matters', async () => {
  const { page, says } = await openReport(
    POLICY.replaceAll('{ amount: number }', '{ amount: number, payee: string }')
      .replace(
        /checked: .*/,
        'same: { to: shop/office/pay, equal: { payee: first.payee }, startedAt: shop/orders/place }',
      )
      .replace(/tests:.*/s, ''),
  )
  const path = 'path=shop/app&path=shop/orders/place&path=shop/office/pay'
  await page.goto(
    `${page.url()}#what-if?${path}&input.amount=1&first.amount=1&input.payee=(not+recorded)&first.payee=(not+recorded)`,
  )
  await says('allow')
  await page.getByLabel('Input payee').fill('acme')
  await says('cannot tell')
  await textOf(region(page, 'Decision')).toContain("Type a value for the first call's payee.")
  await page.getByLabel("The first call's payee").fill('other')
  await says('not_matching')
})
