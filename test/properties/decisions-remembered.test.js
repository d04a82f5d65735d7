import { expect, test, vi } from 'vitest'
import { explain } from '../../dist/analysis/explain.js'
import { decide } from '../../dist/policy/decide.js'
import { outcomeOf } from '../../dist/policy/described-call.js'
import { digestText } from '../../dist/policy/inputs.js'
import { memoryOf } from '../../dist/policy/memory.js'
import { seeded } from './chain-moves.js'
import { outcome } from './model.js'
import { SET_NAMES, someSets, TOKENS, tokensAt, withPeople } from './people.js'
import { compile, forPolicies, NOW, skillsIn } from './policies.js'
import { withObserved } from './policy-edits.js'
import { firstCallers, personIn, probes, tally } from './walk.js'

// These compute without a pause, so a busy machine slows them in proportion.
vi.setConfig({ testTimeout: 300_000 })

const MARKS = ['m0', 'm1']
const ENGINES = ['e0', 'e1']
// As doubles, 0.1 + 0.2 is more than 0.3.
const AMOUNTS = [0, 0.1, 0.2, 0.2, 0.3, 1, 101, -1]

function withMemory(random, plain) {
  const { pick, chance } = random
  const document = structuredClone(plain)
  const all = skillsIn(document)
  const entryOf = ({ party, id }) => (document.agents[party]?.skills ?? document.mcpServers[party].tools)[id]
  const typed = all.filter(({ inputs }) => inputs)
  const some = (skills) => skills.filter((_, at) => at === 0 || chance(0.5)).map(({ name }) => name)
  const to = () => (chance(0.3) ? ['*'] : some(all))
  const marked = () => ({
    after: chance(0.5) ? MARKS : [pick(MARKS)],
    within: pick([undefined, undefined, '10m', '90m']),
  })
  const perhapsMarked = () => (chance(0.3) ? marked() : {})
  const per = () => (chance(0.5) ? {} : { per: pick(['person', 'caller', 'tenant']), every: '1d' })

  entryOf(pick(all)).marks = MARKS
  for (const skill of typed) entryOf(skill).inputs.owner = 'string'
  document.deny.marked = { from: ['*'], to: some(all), ...marked() }
  document.never.marked = { from: [pick(Object.keys(document.agents))], reaches: to(), ...marked() }
  const rules = {
    scoped: { to: some(all), scopes: ['large'], ...marked() },
    asked: { to: to(), ask: chance(0.5) ? ENGINES : ['e0'], ...perhapsMarked() },
    approved: { to: to(), approval: { by: someSets(random) }, ...perhapsMarked() },
    twice: { to: some(all), approval: { by: [pick(SET_NAMES)] } },
    started: { to: some(all), startedAt: some(all) },
    ...(typed.length > 0 && {
      same: { to: some(typed), equal: { amount: 'first.amount' }, startedAt: some(typed) },
      own: { to: some(typed), equal: { owner: 'person.sub' }, ...perhapsMarked() },
    }),
  }
  const totals = {
    count: { to: to(), max: pick([0, 1, 2, 2]), ...per() },
    ...(typed.length > 0 && {
      sum: { to: some(typed), sum: 'amount', max: pick([0.3, 0.3, 200]), ...per() },
      order: { to: some(typed), sum: 'amount', max: 'first.amount', startedAt: some(typed) },
    }),
  }
  const half = (entries) => Object.fromEntries(Object.entries(entries).filter(() => chance(0.55)))
  return { ...document, require: { ...document.require, ...half(rules) }, totals: half(totals) }
}

