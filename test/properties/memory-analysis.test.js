// The analysis of marks, totals, approvals and engines, against walks of every path.
import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { accessOf } from '../../dist/analysis/access.js'
import { diffPolicies, gainsAccess } from '../../dist/analysis/diff.js'
import { guardsOf } from '../../dist/analysis/guards.js'
import { breachOf } from '../../dist/analysis/never.js'
import { stepsOf } from '../../dist/analysis/path.js'
import { Reach } from '../../dist/analysis/reach.js'
import { Refusal } from '../../dist/core/refusal.js'
import { decide } from '../../dist/policy/decide.js'
import { runsOf } from '../support/thoroughness.js'
import { seeded } from './chain-moves.js'
import { matches } from './model.js'
import { tokensAt } from './people.js'
import { compile, forPolicies, NOW, pairs, skillsIn, tryToCompile } from './policies.js'
import { editsOf, MARKS, memoryEditsOf, withGuards, withMarks } from './policy-edits.js'
import { agentOf, allPaths, firstCallers, follow, lastCallOf, personIn, shortestPaths, tally } from './walk.js'

// These compute without a pause, so a busy machine slows them in proportion.
vi.setConfig({ testTimeout: 300_000 })

const MINUTE = 60_000
const marksIn = (document) => new Map(skillsIn(document).map(({ name, marks = [] }) => [name, marks]))
const only = (rules, fits) => Object.fromEntries(Object.entries(rules).filter(([, rule]) => fits(rule)))
const hasRestart = ({ steps }) => steps.some(({ restart }) => restart)

/** Each mark is borne by the chain, or by another of its origin some time ago, or not at all. */
const MARKED = MARKS.reduce(
  (states, mark) =>
    states.flatMap(({ marks, recentMarks }) => [
      { marks, recentMarks },
      { marks: [...marks, mark], recentMarks },
      ...[20, 45, 90].map((age) => ({ marks, recentMarks: { ...recentMarks, [mark]: NOW - age * MINUTE } })),
    ]),
  [{ marks: [], recentMarks: {} }],
)

/** The same policy with all that the search sets aside taken out. */
function plainly({ totals: _totals, ...document }) {
  const [deny, never] = [document.deny, document.never].map((rules) => only(rules, ({ after }) => !after))
  const isPlain = ({ after, startedAt, approval, ask }) => !(after || startedAt || approval || ask)
  return compile({ ...document, deny, never, require: only(document.require, isPlain) })
}

test('a `never` with `after` is proved only if no first caller can bring it to refuse a call', () => {
  const { count, rarerThan } = tally()
  const random = seeded(5)
  forPolicies(5, 200, (plain) => {
    const document = withMarks(random, plain)
    const [policy, grants] = [compile(document), compile({ ...document, deny: {}, never: {} })]
    const marksOf = marksIn(document)
    const sets = (mark) => (path) => path.reached.some((skill) => marksOf.get(skill).includes(mark))
    const deny = only(document.deny, ({ after, until }) => after && !until)
    for (const [name, never] of Object.entries(document.never)) {
      const isBarred = ({ steps }) => steps.some((step) => matches(document, never.from, agentOf(step.name)))
      const isForbidden = ({ steps, reached }) =>
        isBarred({ steps: steps.slice(0, -1) }) &&
        reached.some((skill) => matches(document, never.reaches, agentOf(skill), skill.split('/')[2]))
      const walks = firstCallers(grants)
        .map((first) => allPaths(grants, first, isBarred))
        .filter((paths) => paths.some(isForbidden) && never.after.every((mark) => paths.some(sets(mark))))
      const guarded = compile({ ...document, deny, never: { [name]: never } })
      const isLeftToIt = ({ steps }) => {
        const facts = lastCallOf(grants, steps)
        return MARKED.some((state) => decide(guarded, { ...facts, ...state }).fields?.rule === `never.${name}`)
      }
      const fires = walks.some((paths) => paths.filter(isForbidden).some(isLeftToIt))
      const setsAny = (path) => never.after.some((mark) => sets(mark)(path))
      const restarts = walks.flat().some((path) => hasRestart(path) && (isForbidden(path) || setsAny(path)))

      const rule = policy.rules.find(({ id }) => id === `never.${name}`)
      const breach = breachOf(policy, rule, NOW)
      if (fires) expect(breach, name).toBeDefined()
      if (walks.length === 0) expect(breach, name).toBeUndefined()
      // Windows that differ can agree on the one kind of call that a policy happens to have.
      const isSameWindow = Object.values(deny).every(({ within }) => within === never.within)
      if (!fires && !restarts && isSameWindow) expect(breach, name).toBeUndefined()
      if (breach) {
        expect(follow(grants, stepsOf(breach))).toSatisfy(isForbidden)
        expect(breach.marked.map(({ mark }) => mark)).toEqual(never.after)
        for (const { mark, path } of breach.marked) {
          expect(stepsOf(path)[0]).toEqual(stepsOf(breach)[0])
          expect(follow(grants, stepsOf(path))).toSatisfy(sets(mark))
        }
      }
      count({
        broken: breach,
        byMarksOutOfReach: !breach && walks.length === 0 && breachOf(policy, { ...rule, after: [] }, NOW),
        byADeny: !breach && walks.length > 0,
        byARestart: breach && !fires && restarts,
      })
    }
  })
  expect(rarerThan(2)).toEqual([])
})

