import { expect, test, vi } from 'vitest'
import { decide } from '../../dist/policy/decide.js'
import { outcomeOf } from '../../dist/policy/described-call.js'
import { coverageOf } from '../support/thoroughness.js'
import { seeded } from './chain-moves.js'
import { inForce, lacking, matches, outcome } from './model.js'
import { tokensAt, withPeople } from './people.js'
import { compile, forPolicies, NOW, tenantOf } from './policies.js'
import { withObserved, withTenantFiles } from './policy-edits.js'
import { agentOf, allPaths, firstCallers, personIn, probes, shortestPaths, tally } from './walk.js'

// These compute without a pause, so a busy machine slows them in proportion.
vi.setConfig({ testTimeout: 300_000 })

const judge = (policy, facts) => outcomeOf(decide(policy, facts))

test('`decide` agrees with an independent model, down to the reason', () => {
  const counts = {}
  const { count, rarerThan } = tally()
  forPolicies(3, 100, (document) => {
    const policy = compile(document)
    for (const facts of probes(policy)) {
      const decision = decide(policy, facts)
      const [actual, modelled] = [outcomeOf(decision), outcome(document, facts)]
      if (actual !== modelled) expect(actual, JSON.stringify(facts)).toBe(modelled)
      counts[actual] = (counts[actual] ?? 0) + 1
      if (decision.fields?.link)
        count({
          linkDenied: actual === 'denied',
          linkNotAllowed: actual === 'not_allowed',
          linkNotDelegable: actual === 'not_delegable',
        })
      if (facts.chain.ended) count({ outlived: actual === 'allow' })
      if (facts.unlistedSkills)
        count({
          unlistedRefused: decision.fields?.detail?.includes('the card of'),
          unlistedAllowed: actual === 'allow',
        })
    }
  })
  const chain = ['required', 'invalid', 'ended', 'too_deep', 'loop', 'budget'].map((fault) => `chain_${fault}`)
  for (const reason of [
    'allow',
    'not_found',
    'denied',
    'not_allowed',
    'not_delegable',
    'bad_input',
    'missing_scope',
    'revoked',
    ...chain,
  ]) {
    expect(counts[reason], reason).toBeGreaterThan(coverageOf(100))
  }
  expect(rarerThan(20)).toEqual([])
})

test('`decide` agrees with the model on tenant files and entitlements', () => {
  const { count, rarerThan } = tally()
  const random = seeded(8)
  forPolicies(8, 30, (plain) => {
    const document = withTenantFiles(random, plain)
    const policy = compile(document)
    for (const facts of probes(policy)) {
      const [actual, modelled] = [judge(policy, facts), outcome(document, facts)]
      if (actual !== modelled) expect(actual, JSON.stringify(facts)).toBe(modelled)
      if (!['allow', 'missing_scope'].includes(actual)) continue
      const inOneFile = outcome(plain, facts)
      count({
        confined: inOneFile === 'allow' && actual !== 'allow',
        entitled: inOneFile !== 'allow' && actual === 'allow',
      })
    }
  })
  expect(rarerThan(5)).toEqual([])
})

test('`decide` agrees with the model on observed targets, and on all that a call lacked', () => {
  const { count, rarerThan } = tally()
  const random = seeded(9)
  forPolicies(9, 50, (plain) => {
    const document = withObserved(random, random.chance(0.5) ? withPeople(random, plain) : plain)
    if (random.chance(0.3)) document.require.whole = { to: Object.keys(document.mcpServers), scopes: ['large'] }
    const policy = compile(document)
    const enforcing = compile(JSON.parse(JSON.stringify(document, (key, it) => (key === 'unsafeObserve' ? false : it))))
    const tokens = firstCallers(policy).flatMap((name) => tokensAt(document.agents[name], document))
    for (const probe of probes(policy)) {
      const token = random.pick(tokens)
      const facts = { ...probe, person: personIn(policy, token) }
      const decision = decide(policy, facts)
      const [actual, modelled] = [outcomeOf(decision), outcome(document, facts, token)]
      if (actual !== modelled) expect(actual, JSON.stringify(facts)).toBe(modelled)
      const { lacks = [] } = decision
      const found = lacks.map(({ what, caller, target, skill }) => `${what} ${caller} ${target}/${skill}`).sort()
      const wanted = actual === 'allow' ? lacking(document, facts, token).sort() : []
      if (found.join() !== wanted.join()) expect(found, JSON.stringify(facts)).toEqual(wanted)
      // The key takes nothing away, and whatever it adds is reported.
      const isGranted = actual === 'allow' && lacks.length === 0
      if (isGranted !== (judge(enforcing, facts) === 'allow')) expect.fail(JSON.stringify(facts))
      count({
        allow: lacks.some(({ what }) => what === 'allow'),
        mayCall: lacks.some(({ what }) => what === 'mayCall'),
        entry: lacks.some(({ what }) => what === 'entry'),
        earlier: lacks.some(({ link }) => link),
        forOthers: policy.parties.get(facts.target)?.observed && decision.fields?.detail?.includes('holds only for'),
      })
    }
  })
  expect(rarerThan(20)).toEqual([])
})

