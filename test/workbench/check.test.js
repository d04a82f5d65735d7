import { describe, expect, test } from 'vitest'
import { lineOf } from '../support/policy-files.js'
import { ACME_PAYS, demo, letAcmeReserve, run } from './commands.js'

const check = (text, flags = '--json') => run({ 'policy.yaml': text }, `check policy.yaml ${flags}`)

describe.concurrent('never', () => {
  test('is proved for the demo', async () => {
    expect((await check(demo())).json).toMatchObject({ ok: true, never: { proved: 2, broken: 0 } })
  })

  test.each([
    ['by the grants', {}],
    ['even where a deny hides it', { stop: { from: ['acme/*'], to: ['retail/inventory/reserve'] } }],
  ])('is broken %s, at its line and with a shortest path', async (_, deny) => {
    const text = demo((policy) => letAcmeReserve(Object.assign(policy, { deny, tests: [] })))
    const { code, json } = await check(text)
    expect(json.never).toEqual({ proved: 0, broken: 2 })
    expect(json.problems[0]).toMatchObject({ line: lineOf(text, 'partners-move-no-money') })
    expect(json.problems[0].message).toContain(ACME_PAYS.replaceAll('>', '→'))
    expect(code).toBe(1)
  })

  test('becomes a GitHub annotation', async () => {
    const text = demo(letAcmeReserve)
    const { code, stdout } = await check(text, '--format github')
    expect(stdout).toContain(`::error file=policy.yaml,line=${lineOf(text, 'partners-move-no-money')},`)
    expect(code).toBe(1)
  })
})

describe.concurrent('lints', () => {
  const rule = (from, to, fields) => (policy) => Object.assign(policy.allow, { suspect: { from, to, ...fields } })
  const baseline = check(demo()).then(({ json }) => json.lints.map(({ message }) => message))

  test.each([
    ['dead', 'suspect:', rule('retail/purchasing', 'retail/orders')],
    ['redundant', 'suspect:', rule('retail/storefront', 'retail/inventory/reserve')],
    ['expired', 'suspect:', rule('retail/storefront', 'retail/purchasing', { until: '2020-01-31' })],
    ['untested', 'suspect:', rule('retail/storefront', 'retail/purchasing')],
    ['no-why', 'suspect:', rule('retail/storefront', 'finance/payments', { crossTenant: true })],
    ['no-why', 'suspect:', rule('retail/storefront', 'retail/purchasing', { for: ['acme'] })],
    ['unbacked', ' restock:', ({ agents }) => agents['retail/purchasing'].skills.restock.mayCall.push('retail/orders')],
    ['partial', 'acme-checks-stock:', ({ agents }) => delete agents['retail/inventory'].dispatch],
  ])('finds %s, at its line', async (lint, at, edit) => {
    const text = demo(edit)
    const known = await baseline
    const added = (await check(text)).json.lints.filter(({ message }) => !known.includes(message))
    expect(added).toContainEqual(expect.objectContaining({ lint, line: lineOf(text, at), fix: expect.any(String) }))
  })

  test('fail the check only with --strict', async () => {
    const text = demo(rule('retail/purchasing', 'retail/orders'))
    expect(await check(text, '--format text')).toMatchObject({ code: 0, stdout: expect.stringContaining('[dead]') })
    expect((await check(text, '--strict')).code).toBe(1)
  })

  test('do not call a rule dead because of an emergency deny', async () => {
    const text = demo((policy) => Object.assign(policy, { deny: { stop: { from: '*', to: '*' } }, tests: [] }))
    expect((await check(text)).json.lints.map(({ lint }) => lint)).not.toContain('dead')
  })
})

describe.concurrent('groups and tenant files', () => {
  const nameFor = (text) => `${/^tenant: (\w+)/.exec(text)?.[1].concat('.tenant') ?? 'team'}.yaml`
  const beside = (text) => run({ 'main.yaml': demo(), [nameFor(text)]: `version: 1\n${text}\n` }, 'check . --json')

  test('a group stands for its members, as callers and as targets', async () => {
    const { json } = await beside(`groups: { fronts: [retail/storefront], back: [retail/purchasing] }
allow: { direct: { from: group:fronts, to: group:back } }
tests:
  - { path: [retail/storefront, retail/purchasing/restock], expect: allow }
  - { path: [acme/buyer, retail/purchasing/restock], expect: not_found }`)
    expect(json).toMatchObject({ ok: true, problems: [] })
  })

  test("a tenant's file may open and guard what is its own", async () => {
    const { json } = await beside(`tenant: finance
agents: { finance/ledger: { skills: { read: {} } } }
allow: { books: { from: retail/storefront, to: finance/ledger, crossTenant: true, why: Reports } }
deny: { no-partners: { from: acme/*, to: finance/* } }`)
    expect(json).toMatchObject({ ok: true, problems: [] })
  })

  test.each([
    [
      'a misspelt group',
      'groups: { fronts: retail/storefront }\ndeny: { x: { from: group:front, to: "*" } }',
      /fronts/,
    ],
    ['a member that does not exist', 'groups: { fronts: retail/storefrnt }', /retail\/storefront/],
    ['a group inside a group', 'groups: { a: retail/storefront, b: group:a }', /group/],
    ["another tenant's agent", 'tenant: acme\nagents: { finance/mole: {} }', /acme/],
    ["a grant of another tenant's skill", 'tenant: acme\nallow: { x: { from: acme/*, to: finance/* } }', /acme/],
    ['a grant of everything', 'tenant: acme\nallow: { x: { from: acme/*, to: "*" } }', /acme/],
    [
      'a grant through a group',
      'tenant: acme\ngroups: { g: finance/* }\nallow: { x: { from: acme/*, to: group:g } }',
      /acme/,
    ],
    ['a deny between others', 'tenant: acme\ndeny: { x: { from: retail/*, to: finance/* } }', /acme/],
    ["limits in a tenant's file", 'tenant: acme\nlimits: { maxVisits: 9 }', /limits/],
  ])('refuses %s', async (_, text, cause) => {
    const { code, json } = await beside(text)
    expect(json.problems[0].file).toBe(nameFor(text))
    expect(`${json.problems[0].message} ${json.problems[0].fix}`).toMatch(cause)
    expect(code).toBe(1)
  })
})
