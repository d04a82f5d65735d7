import { expect, test, vi } from 'vitest'
import { breachOf } from '../../dist/analysis/never.js'
import { stepsOf } from '../../dist/analysis/path.js'
import { Reach } from '../../dist/analysis/reach.js'
import { seeded } from './chain-moves.js'
import { matches } from './model.js'
import { compile, forPolicies, NOW, skillsIn, tenantOf } from './policies.js'
import { withObserved } from './policy-edits.js'
import { agentOf, allPaths, firstCallers, follow, shortestPaths, tally } from './walk.js'

// These compute without a pause, so a busy machine slows them in proportion.
vi.setConfig({ testTimeout: 300_000 })

const lengths = (paths, steps) => Object.fromEntries([...paths].map(([skill, path]) => [skill, steps(path).length]))
const agentsOn = (steps) => steps.map(({ name }) => agentOf(name))

function expectExactReach(policy, seen) {
  const reach = new Reach(policy, NOW)
  for (const first of firstCallers(policy)) {
    const found = reach.from(first)
    const walked = shortestPaths(policy, first)
    expect(lengths(found, stepsOf), `from ${first}`).toEqual(lengths(walked, ({ steps }) => steps))
    for (const [skill, path] of found) {
      const steps = stepsOf(path)
      expect(steps[0].name).toBe(first)
      expect(follow(policy, steps)?.reached, JSON.stringify(steps)).toContain(skill)
      seen?.(steps, skill)
    }
  }
}

function expectExactNevers(document, seen) {
  const policy = compile(document)
  const grants = compile({ ...document, deny: {}, never: {} })
  for (const [name, { from, reaches }] of Object.entries(document.never)) {
    const barred = (agent) => matches(document, from, agent)
    const breaks = ({ steps, reached }) =>
      agentsOn(steps.slice(0, -1)).some(barred) &&
      reached.some((skill) => matches(document, reaches, agentOf(skill), skill.split('/')[2]))
    const walked = firstCallers(grants)
      .flatMap((first) => allPaths(grants, first, ({ steps }) => agentsOn(steps).some(barred)).find(breaks) ?? [])
      .map(({ steps }) => steps.length)

    const rule = policy.rules.find(({ id }) => id === `never.${name}`)
    const breach = breachOf(policy, rule, NOW)
    const steps = breach && stepsOf(breach)
    expect(steps?.length ?? Number.POSITIVE_INFINITY, name).toBe(Math.min(...walked))
    if (steps) expect(follow(grants, steps), JSON.stringify(steps)).toSatisfy((end) => end && breaks(end))
    seen(steps, barred, rule)
  }
}

test('the analysis reaches what a walk of every path reaches, by a real path that is as short', () => {
  const { count, rarerThan } = tally()
  forPolicies(1, 600, (document) =>
    expectExactReach(compile(document), (steps, skill) => {
      const agents = agentsOn(steps)
      count({
        threeCalls: steps.length > 3,
        fourCalls: steps.length > 4,
        loops: new Set(agents).size < agents.length,
        threeTenants: new Set(agents.map(tenantOf)).size === 3,
        restarts: steps.some(({ restart }) => restart),
        delegatedTools: steps.length > 2 && agentOf(skill) in document.mcpServers,
        throughFreeText: agents.slice(1, -1).some((name) => document.agents[name].dispatch === 'free-text'),
      })
    }),
  )
  expect(rarerThan(20)).toEqual([])
})

test('a `never` is reported exactly when the grants alone break it, with a shortest path', () => {
  const { count, rarerThan } = tally()
  forPolicies(2, 250, (document) =>
    expectExactNevers(document, (steps, barred) =>
      count({ holds: !steps, deep: steps?.length > 3, byLaterCaller: steps && !barred(steps[0].name) }),
    ),
  )
  expect(rarerThan(15)).toEqual([])
})

test('an observed target is open to the analysis as it is to a walk, its unlisted tools included', () => {
  const { count, rarerThan } = tally()
  const random = seeded(4)
  forPolicies(4, 150, (plain) => {
    const document = withObserved(random, plain)
    const enforcing = compile(JSON.parse(JSON.stringify(document, (key, it) => (key === 'unsafeObserve' ? false : it))))
    expectExactReach(compile(document), (steps, skill) =>
      count({
        unlisted: skill.endsWith('(unlisted)'),
        beyond: steps.length > 2 && !follow(enforcing, steps.slice(0, -1)),
        crossesLater: new Set(agentsOn(steps).map(tenantOf)).size > 1 && !follow(enforcing, steps),
      }),
    )
    expectExactNevers(document, (steps, _, { id }) => {
      const rule = enforcing.rules.find((one) => one.id === id)
      count({ holds: !steps, brokenByObserving: steps && !breachOf(enforcing, rule, NOW) })
    })
  })
  expect(rarerThan(10)).toEqual([])
})

test('the agents in mid-chain are those through which some path reaches a skill', () => {
  const { count, rarerThan } = tally()
  forPolicies(3, 120, (document) => {
    const policy = compile(document)
    const walked = new Set()
    // A restart is a chain of its own, which the walk from that agent covers.
    for (const { steps, reached } of firstCallers(policy).flatMap((first) => allPaths(policy, first))) {
      if (steps.some(({ restart }) => restart)) continue
      for (const agent of agentsOn(steps.slice(1, -1))) for (const skill of reached) walked.add(`${agent} ${skill}`)
    }
    const relays = new Reach(policy, NOW).relaysTo(new Set(skillsIn(document).map(({ name }) => name)))
    const found = [...relays].flatMap(([agent, paths]) =>
      [...paths].map(([skill, path]) => [agent, skill, stepsOf(path)]),
    )
    expect(found.map(([agent, skill]) => `${agent} ${skill}`)).toEqual(expect.arrayContaining([...walked]))
    for (const [agent, skill, steps] of found) {
      expect(follow(policy, steps)?.reached, JSON.stringify(steps)).toContain(skill)
      expect(agentsOn(steps.slice(1, -1))).toContain(agent)
      count({ any: true, deep: steps.length > 4 })
    }
  })
  expect(rarerThan(20)).toEqual([])
})

test('skills that only together may call a free-text agent are found through a send that names none', () => {
  const identity = (name) => ({ spiffe: `spiffe://corp.test/${name}` })
  const policy = compile({
    version: 1,
    tenants: ['red'],
    agents: {
      'red/first': { identity: identity('first'), startsChains: true },
      'red/middle': {
        identity: identity('middle'),
        dispatch: 'by-skill',
        skills: { x: { mayCall: ['red/last/x'] }, y: { mayCall: ['red/last/y'] } },
      },
      'red/last': { skills: { x: {}, y: {} } },
    },
    allow: { in: { from: ['red/first'], to: ['red/middle'] }, on: { from: ['red/middle'], to: ['red/last'] } },
  })
  expect([...shortestPaths(policy, 'red/first').keys()]).toContain('red/last/x')
  expectExactReach(policy)
})
