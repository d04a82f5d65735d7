import { describe, expect, test } from 'vitest'
import { toDecimal } from '../../dist/core/decimal.js'
import { numberOf } from '../../dist/core/json.js'
import { compilePolicy } from '../../dist/policy/compile.js'
import { decide } from '../../dist/policy/decide.js'
import { factsOf, runTests } from '../../dist/policy/described-call.js'
import { LastGood } from '../../dist/policy/fallback.js'
import { policyOrDenies } from '../../dist/policy/load.js'
import { memoryOf } from '../../dist/policy/memory.js'
import { run } from '../workbench/commands.js'
import { judge, outcome, policyWith, sourcesWith } from './tenants.js'

const OFFICE = `people:
  treasury: { issuer: corp, claims: { groups: treasury } }
agents:
  shop/app: { identity: { oauth: { issuer: corp, client: app, forPeople: true } }, startsChains: true }
  shop/orders:
    dispatch: by-skill
    skills:
      place: { inputs: { amount: number, customer: string }, mayCall: "*" }
      triage: { marks: untrusted, mayCall: "*" }
mcpServers:
  shop/office:
    unsafeObserve: true
    tools:
      salaries: { marks: confidential }
      mail: {}
      pay: { inputs: { amount: number } }
      customer: { inputs: { customer: string } }
    prompts: { brief: { marks: briefed } }
    resources: { wiki: { under: "wiki://", marks: internal } }
allow:
  orders: { from: shop/*, to: shop/orders }
`
const rule = (section, body) => `${section}:\n  a: { ${body} }\n`
const [MAIL, PAY, CUSTOMER] = ['mail', 'pay', 'customer'].map((tool) => `to: shop/office/${tool}`)
const PLACE = 'startedAt: shop/orders/place'
const office = (text, file = 'new.yaml') => policyWith({ 'office.yaml': OFFICE, [file]: text })

function mistakes(text, file = 'new.yaml') {
  const { problems, testProblems } = compilePolicy(sourcesWith({ 'office.yaml': OFFICE, [file]: text }))
  return [...problems, ...testProblems].map(({ message, fix }) => `${message}; ${fix}`)
}

const testOf = (keys) =>
  `tests:\n  - { path: [shop/front, shop/orders/place, shop/office/mail], ${keys}, expect: allow }`

test.each([
  [rule('deny', `from: "*", ${MAIL}, after: untrustd`), /nothing sets the mark "untrustd"; did you mean "untrusted"/],
  [rule('deny', `from: "*", ${MAIL}, after: []`), /after: needs at least one entry/],
  [rule('deny', `from: "*", ${MAIL}, after: "untrusted, confidential"`), /a mark is made of/],
  [rule('deny', `from: "*", ${MAIL}, within: 1h`), /names none; add `after`/],
  [rule('deny', `from: "*", ${MAIL}, after: untrusted, within: 32d`), /at most 31d/],
  [rule('allow', `from: "*", ${MAIL}, after: untrusted`), /unknown key "after"/],
  [rule('require', `${MAIL}, after: untrusted`), /demands nothing/],
  [rule('require', `${MAIL}, approval: { by: tresury }`), /unknown set of people "tresury"/],
  [rule('require', `${CUSTOMER}, equal: { customer: first.customer }`), /first.customer needs startedAt/],
  [rule('require', `${CUSTOMER}, equal: { customer: first.custom }, ${PLACE}`), /place has no input "custom"/],
  [rule('require', `${CUSTOMER}, equal: { client: person.sub }`), /customer has no input "client"/],
  [rule('require', `${CUSTOMER}, equal: { customer: first.amount }, ${PLACE}`), /never equal/],
  [rule('require', `${PAY}, equal: { amount: person.sub }`), /never equal/],
  [rule('require', `${PAY}, equal: { amount: 40 }`), /expected first.NAME or person.sub/],
  [rule('totals', `${PAY}, sum: amont, max: 1`), /no input "amont"; did you mean "amount"/],
  [rule('totals', `${CUSTOMER}, sum: customer, max: 1`), /a total needs a number/],
  [rule('totals', `${PAY}, sum: amount, max: first.amount`), /first.amount needs startedAt/],
  [rule('totals', `${PAY}, max: first.customer, ${PLACE}`), /a total needs a number/],
  [rule('totals', `${PAY}, max: first.amount, startedAt: shop/orders`), /triage has no input "amount"/],
  [rule('totals', `${PAY}, max: 1, per: person`), /per person needs a period/],
  [rule('totals', `${PAY}, max: 1, every: 1d`), /per chain .* has no period/],
  [rule('totals', `${PAY}, max: 1.5`), /counts calls/],
  [rule('totals', `${PAY}, max: -1`), /cannot be negative/],
  [rule('totals', `${PAY}, max: 10k`), /expected a number, or first.NAME/],
  [rule('totals', PAY), /max/],
  [testOf('marks: secret'), /nothing sets the mark "secret"/],
  [testOf('recentMarks: { secret: 1m }'), /nothing sets the mark "secret"/],
  [testOf('spent: { daily: 1 }'), /no total "daily"/],
  [testOf('first: { amont: 1 }'), /place has no input "amont"/],
  [testOf('first: { amount: lots }'), /is of type number/],
  [testOf('vetoedBy: opa'), /no rule asks the engine "opa"/],
  [testOf('subject: u-1'), /lacks forPeople/],
])('%s is an error', (text, message) => {
  expect(mistakes(text)).toEqual([expect.stringMatching(message)])
})

