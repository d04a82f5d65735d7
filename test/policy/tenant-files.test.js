import { describe, expect, test } from 'vitest'
import { diffEntitlements } from '../../dist/analysis/entitlements-diff.js'
import { compilePolicy } from '../../dist/policy/compile.js'
import { identify } from '../../dist/policy/identify.js'
import { hopwardWith } from '../support/policy-files.js'
import { judge, outcome, policyWith, sourcesWith, textOf } from './tenants.js'

const [ROOT, BANK, GUEST] = ['root.yaml', 'bank.tenant.yaml', 'guest.tenant.yaml']
const LARGE = { inputs: { amount: 101 } }
const HOOK = { webhook: 'https://guest.test/in/1' }
const entitle = (to, what = 'scopes: approved', name = 'e') =>
  `entitlements: { ${name}: { from: guest/app, to: ${to}, ${what} } }\n`
const portal = (claims) =>
  `  guest/x: { identity: { oauth: { issuer: corp, client: portal, claims: { ${claims} } } } }\n`
const RESTARTS = '  guest/x: { startsChains: true, unsafeRestart: true, skills: { run: {} } }\n'

function problemsWith(added) {
  const { problems, testProblems } = compilePolicy(sourcesWith(added))
  return [...problems, ...testProblems].map(({ file, message, fix }) => `${file}: ${message}; ${fix}`)
}

