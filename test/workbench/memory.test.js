// What `check`, `diff`, `who-can` and `reach` say of marks, totals, approvals and engines.
import { readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import { checkPolicy } from '../../dist/analysis/check.js'
import { diffPolicies, gainsAccess } from '../../dist/analysis/diff.js'
import { compile } from '../properties/policies.js'
import { toYaml } from '../support/world.js'
import { run } from './commands.js'

const example =
  (name) =>
  (...edits) => {
    const policy = parse(readFileSync(new URL(`../../policies/examples/${name}.yaml`, import.meta.url), 'utf8'))
    for (const edit of edits) edit(policy)
    return { ...policy, tests: [] }
  }
const [office, shop] = ['no-leak', 'bounded-payment'].map(example)
const check = (policy) => checkPolicy(compile(policy), Date.now())
const ASKED = 'office/portal → office/assistant'
const noLeak = (changes) => (policy) => Object.assign(policy.deny['no-leak'], changes)
const restarts = (name) => (policy) => Object.assign(policy.agents[name], { startsChains: true, unsafeRestart: true })

describe('check', () => {
  test('prints the calls that set each mark, and then the forbidden one', async () => {
    const { code, stdout } = await run(
      { 'p.yaml': toYaml(office(({ deny }) => delete deny['no-leak'])) },
      'check p.yaml',
    )
    expect(code).toBe(1)
    expect(stdout.replaceAll(', asked by anyone at corp', '')).toContain(
      `${ASKED} → office/tools/read-salaries (marks confidential), then ${ASKED} → office/tools/read-inbox (marks untrusted), then ${ASKED} → office/writer → office/tools/send-mail`,
    )
  })

  test.each([
    ['names fewer marks', noLeak({ after: 'untrusted' })],
    ['looks further back', noLeak({ within: '2h' })],
    ['names a caller that is on every path', noLeak({ from: 'office/writer' })],
  ])('counts a deny that %s', (_, edit) => expect(check(office(edit)).problems).toEqual([]))

  test.each([
    ['looks less far back', noLeak({ within: '30m' })],
    ['looks back only for a first caller', noLeak({ within: undefined })],
    ['will end', noLeak({ until: '2999-01-01' })],
    ['is on an earlier call', noLeak({ to: 'office/writer' })],
    ['waits for one more mark', ({ never }) => (never['strangers-get-no-salaries'].after = 'untrusted')],
    ['a restart gets past', restarts('office/writer')],
    [
      'a path avoids',
      noLeak({ from: 'office/writer' }),
      ({ allow }) => (allow.direct = { from: 'office/portal', to: 'office/tools/send-mail' }),
    ],
  ])('does not count a deny that %s', (_, ...edits) => {
    expect(check(office(...edits)).problems).toMatchObject([{ message: expect.stringContaining('the grants break') }])
  })

  test('does not count a deny that holds only for some people', () => {
    const people = { temps: { issuer: 'corp', subjects: ['u1'] } }
    expect(check({ ...office(noLeak({ people: 'temps' })), people }).problems).toHaveLength(1)
  })

  test('proves a rule whose marks no one first caller can all set', () => {
    const apart = ({ agents, allow, deny }) => {
      delete deny['no-leak']
      agents['office/payroll'] = { identity: { spiffe: 'spiffe://corp.test/payroll' }, startsChains: true }
      agents['office/assistant'].skills.help.mayCall = ['office/tools/read-inbox', 'office/writer']
      allow.payroll = { from: 'office/payroll', to: ['office/tools/read-salaries', 'office/writer'] }
    }
    expect(check(office(apart)).problems).toEqual([])
    const observed = ({ mcpServers }) => (mcpServers['office/tools'].unsafeObserve = true)
    expect(check(office(apart, observed)).problems[0].fix).toContain('remove unsafeObserve from office/tools')
  })

  test.each([
    ['self-approval', 'can be of the issuer corp', shop(({ people }) => (people.treasury.issuer = 'bank'))],
    ['self-approval', 'a restart can drop', shop(restarts('shop/orders'))],
    ['restart', 'office/writer can restart a chain', office(restarts('office/writer'))],
    ['dead', 'no chain can start at', shop(({ totals }) => (totals['one-order'].startedAt = 'shop/payments'))],
    ['untested', 'totals.one-order', shop()],
    [
      'unused',
      'no rule names the mark sent',
      office(({ mcpServers }) => (mcpServers['office/tools'].tools['send-mail'].marks = 'sent')),
    ],
    [
      'no-person',
      'totals.daily',
      shop(({ agents, totals }) => {
        agents['shop/storefront'].identity.oauth.forPeople = false
        totals.daily = { to: 'shop/payments', max: 5, per: 'person', every: '1d' }
      }),
    ],
  ])('lints %s: %s', (lint, words, policy) => {
    expect(check(policy).lints).toContainEqual(
      expect.objectContaining({ lint, message: expect.stringContaining(words) }),
    )
  })

  test('a deny with after does not make a deny without it redundant', () => {
    const always = ({ deny }) => (deny.always = { from: '*', to: 'office/tools/send-mail' })
    const redundant = check(office(always)).lints.filter(({ lint }) => lint === 'redundant')
    expect(redundant).toMatchObject([{ message: 'deny.always already covers deny.no-leak' }])
  })
})

describe('diff', () => {
  const total = (changes) => shop(({ totals }) => Object.assign(totals['one-order'], changes))
  const rule = (name, changes) => shop((policy) => Object.assign(policy.require[name], changes))
  const widens = (before, after) => gainsAccess(diffPolicies(compile(before), compile(after), Date.now()))
  const tools = (edit) => office(({ mcpServers }) => edit(mcpServers['office/tools'].tools))

  test.each([
    ['a removed mark', tools((all) => (all['send-mail'].marks = 'untrusted')), office()],
    ['one more mark in after', office(noLeak({ after: 'untrusted' })), office()],
    ['a shorter within', office(), office(noLeak({ within: '30m' }))],
    ['a removed within', office(), office(noLeak({ within: undefined }))],
    ['a removed deny with after', office(), office(({ deny }) => delete deny['no-leak'])],
    ['an eased never', office(), office(({ never }) => (never['strangers-get-no-salaries'].within = '1m'))],
    ['a raised total', total({ max: 40 }), total({ max: 40.01 })],
    ['a removed total', shop(), shop(({ totals }) => delete totals['one-order'])],
    ['a total that covers less', total({ to: 'shop/*' }), shop()],
    ['a wider startedAt', shop(), total({ startedAt: 'shop/*' })],
    ['a dropped equal', shop(), rule('same-customer', { equal: undefined })],
    ['a dropped approval', shop(), shop((policy) => delete policy.require['four-eyes'])],
    ['a dropped engine', rule('four-eyes', { ask: 'opa' }), shop()],
    ['more approvers', shop(({ people }) => (people.treasury.claims.senior = true)), shop()],
  ])('%s is wider, and the reverse is not', (_, before, after) => {
    expect([widens(before, after), widens(after, before)]).toEqual([true, false])
  })

  test('a total that starts again from 0 is wider', async () => {
    const renamed = { ...shop(), totals: { renamed: shop().totals['one-order'] } }
    for (const after of [renamed, total({ per: 'tenant', every: '1d' })]) expect(widens(shop(), after)).toBe(true)
    const files = { 'a.yaml': toYaml(shop()), 'b.yaml': toYaml(total({ sum: undefined, max: 1 })) }
    const { code, stdout } = await run(files, 'diff a.yaml b.yaml --fail-on-gain')
    expect(code).toBe(1)
    expect(stdout).toMatch(/totals\.one-order +total, which starts again from 0 .* yes/)
  })

  test('dropping a marked tool is wider where its server is observed', () => {
    const observed = ({ mcpServers }) => (mcpServers['office/tools'].unsafeObserve = true)
    const reads = ({ mcpServers }) => (mcpServers['office/tools'].tools['read-feed'] = { marks: 'untrusted' })
    expect(widens(office(observed, reads), office(observed))).toBe(true)
  })

  test('dropping the marked skill of a free-text agent is wider', () => {
    const drafts = ({ agents }) => (agents['office/writer'].skills.draft = { marks: 'untrusted' })
    expect(widens(office(drafts), office())).toBe(true)
  })
})

describe('who-can and reach', () => {
  test('list a guarded call, with its guards', async () => {
    const { stdout } = await run({ 'policy.yaml': toYaml(shop()) }, 'reach shop/storefront')
    expect(stdout).toMatch(/shop\/payments\/charge .* require\.four-eyes, require\.same-customer, totals\.one-order\n/)
    expect(stdout).toMatch(
      /totals\.one-order \(policy\.yaml:\d+\): the sum of amount may reach first\.amount per chain/,
    )
  })

  test('say which marks a path sets, and which guards another path may avoid', async () => {
    const { json } = await run(
      { 'policy.yaml': toYaml(office(noLeak({ from: 'office/writer' }))) },
      'who-can office/tools --json',
    )
    expect(json).toMatchObject([
      { target: 'office/tools/read-inbox', marks: ['untrusted'], guards: [] },
      { target: 'office/tools/read-salaries', marks: ['confidential'], guards: [] },
      {
        target: 'office/tools/send-mail',
        guards: [
          { id: 'deny.no-leak', everyPath: false },
          { id: 'never.strangers-get-no-salaries', everyPath: true },
        ],
      },
    ])
  })
})