/** Every list and mapping, at every depth, in the opposite order. */
function reversed(value) {
  if (Array.isArray(value)) return value.map(reversed).reverse()
  return typeof value === 'object'
    ? Object.fromEntries(
        Object.entries(value)
          .map(([key, it]) => [key, reversed(it)])
          .reverse(),
      )
    : value
}

test('the order of rules and files never matters, and their names change only which rule is cited', () => {
  forPolicies(4, 50, (document) => {
    const policy = compile(document)
    const { allow, deny, never, ...rest } = reversed(document)
    const oneRuleFiles = Object.entries(allow).map(([name, rule]) => ({ version: 1, allow: { [name]: rule } }))
    const reordered = compile({ version: 1, never, deny }, ...oneRuleFiles, rest)
    const swapNames = (rules) => Object.fromEntries(Object.values(rules).map((rule, at) => [`rule${at}`, rule]))
    const renamed = compile({ ...rest, allow: swapNames(allow), deny: swapNames(deny), never: swapNames(never) })

    const differing = probes(policy).find(
      (facts) => judge(reordered, facts) !== judge(policy, facts) || judge(renamed, facts) !== judge(policy, facts),
    )
    expect(differing).toBeUndefined()
  })
})

test('adding a `deny` never grants, directly or through a chain', () => {
  const { count, rarerThan } = tally()
  forPolicies(5, 80, (document, added) => {
    const before = compile(document)
    const after = compile({ ...document, deny: { ...document.deny, added } })
    const granted = probes(before).find((facts) => judge(after, facts) === 'allow' && judge(before, facts) !== 'allow')
    expect(granted).toBeUndefined()
    for (const first of firstCallers(before)) {
      const [had, has] = [before, after].map((policy) => shortestPaths(policy, first))
      expect([...has.keys()].filter((skill) => !had.has(skill))).toEqual([])
      count({ tookAway: has.size < had.size })
    }
  })
  expect(rarerThan(10)).toEqual([])
})

test('nothing crosses a tenant without a rule that says so', () => {
  const { count, rarerThan } = tally()
  forPolicies(6, 100, (document) => {
    const unbacked = []
    // Three calls bring in every tenant, and keep the number of paths small.
    const policy = compile({ ...document, limits: { ...document.limits, maxHops: 3 } })
    for (const { chain, reached } of firstCallers(policy).flatMap((first) => allPaths(policy, first))) {
      const [caller, target] = [chain.upstream.at(-1), agentOf(reached[0])]
      const crosses = tenantOf(caller) !== tenantOf(target)
      const others = chain.upstream.map(tenantOf).filter((tenant) => ![caller, target].map(tenantOf).includes(tenant))
      const saysSo = (skill) => (rule) =>
        inForce(rule, NOW) &&
        matches(document, rule.from, caller) &&
        matches(document, rule.to, target, skill.split('/')[2]) &&
        (!crosses || rule.crossTenant) &&
        others.every((tenant) => rule.for?.includes(tenant))
      unbacked.push(...reached.filter((skill) => !Object.values(document.allow).some(saysSo(skill))))
      count({ crosses, forThirdTenant: crosses && others.length > 0, forOutsider: !crosses && others.length > 0 })
    }
    expect(unbacked).toEqual([])

    const inside = Object.entries(document.allow).map(([name, rule]) => [name, { ...rule, crossTenant: false }])
    const closed = compile({ ...document, allow: Object.fromEntries(inside) })
    for (const first of firstCallers(closed)) {
      expect([...shortestPaths(closed, first).keys()].filter((skill) => tenantOf(skill) !== tenantOf(first))).toEqual(
        [],
      )
    }
  })
  expect(rarerThan(100)).toEqual([])
})
