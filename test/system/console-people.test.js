import { readFileSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { hopward } from '../support/cli.js'
import { toYaml, useWorld } from '../support/world.js'
import { orderAs, withPeople } from '../workbench/people-world.js'
import { button, countOf, HOSTILE, region, textOf, useBrowser } from './console-browser.js'

const token = newSecret()
const world = useWorld({
  policy: withPeople,
  config: (config) => Object.assign(config, { console: { port: 0, token: digestSecret(token) } }),
})
const open = useBrowser()
const example = () => parse(readFileSync('policies/examples/on-behalf.yaml', 'utf8'))

async function report(policy, old = policy) {
  world.write('new.yaml', toYaml(policy))
  world.write('old.yaml', toYaml(old))
  const [out, current, against] = ['report.html', 'new.yaml', 'old.yaml'].map((name) => world.path(name))
  await hopward(['report', '--policies', current, '--against', against, '--out', out])
  return open(pathToFileURL(out).href)
}

test('decisions show their person as text, are found by person and set, and open in What if', async () => {
  await (await orderAs(world, 'u-7001', ['treasury']))()
  await (await orderAs(world, HOSTILE, []))()
  const { consolePort } = world.gateway.logs.find((entry) => entry.message === 'listening')
  const page = await open(`http://127.0.0.1:${consolePort}/#token=${token}`)
  await page.getByRole('link', { name: 'Decisions' }).press('Enter')
  const rows = page.locator('tbody tr')
  await rows.filter({ hasText: 'missing_person' }).getByRole('button').click()
  await textOf(page.getByLabel('Chosen decision')).toContain(HOSTILE)
  await textOf(page.getByLabel('Sets of people')).toMatch(/treasury\s+no\s+because the first token did not hold/)

  for (const query of ['u-7001', 'treasury']) {
    await page.getByLabel('Filter decisions').fill(query)
    await countOf(rows).toBe(2)
    await countOf(rows.filter({ hasText: 'for u-7001 (treasury)' })).toBe(2)
  }
  await rows.first().getByRole('button').click()
  await textOf(page.getByLabel('Chosen decision')).toMatch(/Person\s+u-7001.*Their sets\s+treasury/s)
  await button(page, 'Open in What if').click()
  await textOf(page.getByRole('status')).toMatch(/^allow/)
  await textOf(page.getByLabel('Sets of people')).toMatch(/treasury\s+yes\s+because you chose this set/)
  await button(page, 'treasury').click()
  await textOf(page.getByRole('status')).toMatch(/^missing_person/)
  await textOf(region(page, 'Decision')).toContain('have a person in treasury start the chain')
  await page.getByLabel("Sets that the chain's person is in").fill('tresury')
  await textOf(page.locator('.empty')).toContain('did you mean "treasury"')
  // No set is offered for a first caller whose chains have no person.
  await page.getByLabel('First caller').fill('acme/buyer')
  await countOf(button(page, 'treasury')).toBe(0)
})

test('the report lists the sets, and says which people each rule and path needs', async () => {
  const policy = example()
  policy.people.leavers.subjects.push(HOSTILE)
  policy.never = { none: { from: '*', reaches: 'office/payments/balance', people: 'contractors' } }
  const page = await report(policy)
  const sets = page.locator('#people')
  await textOf(sets).toMatch(/treasury.*corp\s+groups: "treasury"\s+allow.some-pay\s+require.large-payments/s)
  await textOf(sets).toContain(HOSTILE)
  await textOf(region(page, 'Deny rules')).toMatch(/deny.left.*for people in leavers/s)
  await textOf(region(page, 'Grants within a tenant')).toContain('for people in buyers or treasury')
  await textOf(region(page, 'Never rules')).toMatch(/for people in contractors.*Broken.*asked by contractors/s)
  await textOf(region(page, 'Tests')).toMatch(/People\s+treasury, contractors/)

  // A deny of everything for some people blocks no agent.
  await textOf(page.locator('.access-graph')).toContain('permitted')
  await countOf(button(page, 'office/assistant')).toBe(1)
  await countOf(page.locator('[data-blocked=true]')).toBe(1)
  await countOf(page.locator('path.link title', { hasText: 'pay is only for people in buyers or treasury' })).toBe(1)
  await button(page, 'office/payments').press('Enter')
  await textOf(region(page, 'Can be reached by')).toContain('asked by (buyers or treasury) and not contractors')
})

test('the report shows whom a wider rule lets in', async () => {
  const old = example()
  old.allow['some-pay'].people = 'treasury'
  const page = await report(example(), old)
  await textOf(region(page, 'Access gained')).toMatch(/asked by buyers.*allow.some-pay/s)
  expect(await region(page, 'Changed rules').innerText()).toContain('for people in buyers or treasury')
})

test('the report shows marks, totals, the calls that break a never, and the guards of a path', async () => {
  const policy = parse(readFileSync('policies/examples/no-leak.yaml', 'utf8'))
  policy.deny['no-leak'].within = '5m'
  policy.totals = { 'one-mail': { to: 'office/tools/send-mail', max: 1 } }
  const page = await report(policy)
  await textOf(region(page, 'Never rules')).toMatch(
    /Broken.*read-salaries.*marks confidential.*read-inbox.*marks untrusted.*send-mail/s,
  )
  await textOf(region(page, 'Deny rules')).toContain('after confidential and untrusted within 5m')
  await textOf(region(page, 'Marks')).toMatch(/untrusted\s+office\/tools\/read-inbox\s+deny.no-leak/)
  await textOf(region(page, 'Totals')).toContain('calls may reach 1 per chain')

  // A deny that waits for marks blocks no agent.
  await button(page, 'office/tools').click()
  await countOf(page.locator('[data-blocked=true]')).toBe(0)
  await textOf(page.getByLabel('Can be reached by')).toMatch(/marks the chain untrusted.*guard\s+totals.one-mail/s)
})
