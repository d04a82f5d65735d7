import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { test } from 'vitest'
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

test('What if takes what a chain has done, and says what would lift each refusal', async () => {
  const folder = newFolder()
  writeFileSync(join(folder.cwd, 'policy.yaml'), POLICY)
  await folder.run('report', '--out', 'report.html')
  const page = await open(pathToFileURL(join(folder.cwd, 'report.html')).href)
  const says = (reason) => textOf(page.locator('.what-if').getByRole('status')).toMatch(new RegExp(`^${reason}`))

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
