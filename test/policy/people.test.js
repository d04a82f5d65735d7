import { describe, expect, test } from 'vitest'
import { compilePolicy } from '../../dist/policy/compile.js'
import { decide } from '../../dist/policy/decide.js'
import { factsOf } from '../../dist/policy/described-call.js'
import { LastGood } from '../../dist/policy/fallback.js'
import { policyOrDenies } from '../../dist/policy/load.js'
import { personOf, setsOf } from '../../dist/policy/people.js'
import { policyWith, sourcesWith } from './tenants.js'

const BASE = {
  'people.yaml': `agents:
  shop/app: { identity: { oauth: { issuer: corp, client: app, forPeople: true } }, startsChains: true }
people:
  treasury: { issuer: corp, claims: { groups: treasury } }
  leavers: { issuer: corp, subjects: [u-1] }
  visitors: { issuer: other, subjects: [] }
`,
}
const set = (body) => `people:\n  new: { issuer: corp, ${body} }`
const PAY = 'to: bank/pay/ask'

function mistakes(text, file = 'new.yaml') {
  const { problems, testProblems } = compilePolicy(sourcesWith({ ...BASE, [file]: text }))
  return [...problems, ...testProblems].map((one) => `${one.file}:${one.line} ${one.message}; ${one.fix}`)
}

const personWith = (policy, subject, claims = {}) => personOf({ issuer: 'corp', claims }, subject, policy)
const outcomeFor = (policy, person, target = 'bank/pay/ask') =>
  decide(policy, { ...factsOf(policy, { path: ['shop/app', target], scopes: [] }, 0), person }).reason ?? 'allow'
const asks = (policy, subject, claims) => outcomeFor(policy, personWith(policy, subject, claims))

test.each([
  [`allow:\n  a: { from: "*", ${PAY}, people: tresury }`, /unknown set of people "tresury"; did you mean "treasury"/],
  [`deny:\n  a: { from: "*", ${PAY}, people: [] }`, /people: needs at least one entry/],
  [`deny:\n  a: { from: "*", ${PAY}, people: }`, /people must be text, not empty/],
  [`never:\n  a: { from: "*", reaches: "*", people: "*" }`, /unknown set of people "\*"; choose from/],
  [`require:\n  a: { ${PAY} }`, /demands nothing/],
  [set('why: Nobody'), /needs claims or subjects/],
  [set('subjects: '), /subjects must be text, not empty/],
  [set('claims: {}'), /needs a claim/],
  [set('claims: { a: b }, subjects: [c]'), /has both claims and subjects; define two sets/],
  [set('subjects: [110169484474386276334]'), /must be text, not a number; put it in quotes/],
  [set('subjects: 1042'), /must be text, not a number; put it in quotes/],
  [set('subjects: "u-1, u-2"'), /one subject with a comma/],
  [set('subjects: u-1 u-2'), /one subject with a space/],
  [set('claims: { email: "*@corp.test" }'), /no wildcard here; name a claim/],
  [`deny:\n  a: { from: leavers, ${PAY} }`, /unknown agent "leavers"; that is a set of people.*`people: leavers`/],
  [set('subjects: ["*"]'), /no wildcard/],
  [set('subjects: ["u-1 "]'), /space at one end/],
  [set('claims: { groups: "*" }'), /no wildcard/],
  [set('claims: { groups: "" }'), /must not be empty/],
  [set('claims: { groups: [a, b] }'), /define a set for each/],
  [set('claims: { realm_access: { roles: a } }'), /dotted path/],
  ...['12345678901234567890', '007', '1.10', '12e3', '0x1F', '1234e5678'].map((id) => [
    set(`claims: { unit: ${id} }`),
    /put it in quotes/,
  ]),
  ['people:\n  new: { subjects: [a] }', /issuer is missing/],
  ['tests:\n  - { path: [shop/app, bank/pay/ask], people: nobody, expect: allow }', /unknown set/],
  ['tests:\n  - { path: [shop/front, bank/pay/ask], people: treasury, expect: allow }', /shop\/front lacks forPeople/],
  ['tests:\n  - { path: [shop/app, bank/pay/ask], people: visitors, expect: allow }', /is for people of other/],
])('one placed error for %s', (text, error) => {
  expect(mistakes(text)).toEqual([expect.stringMatching(new RegExp(`^new.yaml:2 .*${error.source}`))])
})