test('guards take nothing from what is reached, and one that is said to hold on every path does', () => {
  const { count, rarerThan } = tally()
  const random = seeded(6)
  forPolicies(6, 40, (plain) => {
    const document = withGuards(random, withMarks(random, plain))
    // Every path is judged for every guard, and deep policies have too many.
    document.limits.maxHops = Math.min(document.limits.maxHops, 3)
    const [policy, open] = [compile(document), plainly(document)]
    const reach = new Reach(policy, NOW)
    for (const first of firstCallers(policy)) {
      expect([...reach.from(first).keys()].sort()).toEqual([...shortestPaths(open, first).keys()].sort())
      const paths = allPaths(open, first)
      for (const [target, path] of reach.from(first)) {
        for (const { id, everyPath } of guardsOf(policy, accessOf(target, path), NOW)) {
          count({ everyPath, thisPath: !everyPath })
          const [kind, name] = id.split('.')
          const { from = ['*'], to, reaches = to } = document[kind][name]
          const holds = ({ steps, reached }) => {
            const { chain, caller } = lastCallOf(open, steps)
            return (
              [...(chain.upstream ?? []), caller].some((agent) => matches(document, from, agent)) &&
              reached.some((skill) => matches(document, reaches, agentOf(skill), skill.split('/')[2]))
            )
          }
          if (everyPath) expect(paths.filter(({ reached }) => reached.includes(target)).every(holds), id).toBe(true)
        }
      }
    }
  })
  expect(rarerThan(8)).toEqual([])
})

/** A call that `after` allows in some state in which `before` refuses it, or that no longer sets some mark. */
function witness([old, before], [current, after], { pick }) {
  const open = plainly(current)
  const [had, has] = [old, current].map(marksIn)
  const approvers = ['corp', 'partner'].flatMap((issuer) =>
    tokensAt({ identity: { oauth: { issuer, forPeople: true } } }, old, current),
  )
  for (const { steps, reached } of firstCallers(open).flatMap((first) => allPaths(open, first).slice(0, 25))) {
    const facts = lastCallOf(open, steps)
    for (let tries = 0; tries < 40; tries++) {
      const [amount, approver] = [pick([1, 60, 150]), pick([undefined, ...approvers])]
      const state = {
        ...facts,
        ...pick(MARKED),
        inputs: { amount },
        first: { ...facts.first, inputs: { amount: pick([amount, amount, 1, 500]) } },
        spent: { 'totals.order': pick(['0', '0', '45']), 'totals.daily': pick(['0', '0', '1', '2']) },
        engines: pick([{ opa: true, other: true }, { opa: true }, { other: true }]),
      }
      const allows = (policy) => {
        const approvals = approver ? [{ decision: 'approve', by: personIn(policy, approver) }] : []
        return !(decide(policy, { ...state, approvals }) instanceof Refusal)
      }
      if (!allows(after)) continue
      const sets = reached.flatMap((skill) => has.get(skill))
      if (!allows(before) || reached.some((skill) => had.get(skill)?.some((mark) => !sets.includes(mark)))) return state
    }
  }
}

test('whatever lets a sequence of calls through that did not pass is a gain, and adding guards is none', () => {
  const { count, rarerThan } = tally()
  const check = ({ document: plain, donor, seed }) => {
    const random = seeded(seed)
    const document = withGuards(random, withMarks(random, plain))
    const original = [document, compile(document)]
    expect(gainsAccess(diffPolicies(plainly(document), original[1], NOW))).toBe(false)
    for (let round = 0; round < 10; round++) {
      const edited = structuredClone(document)
      const [own, others] = [memoryEditsOf(random, edited), editsOf(random, edited, structuredClone(donor))]
      const name = random.pick([...Object.keys(own), 'drop a deny', 'until of a deny', 'narrow a ban', 'groups'])
      ;(own[name] ?? others[name])()
      const { policy } = tryToCompile(edited)
      if (!policy) continue
      for (const [before, after] of [
        [original, [edited, policy]],
        [[edited, policy], original],
      ]) {
        const [found, diff] = [witness(before, after, random), diffPolicies(before[1], after[1], NOW)]
        if (found) expect(gainsAccess(diff), `${name}: ${JSON.stringify(found)}`).toBe(true)
        count({ found, tighter: diff.settings.length > 0 && !gainsAccess(diff) })
      }
    }
  }
  const numRuns = Number(process.env.DIFF_RUNS ?? runsOf(20))
  fc.assert(fc.property(pairs, check), { seed: Number(process.env.DIFF_SEED ?? 7), numRuns, endOnFailure: true })
  expect(rarerThan(8)).toEqual([])
})
