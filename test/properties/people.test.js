import { expect, test, vi } from 'vitest'
import { breachOf } from '../../dist/analysis/never.js'
import { stepsOf } from '../../dist/analysis/path.js'
import { Reach } from '../../dist/analysis/reach.js'
import { decide } from '../../dist/policy/decide.js'
import { outcomeOf } from '../../dist/policy/described-call.js'
import { seeded } from './chain-moves.js'
import { isIn, matches, outcome } from './model.js'
import { meets, SET_NAMES, SETS, tokensAt, withPeople } from './people.js'
import { compile, forPolicies, NOW } from './policies.js'
import { withObserved } from './policy-edits.js'
import { agentOf, allPaths, firstCallers, follow, personIn, probes, shortestPaths, tally } from './walk.js'

// These compute without a pause, so a busy machine slows them in proportion.
vi.setConfig({ testTimeout: 300_000 })

function forPeople(seed, runs, property) {
  const [random, observing] = [seeded(seed), seeded(seed + 1)]
  forPolicies(seed, runs, (plain) => {
    const personal = withPeople(random, plain)
    const document = observing.chance(0.2) ? withObserved(observing, personal) : personal
    property(document, compile(document), random)
  })
}

test('`decide` agrees with the model on people, whose groups may be unknown', () => {
  const { count, rarerThan } = tally()
  forPeople(11, 40, (document, policy, { pick }) => {
    const tokens = [undefined, ...firstCallers(policy).flatMap((name) => tokensAt(document.agents[name], document))]
    for (const probe of probes(compile({ ...document, deny: {}, require: {} }), () => pick(tokens))) {
      const token = pick(tokens)
      const facts = { ...probe, person: personIn(policy, token) }
      const [actual, modelled] = [outcomeOf(decide(policy, facts)), outcome(document, facts, token)]
      if (actual !== modelled) expect(actual, JSON.stringify([facts, token])).toBe(modelled)
      if (actual === outcome(document, facts) && actual !== 'missing_person') continue
      count({
        allowed: actual === 'allow',
        denied: actual === 'denied',
        missing: actual === 'missing_person',
        unknown: actual === 'denied' && token?.withheld.length > 0,
      })
    }
  })
  expect(rarerThan(20)).toEqual([])
})

test('each person reaches just what the analysis gives them a path to, and can take each such path', () => {
  const { count, rarerThan } = tally()
  forPeople(12, 150, (document, policy) => {
    const reach = new Reach(policy, NOW)
    for (const first of firstCallers(policy)) {
      const reached = reach.from(first)
      for (const token of tokensAt(document.agents[first], document)) {
        const theirs = reached.ways.filter(([, { people }]) => meets(token, people))
        expect(new Set(theirs.map(([skill]) => skill))).toEqual(new Set(shortestPaths(policy, first, token).keys()))
        for (const [skill, path] of theirs) {
          const steps = stepsOf(path)
          expect(follow(policy, steps, NOW, token)?.reached, JSON.stringify([steps, token])).toContain(skill)
          const { among, outside } = path.people
          count({
            twoSets: among.length > 1,
            inAndOut: among.length > 0 && outside.length > 0,
            longerWay: path.length > reached.get(skill).length,
            dropped: among.length > 0 && steps.some(({ restart }) => restart),
          })
        }
      }
    }
  })
  expect(rarerThan(5)).toEqual([])
})

test('a `never` with people is reported exactly when one of them can break it', () => {
  const { count, rarerThan } = tally()
  forPeople(13, 60, (document, _, { pick, chance }) => {
    // With claims alone, someone could be in every set.
    if (chance(0.6))
      for (const name of SET_NAMES)
        document.people[name] = pick(SETS.filter(({ claims, issuer }) => !claims || issuer !== 'corp'))
    const policy = compile(document)
    const grants = compile({ ...document, deny: {}, never: {} })
    for (const [name, { from, reaches, people }] of Object.entries(document.never)) {
      const hasBarred = (steps) => steps.some((step) => matches(document, from, agentOf(step.name)))
      const breaks = ({ steps, reached }) =>
        hasBarred(steps.slice(0, -1)) &&
        reached.some((skill) => matches(document, reaches, agentOf(skill), skill.split('/')[2]))
      const isBound = (token) => !people || people.some((set) => isIn(token, document.people[set]) !== false)
      const walked = firstCallers(grants).flatMap((first) =>
        tokensAt(document.agents[first], document)
          .filter(isBound)
          .flatMap((token) => allPaths(grants, first, ({ steps }) => hasBarred(steps), NOW, token).find(breaks) ?? []),
      )
      const rule = policy.rules.find(({ id }) => id === `never.${name}`)
      const breach = breachOf(policy, rule, NOW)
      expect(breach?.length ?? Number.POSITIVE_INFINITY, name).toBe(
        Math.min(...walked.map(({ steps }) => steps.length - 1)),
      )
      count({ broken: people && breach, byPeople: people && !breach && breachOf(policy, { ...rule, people: [] }, NOW) })
    }
  })
  expect(rarerThan(3)).toEqual([])
})
