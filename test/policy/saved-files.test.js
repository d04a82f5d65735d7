import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { loadConfig } from '../../dist/config/load.js'
import { compilePolicy } from '../../dist/policy/compile.js'
import { readPolicyFiles } from '../../dist/policy/read.js'
import { newFolder } from '../onboarding/support.js'
import { lineOf } from '../support/policy-files.js'

const POLICY = `version: 1
tenants: [shop]
agents:
  shop/till:
    startsChains: true
  shop/orders:
    dispatch: by-skill
    skills:
      place: { inputs: { amount: number, country: string } }
allow:
  sales:
    from: [shop/till]
    to: [shop/orders]
    until: 2099-03-31
require:
  large:
    to: [shop/orders/place]
    when:
      amount: { above: 10000 }
      country: { oneOf: [AQ, BV] }
    scopes: [large]
`
const GATEWAY =
  'publicUrl: http://127.0.0.1:8000\nlisten:\n  port: 8000\npolicies: .\nallowedOrigins: [https://a.test]\n'

const compile = (text, name = 'policy.yaml') => compilePolicy([{ name, bytes: Buffer.from(text) }])

function meaningOf({ policy, problems }) {
  expect(problems).toEqual([])
  const [{ from, to, until }] = policy.rules
  const [{ when, scopes }] = policy.parties.get('shop/orders').skills.get('place').requirements
  return { from, to, until: new Date(until).toISOString(), above: when[0][1].above, scopes }
}
const MEANING = {
  from: ['shop/till'],
  to: ['shop/orders'],
  until: '2099-04-01T00:00:00.000Z',
  above: 10_000,
  scopes: ['large'],
}

function loadGateway(text) {
  const file = join(newFolder().cwd, 'gateway.yaml')
  writeFileSync(file, text)
  return loadConfig(file)
}

describe.each([
  ['a BOM', (text) => `\ufeff${text}`],
  ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
  ['a leading ---', (text) => `---\n${text}`],
  ['all three', (text) => `\ufeff---\n${text}`.replaceAll('\n', '\r\n')],
  ['one name for a list', (text) => text.replace(/\[([^,\]]*)\]/g, '$1')],
  ['empty sections', (text, sections) => `${text}limits:\n${sections.join(':\n')}:\n`],
  ['a no-break space in a comment', (text) => `# from\u00a0a page\n${text}`],
])('with %s', (_, save) => {
  test('a policy means the same', () => {
    expect(meaningOf(compile(save(POLICY, ['deny', 'never', 'mcpServers', 'groups', 'tests'])))).toEqual(MEANING)
  })

  test('gateway.yaml means the same', async () => {
    expect(await loadGateway(save(GATEWAY, ['upstreams', 'issuers', 'trustDomains', 'audit']))).toMatchObject({
      publicUrl: 'http://127.0.0.1:8000',
      listen: { port: 8000 },
      allowedOrigins: ['https://a.test'],
    })
  })
})

test.each([
  ...['2099/3/31', '20990331', '31.03.2099', '3/31/2099', '31 Mar 2099', 'March 31st, 2099', '"2099-03-31"'].map(
    (day) => [day, MEANING.until],
  ),
  ['2099-03-31 17:00', '2099-03-31T17:00:00.000Z'],
  ['2099-03-31T17:00:00+02:00', '2099-03-31T15:00:00.000Z'],
  ['31 March 2099, 5:00 pm', '2099-03-31T17:00:00.000Z'],
])('until: %s ends at %s', (written, moment) => {
  expect(meaningOf(compile(POLICY.replace('2099-03-31', written))).until).toBe(moment)
})

test("a mounted ConfigMap's files are read once", async () => {
  const { cwd } = newFolder()
  mkdirSync(join(cwd, '..2099_01_01'))
  writeFileSync(join(cwd, '..2099_01_01/policy.yaml'), POLICY)
  symlinkSync('..2099_01_01', join(cwd, '..data'))
  symlinkSync('..data/policy.yaml', join(cwd, 'policy.yaml'))
  expect(meaningOf(compilePolicy(await readPolicyFiles(cwd)))).toEqual(MEANING)
})

test.each([
  ['10000', '10,000', /comma splits the number.*without separators/],
  ['{ above: 10000 }', '\n        above: 10,000', /the text "10,000".*without separators/],
  ['{ above: 10000 }', '{ oneOf: [10,000] }', /comma splits the number.*without separators/],
  ['{ above: 10000 }', '{ oneOf: [1,500] }', /comma splits the number.*space after/],
  ['10000', '10.000', /"10.000" is ambiguous/],
  ['2099-03-31', '03/04/2099', /ambiguous: the day or the month.*year first/],
  ['2099-03-31', '31/03/99', /no four-digit year/],
  ['2099-03-31', '2099-02-30', /not a day of the calendar/],
  ['    until: 2099-03-31', '    to: shop/till', /"to" is repeated.*line 13/],
  ['    until: 2099-03-31', '    [until]: 2099-03-31', /a key must be text, not a list or a mapping/],
  ['version: 1', '```yaml\nversion: 1', /Markdown fence/],
  ['tenants: ', 'tenants:\u00a0', /U\+00A0.*ordinary space/],
  ['    until', '\u00a0\u00a0\u00a0\u00a0until', /U\+00A0.*ordinary space/],
  ['AQ, BV', 'AQ,\u00a0BV', /U\+00A0.*ordinary space/],
  ['AQ, BV', 'AQ, BV\u200b', /U\+200B/],
  ['AQ, BV', 'AQ, “BV”', /curly quote.*straight/],
  ['    until', '\tuntil', /indent with spaces/],
])('%j written as %j is refused, with its line and cause', (right, wrong, cause) => {
  const text = POLICY.replace(right, wrong)
  const { policy, problems } = compile(text)
  expect(policy).toBeUndefined()
  expect(`${problems[0].message} ${problems[0].fix}`).toMatch(cause)
  expect(problems[0].line).toBe(lineOf(text, wrong.replace(/^\n/, '')))
})

test('prose and quoted text may hold any of those characters', () => {
  const text = POLICY.replace('    until', '    why: “Checkout”:\u00a010,000 a day\n    until').replace('BV', '"“BV”"')
  expect(compile(text).policy.rules[0].why).toBe('“Checkout”:\u00a010,000 a day')
})

test('in JSON, a comma between numbers only ever separates them', () => {
  const text = '{"version":1,"tests":[{"path":["a/b","a/c"],"inputs":{"ids":[100,200]},"expect":"allow"}]}'
  expect(compile(text, 'policy.json').problems).toEqual([])
})

test.each([
  ['port: 8000', 'port: 8,000', /:3:3: .*whole number/],
  ['port: 8000', 'port: 8000\n  port: 8001', /:4:3: .*"port" is repeated/],
  ['publicUrl: ', 'publicUrl:\u00a0', /:1:11: .*U\+00A0/],
])('in gateway.yaml, %j written as %j is refused', async (right, wrong, cause) => {
  await expect(loadGateway(GATEWAY.replace(right, wrong))).rejects.toThrow(cause)
})