test.each([
  ['https://corp.test/groups: ops', { 'https://corp.test/groups': ['ops'] }],
  ['https://corp.test/app.roles: ops', { 'https://corp.test/app': { roles: ['ops'] } }],
  ['cognito:groups: ops', { 'cognito:groups': ['ops'] }],
  ['realm_access.roles: ops', { realm_access: { roles: ['ops'] } }],
  ['level: 3, unit: "007", verified: true', { level: 3, unit: '007', verified: true }],
])('a set can ask for %s', (claim, claims) => {
  const text = `${set(`claims: { ${claim} }`)}\ndeny: { a: { from: "*", to: "*", people: new } }`
  const policy = policyWith({ ...BASE, 'new.yaml': text })
  expect([asks(policy, 'u-2', claims), asks(policy, 'u-2')]).toEqual(['denied', 'allow'])
})

describe('a tenant file', () => {
  const OWN = { 'bank.tenant.yaml': 'people: { staff: { issuer: corp, subjects: [u-2] } }\n' }

  test.each([
    [set('claims: { groups: board }'), /cannot define a set by claims/],
    ['people: { treasury: { issuer: corp, subjects: [u-9] } }', /a root file has a set of this name/],
    ['people: { staff@bank: { issuer: corp, subjects: [u-9] } }', /a set's name is made of/],
    ['deny: { a: { from: "*", to: "*", people: treasury } }', /outside that tenant/],
  ])('cannot say %s', (text, error) => {
    expect(mistakes(text, 'guest.tenant.yaml')).toEqual([expect.stringMatching(error)])
  })

  test.each(['guest.tenant.yaml', 'new.yaml'])('keeps its sets from %s, and from its hints', (file) => {
    const text = 'deny: { a: { from: guest/*, to: "*", people: [staff, staff@bank] } }'
    const { problems } = compilePolicy(sourcesWith({ ...BASE, ...OWN, [file]: text }))
    expect(problems.map(({ message }) => message)).toEqual(Array(2).fill(expect.stringContaining('unknown set')))
    expect(problems.map(({ fix }) => fix).join()).not.toContain('staff')
  })

  test('uses root sets and its own, which leave running chains and namesakes alone', () => {
    const policy = policyWith({
      ...BASE,
      'bank.tenant.yaml': `${OWN['bank.tenant.yaml']}deny: { a: { from: "*", to: bank/*, people: [staff, treasury] } }`,
      'guest.tenant.yaml': 'people: { staff: { issuer: corp, subjects: [u-3] } }',
    })
    const outcomes = [asks(policy, 'u-2'), asks(policy, 'u-3'), asks(policy, 'u-4', { groups: ['treasury'] })]
    expect(outcomes).toEqual(['denied', 'allow', 'denied'])
    expect(outcomeFor(policy, personWith(policyWith(BASE), 'u-3'))).toBe('allow')
  })
})

describe('while the policy does not load', () => {
  const good = policyWith(BASE)
  const fallback = (files, lastGood = new LastGood(good)) =>
    lastGood.with(structuredClone(policyOrDenies(sourcesWith({ ...BASE, 'typo.yaml': 'alow: {}', ...files })).readable))
  const stop = (rest) => `deny:\n  stop: { from: "*", to: "*", ${rest} }\n`
  const NEW = `${set('subjects: [u-1]')}\n`
  test('a ban that is added meanwhile stays with its issuer when that is retired', () => {
    const files = { 'stop.yaml': `people: { new: { issuer: partner, subjects: [u-1] } }\n${stop('people: new')}` }
    const { readable } = policyOrDenies(sourcesWith({ ...BASE, 'typo.yaml': 'alow: {}', ...files }))
    const issuersOf = ({ rules }) => rules.at(-1).people.map(({ issuer }) => issuer)
    const entries = (...names) => new Map(names.map((name) => [name, [`https://${name}.test`]]))
    expect(issuersOf(new LastGood(good, entries('corp', 'partner')).with(readable, entries('corp')))).toEqual([
      'partner',
    ])
    expect(issuersOf(new LastGood(good, entries('corp')).with(readable, entries('corp')))).toEqual(['corp'])
  })

  const block = (key) => `deny:\n  stop:\n    from: "*"\n    to: "*"\n    why: Incident 4: left\n    ${key}: leavers\n`

  test.each([
    ['a known set', stop('people: leavers')],
    ['a new set', NEW + stop('people: new')],
    ['a new set of claims', `${set('claims: { groups: gone }')}\n${stop('people: new')}`],
    ['a new set in a file that cannot be parsed', `${NEW}${stop('people: new')}allow: [`],
    ['a new set with one bad subject', `${set('subjects: [7, u-1], wyh: a')}\n${stop('people: new')}`],
    ['one unknown set of two', stop('people: [leavers, nobody]')],
    ['a misspelt key', stop('peple: leavers')],
    ['the key person', stop('person: leavers')],
    ['a colon in its why', stop('why: Incident 4: left, people: leavers')],
    ['a colon in its why, in a block', block('people')],
    ['that and a misspelt key', block('People')],
  ])('a deny with %s stops only its people', (_, text) => {
    const policy = fallback({ 'stop.yaml': text })
    expect([asks(policy, 'u-1', { groups: ['gone'] }), asks(policy, 'u-2')]).toEqual(['denied', 'allow'])
    expect(outcomeFor(policy, undefined)).toBe('allow')
    expect(policy.hash).not.toBe(good.hash)
  })

  test.each([
    ['stop.yaml', stop('people: levers'), /no set of people "levers"/],
    ['stop.yaml', stop('people: []'), /people cannot be read/],
    ['stop.yaml', `${set('claims: { a: b, unit: 007 }')}\n${stop('people: new')}`, /no set of people "new"/],
    [
      'stop.yaml',
      'deny:\n  stop:\n    from: "*"\n    to: "*"\n    people: [leav',
      /only the deny rules that can be read/,
    ],
    ['guest.tenant.yaml', stop('people: leavers'), /outside that tenant/],
    ['guest.tenant.yaml', `${set('claims: { a: b }')}\n${stop('people: new').replace('"*"', 'guest/*')}`, /no set/],
  ])('a deny whose people are not clear stops nobody: %s %s', (name, text, why) => {
    const policy = fallback({ [name]: text })
    expect(policy.hash).toBe(good.hash)
    expect(policy.fallback.skipped.map((one) => one.why).join()).toMatch(why)
  })

  test('a set that a deny names grows at once, and keeps its members until the files are mended', () => {
    const files = { ...BASE, 'stop.yaml': stop('people: leavers') }
    const lastGood = new LastGood(policyWith(files))
    expect(fallback(files, lastGood).fallback.added).toEqual([])
    for (const edit of ['[u-2]', '[u-2']) {
      const policy = fallback({ ...files, 'people.yaml': BASE['people.yaml'].replace('[u-1]', edit) }, lastGood)
      expect(['u-1', 'u-2', 'u-3'].map((subject) => asks(policy, subject))).toEqual(['denied', 'denied', 'allow'])
    }
  })

  test('a widened set grants nothing, no upstream is told of it, and a tenant cannot add to it', () => {
    const grant = {
      'grant.yaml': 'allow: { t: { from: shop/app, to: guest/desk, crossTenant: true, people: treasury } }',
    }
    const files = {
      'people.yaml': BASE['people.yaml'].replace('groups: treasury', 'groups: all'),
      'stop.yaml': `deny: { stop: { from: "*", ${PAY}, people: treasury } }`,
      'guest.tenant.yaml': 'people: { treasury: { issuer: corp, subjects: [u-3] } }',
    }
    const policy = fallback({ ...grant, ...files }, new LastGood(policyWith({ ...BASE, ...grant })))
    const person = personWith(policy, 'u-2', { groups: ['all'] })
    expect([outcomeFor(policy, person), outcomeFor(policy, person, 'guest/desk/ask')]).toEqual([
      'denied',
      'not_allowed',
    ])
    expect(setsOf(policy, person)).toEqual([])
    expect(asks(policy, 'u-3')).toBe('allow')
  })
})