function remembered({ pick, chance }, policy, skills, token) {
  const someOf = (names, values) =>
    Object.fromEntries(names.map((name) => [name, pick(values)]).filter(([, value]) => value !== undefined))
  const typed = skills.filter(({ inputs }) => inputs)
  const { party, id } = pick(typed.length > 0 && chance(0.8) ? typed : skills)
  const owner = token && chance(0.8) ? token.subject : 'u9'
  const approval = () => {
    const approver = token && chance(0.3) ? token : pick(TOKENS)
    return { decision: chance(0.15) ? 'reject' : 'approve', by: personIn(policy, approver), token: approver }
  }
  const amount = pick(AMOUNTS)
  return {
    person: personIn(policy, token),
    owner,
    inputs: { amount, owner: digestText(owner) },
    marks: MARKS.filter(() => chance(0.3)),
    recentMarks: someOf(MARKS, [undefined, undefined, ...[5, 10, 59, 60, 100].map((ago) => NOW - ago * 60_000)]),
    spent: { ...someOf(['totals.sum', 'totals.order'], [undefined, '0.1', '0.2']), 'totals.count': pick(['0', '1']) },
    first: chance(0.8)
      ? { target: party, skill: id, inputs: chance(0.9) ? { amount: chance(0.6) ? amount : pick(AMOUNTS) } : {} }
      : undefined,
    bareFollowUp: chance(0.1),
    foreignStore: chance(0.1),
    engines: someOf(ENGINES, [true, true, true, true, false, undefined]),
    approvals: Array.from({ length: pick([0, 1, 2, 3]) }, approval),
  }
}

test('`decide` agrees with the model on marks, totals, first inputs, engines and approvals', () => {
  const { count, rarerThan } = tally()
  const random = seeded(17)
  forPolicies(17, 60, (drawn) => {
    const peopled = withPeople(random, drawn)
    const plain = random.chance(0.3) ? withObserved(random, peopled) : peopled
    const document = withMemory(random, plain)
    const [before, policy] = [compile(plain), compile(document)]
    const tokens = firstCallers(policy).flatMap((name) => tokensAt(document.agents[name], document))
    const skills = skillsIn(document)
    const judge = (facts) => outcomeOf(decide(policy, facts))
    for (const probe of probes(before)) {
      const wasAllowed = outcomeOf(decide(before, probe)) === 'allow'
      for (let round = wasAllowed ? 12 : Number(random.chance(0.1)); round > 0; round--) {
        const token = random.pick(tokens)
        const facts = { ...probe, ...remembered(random, policy, skills, token) }
        const decision = decide(policy, facts)
        const [actual, modelled] = [outcomeOf(decision), outcome(document, facts, token)]
        const check = (holds, what) => holds || expect.fail(`${what}: ${JSON.stringify(facts)}`)
        check(actual === modelled, `${actual}, and the model says ${modelled}`)

        // The gateway relies on these two: it first judges a call without its state, and reads only what it is told to.
        const unread = { marks: undefined, recentMarks: undefined, spent: undefined }
        const fresh = judge({ ...facts, ...unread })
        check(actual !== 'allow' || fresh === 'allow', 'the state granted something')
        const { triggers = [], spends = [] } = memoryOf(policy, facts) ?? {}
        const read = {
          ...(triggers.length > 0 && { marks: facts.marks }),
          ...(triggers.some(({ since }) => since !== undefined) && { recentMarks: facts.recentMarks }),
          ...(spends.length > 0 && { spent: facts.spent }),
        }
        check((judge({ ...facts, ...unread, ...read }) === 'allow') === (actual === 'allow'), 'more state was needed')

        const polled = { ...facts, intent: 'observe' }
        check(judge(polled) === outcomeOf(decide(before, polled)), 'polling was judged by them')
        if (round === 12) {
          const { checks, changes } = explain(policy, facts)
          const failed = checks.filter(({ result }) => result === 'failed')
          check(failed.length === Number(actual !== 'allow'), 'explain names no check')
          check(changes.length < 24 && changes.length > 0 === (actual !== 'allow'), `explain proposes ${changes}`)
        }
        const reasons = ['allow', 'not_matching', 'over_total', 'vetoed', 'approval_pending', 'approval_rejected']
        count({
          ...Object.fromEntries(reasons.map((reason) => [reason, actual === reason])),
          marked: actual === 'denied' && fresh !== 'denied',
          recent: actual === 'denied' && judge({ ...facts, recentMarks: undefined }) !== 'denied',
          approved: actual === 'allow' && judge({ ...facts, approvals: undefined }) !== 'allow',
          unasked: decision.fields?.ask,
          foreign: actual === 'unavailable' && !decision.fields.ask,
        })
      }
    }
  })
  expect(rarerThan(30)).toEqual([])
})