const RULES = `deny:
  no-leak: { from: "*", ${MAIL}, after: [untrusted, confidential] }
totals:
  one-order: { ${PAY}, sum: amount, max: first.amount, ${PLACE} }
require:
  own: { ${CUSTOMER}, equal: { customer: person.sub } }
  large: { ${PAY}, when: { amount: { above: 100 } }, approval: { by: treasury }, ask: opa }
`

test('tests say what a chain has done, and an observed server waives none of it', () => {
  const [triage, order] = ['triage, shop/office/mail', 'place, shop/office/pay'].map(
    (calls) => `path: [shop/app, shop/orders/${calls}]`,
  )
  const [mail, customer] = ['mail', 'customer'].map((tool) => `path: [shop/app, shop/office/${tool}]`)
  const large = `${order}, first: { amount: 500 }, inputs: { amount: 500 }`
  const cases = [
    [triage, 'allow'],
    [`${triage}, marks: confidential`, 'denied'],
    [`${triage}, recentMarks: { confidential: 1m }`, 'allow'],
    [`${mail}, recentMarks: { confidential: 59m, untrusted: 1m }`, 'denied'],
    [`${mail}, recentMarks: { confidential: 1h, untrusted: 1m }`, 'allow'],
    [`${order}, first: { amount: 0.3 }, spent: { one-order: 0.1 }, inputs: { amount: 0.2 }`, 'allow'],
    [`${order}, first: { amount: 0.3 }, spent: { one-order: 0.1 }, inputs: { amount: 0.21 }`, 'over_total'],
    [`${order}, first: { amount: 40 }, inputs: { amount: -1 }`, 'bad_input'],
    [`${order.replace('place', 'triage')}, inputs: { amount: 1 }`, 'not_matching'],
    [`${customer}, subject: u-1, inputs: { customer: u-1 }`, 'allow'],
    [`${customer}, subject: u-1, inputs: { customer: u-2 }`, 'not_matching'],
    [large, 'approval_pending'],
    [`${large}, approval: approved`, 'allow'],
    [`${large}, approval: rejected`, 'approval_rejected'],
    [`${large}, approval: approved, vetoedBy: opa`, 'vetoed'],
  ]
  const tests = cases.map(([keys, expected]) => `  - { ${keys}, expect: ${expected} }\n`)
  const results = runTests(office(`${RULES}tests:\n${tests.join('')}`), 0)
  expect(results.map(({ decision }) => decision.reason ?? 'allow')).toEqual(cases.map(([, expected]) => expected))
})

test('amounts keep digits that a double would lose', () => {
  const policy = office(rule('totals', `${PAY}, sum: amount, max: 9007199254740993`))
  const pays = (amount) => outcome(policy, 'shop/front shop/office/pay', { inputs: { amount: numberOf(amount) } })
  expect(['9007199254740993', '9007199254740993.0001', '-1e-330', '1e-999', '-0.0'].map(pays)).toEqual([
    'allow',
    'over_total',
    'bad_input',
    'bad_input',
    'allow',
  ])
  expect(['1.50E+2', '-.050', '12e-3', '0e9', '0x10', ''].map(toDecimal)).toEqual([
    '150',
    '-0.05',
    '0.012',
    '0',
    undefined,
    undefined,
  ])
})

test('prompts and resources set marks, and a call that no such rule touches needs no state', () => {
  const policy = office(RULES)
  const memory = (step) => memoryOf(policy, factsOf(policy, { path: ['shop/front', step], scopes: [] }, 0))
  expect(memory('shop/office/prompt:brief').sets).toEqual(['briefed'])
  expect(memory('shop/office/resource:wiki').sets).toEqual(['internal'])
  expect(memory('bank/pay/ask')).toBeUndefined()
})