describe('a tenant file cannot', () => {
  test("use its own scopes or webhooks at another tenant's targets", () => {
    const policy = policyWith()
    expect(outcome(policy, 'guest/app guest/desk', HOOK)).toBe('allow')
    expect(outcome(policy, 'guest/app bank/pay/audit')).toBe('missing_scope')
    expect(outcome(policy, 'guest/app bank/pay/ask', HOOK)).toBe('webhook_refused')
    expect(judge(policy, 'guest/app bank/pay/charge', LARGE).fields).toMatchObject({
      rule: 'require.large',
      detail: expect.stringMatching(/entitlements, in bank\.tenant\.yaml/),
    })
  })

  test.each([
    ['become a root file', 'tenants: [guest]', /cannot set tenants/],
    ['become another tenant', 'tenant: bank', /by its name/],
    ['set limits through a merge key', '<<: { limits: { maxHops: 9 } }', /cannot set limits/],
    ['define an agent through a merge key', '  <<: { bank/mole: {} }', /outside that tenant/],
    [
      'grant through an anchor',
      'groups: { g: &a bank/pay }\nentitlements: { e: { from: guest/app, to: *a, scopes: s } }',
      /outside/,
    ],
    [
      'crash the compiler with an alias',
      'tests: &a [{ path: [guest/app, guest/desk], inputs: { a: *a }, expect: allow }]',
      /alias/,
    ],
    ['entitle itself', entitle('bank/pay'), /outside that tenant/],
    ['entitle itself everywhere', entitle('"*"'), /outside that tenant/],
    ["entitle itself through a root file's group", entitle('group:fronts'), /outside that tenant/],
    ["limit others' calls", 'rateLimits: { r: { from: "*", requests: 1 } }', /outside that tenant/],
    ['raise maxVisits', '  guest/x: { maxVisits: 2 }', /raise maxVisits/],
    ['raise chainLifetime', '  guest/x: { skills: { run: { chainLifetime: 16m } } }', /raise chainLifetime/],
    ["claim a root agent's client", portal(''), /identify both guest\/x and shop\/front/],
    ['lock it out with another claim', portal('iss: corp'), /could identify both guest\/x and shop\/front/],
    ['lock it out with another value of a list', portal('groups: everyone'), /could identify both/],
    ["pose as another tenant's rule", 'deny: { x@bank: { from: guest/*, to: "*" } }', /cannot hold @/],
    [
      "fail everyone's check with a test of others",
      'tests: [{ path: [shop/front, bank/pay/ask], expect: denied }]',
      /names nothing in that tenant/,
    ],
  ])('%s', (_, text, cause) => {
    const problems = problemsWith({ [GUEST]: text })
    expect(problems).toEqual([expect.stringMatching(cause)])
    expect(problems[0]).toMatch(/^guest\.tenant\.yaml/)
  })

  test("claim another tenant file's credential, and leave the blame with that one alone", () => {
    const problems = problemsWith({
      'a.tenant.yaml': 'agents: { a/x: { identity: { spiffe: spiffe://corp.test/teller } } }',
    })
    expect(problems).toEqual([expect.stringMatching(/^a\.tenant/), expect.stringMatching(/^bank\.tenant/)])
  })

  test("lock out a root file's agent by listing the proxy that it comes through", () => {
    const spiffeId = 'spiffe://corp.test/ingress'
    const policy = policyWith({ [GUEST]: `  guest/x: { identity: { spiffe: ${spiffeId} } }` })
    const token = { issuer: 'corp', client: 'portal', claims: { sub: 'front', groups: ['shop'] } }
    expect(identify(policy, { workloads: [{ spiffeId }], token, secrets: [] }).agent.name).toBe('shop/front')
  })

  test.each([
    ['directly', 'allow: { in: { from: shop/*, to: guest/x/run, crossTenant: true } }'],
    ['through its other agents', 'allow: { in: { from: guest/desk, to: guest/*, for: shop } }'],
  ])("restart a chain that another tenant's reaches %s", (_, rule) => {
    expect(problemsWith({ [GUEST]: RESTARTS, [ROOT]: rule })).toEqual([
      expect.stringMatching(/^guest.*allow\.in.*leave a chain/),
    ])
  })

  test.each([ROOT, BANK])('define a group for %s to use', (file) => {
    const deny = (group) => ({
      [GUEST]: 'groups: { risky: guest/desk }',
      [file]: `deny: { d: { from: "${group}", to: bank/* } }`,
    })
    expect(problemsWith(deny('group:risky'))).toEqual([expect.stringMatching(/is tenant guest's own/)])
    expect(problemsWith(deny('group:risky@guest'))).toEqual([expect.stringMatching(/unknown group/)])
  })

  test("shadow a root file's group for others", () => {
    const policy = policyWith({
      [GUEST]: 'groups: { fronts: guest/app }',
      [BANK]: 'deny: { d: { from: group:fronts, to: bank/* } }',
    })
    expect(outcome(policy, 'shop/front bank/pay/ask')).toBe('denied')
    expect(outcome(policy, 'guest/app bank/pay/ask')).toBe('allow')
  })

  test('take the name of a rule or a rate limit, or loosen one', () => {
    const rules = (from, requests) =>
      `deny: { stop: { from: ${from}, to: bank/* } }\nrateLimits: { r: { from: guest/*, requests: ${requests} } }`
    const policy = policyWith({ [GUEST]: rules('guest/desk', 999), [ROOT]: rules('guest/app', 1) })
    expect(judge(policy, 'guest/app bank/pay/ask').fields.rule).toBe('deny.stop')
    expect(policy.rules.map(({ id }) => id)).toEqual(['allow.inside', 'allow.open', 'deny.stop', 'deny.stop@guest'])
    expect(policy.parties.get('guest/app').rateLimits).toMatchObject([
      { id: 'rateLimits.r', requests: 1 },
      { id: 'rateLimits.r@guest' },
    ])
  })

  test("carry another tenant's chain further by for or outlivesTask", () => {
    const policy = policyWith({
      [GUEST]: '  guest/x: { skills: { run: { mayCall: "*", outlivesTask: true } } }',
      'guest.tenant.yml': 'allow: { in: { from: "*", to: guest/*, crossTenant: true, for: [shop, bank] } }',
    })
    expect(outcome(policy, 'shop/front guest/x bank/pay/ask')).toBe('not_allowed')
    expect(outcome(policy, 'guest/app guest/x bank/pay/ask', { ended: 'finished' })).toBe('allow')
    expect(outcome(policy, 'guest/app guest/x bank/pay/ask', { ended: 'canceled' })).toBe('chain_ended')
  })

  test.each([
    ['x.tenant.YAML', 'limits: { maxHops: 9 }', /cannot set limits/],
    ['x.TENANT.YAML', '', /nearly a tenant file's/],
    ['x.tenant.json', '{"limits": {"maxHops": 9}}', /cannot set limits/],
    ['x.tenant copy.yaml', '', /nearly a tenant file's/],
    ['x.tenant.yaml.yaml', '', /nearly a tenant file's/],
    ['x y.tenant.yaml', '', /nearly a tenant file's/],
    ['Shop.tenant.yaml', '', /differ only in case/],
    ['team.yml', 'tenant: x', /rename the file to x\.tenant\.yml/],
  ])('get out by being called %s', (name, text, cause) => {
    expect(problemsWith({ [name]: text })).toEqual([expect.stringMatching(cause)])
  })
})

test.each([
  ['repeat its name', 'tenant: guest'],
  ['share a client by a claim with one value', portal('sub: guest')],
  ['tighten limits', '  guest/x: { maxVisits: 1, skills: { run: { chainLifetime: 1m } } }'],
  ['restart its own chains', RESTARTS],
  ["guard itself with a root file's group", 'deny: { d: { from: group:fronts, to: guest/* } }'],
])('a tenant file may %s', (_, text) => {
  expect(problemsWith({ [GUEST]: text })).toEqual([])
})

describe('an entitlement', () => {
  test.each([ROOT, BANK])('in %s counts at its targets only', (file) => {
    const policy = policyWith({
      [file]: entitle('bank/pay/charge', 'scopes: approved, webhooks: https://guest.test/in'),
    })
    expect(outcome(policy, 'guest/app bank/pay/charge', { ...LARGE, ...HOOK })).toBe('allow')
    expect(outcome(policy, 'guest/app bank/pay/audit')).toBe('missing_scope')
    expect(outcome(policy, 'guest/app bank/pay/ask', HOOK)).toBe('webhook_refused')
    expect(outcome(policy, 'bank/teller bank/pay/charge', LARGE)).toBe('missing_scope')
  })

  test('allows no call, and adds nothing to a token', () => {
    const policy = policyWith({ [ROOT]: 'entitlements: { e: { from: "*", to: "*", scopes: approved } }' })
    expect(outcome(policy, 'bank/teller guest/desk')).toBe('not_found')
    expect(outcome(policy, 'shop/front bank/pay/audit')).toBe('missing_scope')
  })

  test('shows on cards, and its lack in explain', async () => {
    const run = async (command, added) => {
      const files = Object.fromEntries(sourcesWith(added).map(({ name, bytes }) => [name, bytes]))
      return (await hopwardWith(files, `${command} --policies .`.split(' '))).output
    }
    expect(await run('card bank/pay --as guest/app')).not.toContain('audit')
    expect(await run('card bank/pay --as guest/app', { [BANK]: entitle('bank/pay') })).toContain('audit')
    expect(await run('explain guest/app bank/pay/audit')).toContain('Grant it under entitlements')
  })
})

describe('a diff of entitlements', () => {
  const diff = (before, after) => diffEntitlements(policyWith(before), policyWith(after))
  const asRoot = { [GUEST]: null, 'guest.yaml': `tenants: guest\n${textOf(GUEST)}` }

  test('widens when a tenant file becomes a root file, and not the other way', () => {
    expect(diff({}, asRoot)).toEqual([
      { subject: 'guest/app', what: 'scopes at other tenants', before: 'none', after: 'approved', widens: true },
      {
        subject: 'guest/app',
        what: 'webhooks at other tenants',
        before: 'none',
        after: 'https://guest.test/in',
        widens: true,
      },
    ])
    expect(diff(asRoot, { [BANK]: entitle('bank/pay') })).toMatchObject([
      { what: 'webhooks at bank/pay', widens: false },
    ])
  })

  test.each([
    ['a new one', '', entitle('bank/pay'), [true]],
    ['a removed one', entitle('bank/pay'), '', [false]],
    ['a wider target', entitle('bank/pay/audit'), entitle('bank/*'), [true]],
    ['a narrower target', entitle('bank/*'), entitle('bank/pay/audit'), [false]],
    ['a rename', entitle('bank/pay'), entitle('bank/pay', undefined, 'other'), []],
    ['another spelling', entitle('bank/pay'), entitle('[bank/pay/ask, bank/pay/audit, bank/pay/charge]'), []],
    ['what was held already', '', entitle('guest/*'), []],
    [
      'a narrower webhook',
      entitle('bank/*', 'webhooks: https://a.test'),
      entitle('bank/*', 'webhooks: https://a.test/b'),
      [false],
    ],
    [
      'a wider webhook',
      entitle('bank/*', 'webhooks: https://a.test/b'),
      entitle('bank/*', 'webhooks: https://a.test'),
      [true],
    ],
  ])('judges %s', (_, before, after, widens) => {
    expect(diff({ [ROOT]: before }, { [ROOT]: after }).map((setting) => setting.widens)).toEqual(widens)
  })
})

test('the hash tells a tenant file from a root file with the same text', () => {
  const text = 'agents: { shop/x: { scopes: approved } }'
  expect(policyWith({ 'shop.tenant.yaml': text }).hash).not.toBe(policyWith({ 'shop.yaml': text }).hash)
})