test("a rule on a whole observed server covers its unlisted tools, and nobody approves their own chain's call", () => {
  const policy = office(rule('require', 'to: shop/office, approval: { by: treasury }'))
  const path = 'shop/app shop/office/new-tool'
  expect(outcome(policy, path)).toBe('approval_pending')
  const { facts } = judge(policy, path, { approval: 'approved', subject: 'u-1' })
  const approvedBy = (who) =>
    decide(policy, { ...facts, approvals: [{ decision: 'approve', by: { ...facts.approvals[0].by, ...who } }] }).reason
  expect(approvedBy({ issuer: 'corp', subject: 'u-2' })).toBeUndefined()
  expect(approvedBy({ issuer: 'corp', subject: 'u-1' })).toBe('approval_pending')
  expect(approvedBy({ issuer: 'twin', aliases: ['corp'], subject: 'u-1' })).toBe('approval_pending')
})

describe('a tenant file', () => {
  test('has totals only for its own targets, and approvers only from its own sets or a root file', () => {
    expect(mistakes(rule('totals', 'to: "*", max: 0'), 'guest.tenant.yaml')).toEqual([
      expect.stringMatching(/names a target outside that tenant/),
    ])
    const { problems } = compilePolicy(
      sourcesWith({
        'bank.tenant.yaml': 'people: { tellers: { issuer: corp, subjects: u-1 } }',
        'guest.tenant.yaml': rule('require', 'to: guest/desk, approval: { by: tellers }'),
      }),
    )
    expect(problems).toMatchObject([{ file: 'guest.tenant.yaml', message: 'unknown set of people "tellers"' }])
  })

  test("cannot reset another tenant's total by taking its name", () => {
    const bank = `${rule('totals', 'to: bank/pay, max: 1')}tests:
  - { path: [shop/front, bank/pay/ask], spent: { a: 1 }, expect: over_total }`
    const alone = policyWith({ 'bank.tenant.yaml': bank })
    const both = policyWith({ 'bank.tenant.yaml': bank, 'guest.tenant.yaml': rule('totals', 'to: guest/desk, max: 1') })
    expect(both.totals.map(({ id, key }) => [id, key === alone.totals[0].key])).toEqual([
      ['totals.a@bank', true],
      ['totals.a@guest', false],
    ])
    expect(runTests(both, 0)).toMatchObject([{ passed: true }])
  })
})

describe('while the policy does not load', () => {
  const good = office('')
  const fallback = (keys) => {
    const files = {
      'office.yaml': OFFICE,
      'typo.yaml': 'alow: {}',
      'stop.yaml': rule('deny', `from: "*", ${MAIL}, ${keys}`),
    }
    return new LastGood(good).with(policyOrDenies(sourcesWith(files)).readable)
  }
  const mails = (policy, history) => outcome(policy, 'shop/front shop/orders/place shop/office/mail', history)

  test.each([
    'after: confidential, within: 2h',
    'aftr: confidential, witin: 2h',
    'why: Incident 42: leak, after: confidential, within: 2h',
    'after: confidential, within: soon',
  ])('a deny with %s stops marked chains, and no others', (keys) => {
    const policy = fallback(keys)
    expect(mails(policy)).toBe('allow')
    expect(mails(policy, { marks: ['confidential'] })).toBe('denied')
    expect(mails(policy, { recentMarks: { confidential: 7_000_000 } })).toBe('denied')
    expect(policy.markWindow).toBeGreaterThanOrEqual(7_200_000)
  })

  test.each([
    ['after: [confidential, new]', /nothing in the last good policy sets the mark "new"/],
    ['after: {}', /its after cannot be read/],
  ])('a deny with %s is skipped', (keys, why) => {
    expect(fallback(keys).fallback).toMatchObject({ added: [], skipped: [{ why: expect.stringMatching(why) }] })
  })
})

test.each([
  ['triage shop/office/mail --marks confidential', 1, /: denied.*before the chain bears confidential and untrusted/s],
  [
    'place shop/office/pay --first amount=40 --spent one-order=30 --input amount=10.01',
    1,
    /✗ The call stays within every total.*Decided by totals.one-order.*at most 10 as amount.*at least 40.01/s,
  ],
  [
    'place shop/office/pay --first amount=500 --input amount=500 --vetoed-by opa',
    1,
    /: vetoed.*1\. change the rules of the engine opa.*2\. have a person in treasury/s,
  ],
  ['place shop/office/pay --first amount=500 --input amount=500 --approval approved', 0, /: allow/],
  ['place shop/office/customer --subject u-1 --input customer=u-2', 1, /customer differs from person.sub/],
  ['place shop/office/pay --spent one-order=-1', 2, /--spent takes total=amount/],
  ['place shop/office/mail --recent-mark secret=1m', 2, /nothing sets the mark "secret"/],
])('explain takes what a chain has done: %s', async (words, code, output) => {
  const files = { 'policy.yaml': `version: 1\ntenants: shop\n${OFFICE}${RULES}` }
  const result = await run(files, `explain shop/app shop/orders/${words}`)
  expect(result.stdout + result.stderr).toMatch(output)
  expect(result.code).toBe(code)
})
