// Traffic is drawn at random against observed policies. What `learn` writes is then read by the independent model.
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { checkPolicy } from '../../dist/analysis/check.js'
import { learn } from '../../dist/analysis/learn/learn.js'
import { Observations } from '../../dist/analysis/learn/observations.js'
import { Replay } from '../../dist/analysis/replay.js'
import { compileOrThrow } from '../../dist/policy/compile.js'
import { observedLine } from '../support/observed-log.js'
import { coverageOf, runsOf } from '../support/thoroughness.js'
import { outcome, tenantOf } from './model.js'
import { cases, compile, NOW, SCOPES } from './policies.js'

const SUBJECTS = ['ann', 'bo', undefined]
const TOOLS = ['x', 'y', 'new', 'a b: #c', '*']
const STYLES = [
  ['policy.yaml', (document) => stringify(document)],
  ['policy.yaml', (document) => `\ufeff# Ours\n${stringify(document, { indent: 4 })}`.replaceAll('\n', '\r\n')],
  ['policy.yaml', (document) => stringify(document, { collectionStyle: 'flow' })],
  ['policy.yaml', (document) => stringify(shared(document))],
  ['policy.json', (document) => JSON.stringify(document, null, 2)],
]

/** Equal parts become one object, which YAML writes with an anchor. */
function shared(value, seen = new Map()) {
  if (typeof value !== 'object') return value
  const text = JSON.stringify(value)
  const entries = Object.entries(value).map(([key, inner]) => [key, shared(inner, seen)])
  if (!seen.has(text))
    seen.set(text, Array.isArray(value) ? entries.map(([, one]) => one) : Object.fromEntries(entries))
  return seen.get(text)
}

const partiesOf = ({ agents, mcpServers }) => ({ ...agents, ...mcpServers })
const idsOf = (party) => Object.keys(party.skills ?? party.tools)

/** With fewer grants, and only the `never` rules that then hold. */
function thinned(drawn, pick) {
  const document = structuredClone(drawn)
  for (const name of Object.keys(document.allow)) if (pick([true, true, false])) delete document.allow[name]
  for (const { skills } of Object.values(document.agents)) {
    for (const skill of Object.values(skills)) if (pick([true, false])) skill.mayCall = []
  }
  for (const { rule, breach } of checkPolicy(compile(document), NOW).nevers) {
    if (breach) delete document.never[rule.id.slice('never.'.length)]
  }
  return document
}

/** The allowed calls of some chains, each with the skills that it needed. */
function traffic(document, policy, pick) {
  const parties = partiesOf(document)
  const starters = Object.keys(document.agents).filter((name) => parties[name].startsChains)
  const calls = []
  for (let chains = 0; chains < 25; chains++) {
    const subject = pick(SUBJECTS)
    let [caller, chain] = [pick(starters), { ticket: 'none', hops: 0 }]
    for (let tries = 0; tries < 8; tries++) {
      const target = pick(Object.keys(parties))
      const party = parties[target]
      const skill = pick(party.tools ? TOOLS : [...idsOf(party), undefined])
      const intent = pick(['work', 'work', 'work', 'preview'])
      const person = subject && { issuer: 'corp', subject, in: [], catalog: policy.people.catalog }
      const facts = { now: NOW, intent, caller, target, chain, person, scopes: SCOPES, inputs: { amount: 1 } }
      if (intent === 'work') facts.skill = skill
      const line = observedLine(policy, facts)
      if (!line) continue
      const needed = skill && (party.tools || party.dispatch === 'by-skill') ? [skill] : idsOf(party)
      calls.push({ facts, line, needed: intent === 'work' ? needed : [] })
      if (party.tools || intent !== 'work') continue
      const { hops, upstream = [], links = [] } = chain
      const before = { upstream: [...upstream, caller], links: [...links, skill ?? null] }
      chain = { ticket: 'live', hops: hops + 1, ...before, serving: needed, calls: 0 }
      caller = target
    }
  }
  return calls
}

/** Every call that one agent could make to one skill, for each person and while serving each of its own. */
function* everyCall(document) {
  for (const [caller, agent] of Object.entries(document.agents)) {
    const first = `${tenantOf(caller)}/first`
    const chains = idsOf(agent).map((id) => ({ ticket: 'live', hops: 0, upstream: [first], serving: [id], calls: 0 }))
    for (const [target, party] of Object.entries(partiesOf(document))) {
      for (const skill of idsOf(party)) {
        for (const chain of [{ ticket: 'none', hops: 0 }, ...chains]) {
          for (const subject of ['ann', 'bo', 'stranger']) {
            yield [{ now: NOW, caller, target, skill, chain, scopes: SCOPES, inputs: { amount: 1 } }, subject]
          }
        }
      }
    }
  }
}

test('what learn writes passes check, replays what was observed, and grants nothing else', () => {
  const seen = { added: 0, gains: 0, uncovered: 0, whole: 0 }
  const rolls = fc.noBias(fc.infiniteStream(fc.nat(9999)))
  const property = fc.property(cases, rolls, ({ document: drawn }, stream) => {
    const pick = (values) => values[stream.next().value % values.length]
    const before = thinned(drawn, pick)
    const observing = structuredClone(before)
    for (const party of Object.values(partiesOf(observing))) party.unsafeObserve = pick([true, true, true, false])
    const [name, write] = pick(STYLES)
    const given = [{ name, bytes: Buffer.from(write(observing)) }]
    const policy = compileOrThrow(given)
    const calls = traffic(before, policy, pick)
    const observations = new Observations(policy)
    for (const { line } of calls) observations.add(line)
    const { files, added, uncovered } = learn(given, observations.all, { now: NOW })

    const learned = compileOrThrow(files)
    expect(checkPolicy(learned, NOW).problems).toEqual([])
    const text = Buffer.from(files[0].bytes).toString()
    expect(text).not.toContain('unsafeObserve')

    const replay = new Replay(learned)
    for (const { line } of calls) replay.add(line)
    expect(replay.totals.changed).toBe(uncovered.reduce((sum, { calls }) => sum + calls, 0))
    for (const { path, operation, why } of uncovered.filter(({ operation }) => operation === 'work')) {
      const conflict = /^check would fail: the grants break never|would give it to|would then let chains of/
      expect(why, `${operation} ${path}`).toMatch(path.at(-1).endsWith('*') ? /cannot hold this name/ : conflict)
    }

    const after = parse(text, { maxAliasCount: -1 })
    const rest = ({ agents, mcpServers, allow, people, ...others }) => ({
      others,
      starters: Object.values(agents).map(({ startsChains }) => startsChains),
      rules: Object.keys(before.allow).map((rule) => allow[rule]),
      crossings: Object.values(allow).filter((rule) => rule.crossTenant || rule.for).length,
    })
    expect(rest(after)).toEqual(rest(before))
    const lists = (rule) => ({ ...rule, from: [rule.from].flat() })
    after.allow = Object.fromEntries(Object.entries(after.allow).map(([id, rule]) => [id, lists(rule)]))
    const madeBy = ({ caller, target, skill }) =>
      calls.filter(({ facts, needed }) => facts.caller === caller && facts.target === target && needed.includes(skill))
    for (const [call, subject] of everyCall(after)) {
      const token = { issuer: 'corp', subject }
      if (outcome(after, call, token) !== 'allow' || outcome(before, call, token) === 'allow') continue
      seen.gains++
      expect(madeBy(call), JSON.stringify(call)).not.toEqual([])
    }
    // Each line by itself, since another check may hide one that says too much.
    for (const [id, { from, to, people }] of Object.entries(after.allow).filter(([id]) => !before.allow[id])) {
      for (const called of to) {
        const [, target, skill] = /^([^/]+\/[^/]+)\/(.*)$/.exec(called)
        const subjects = madeBy({ caller: from[0], target, skill }).map(({ facts }) => facts.person?.subject)
        expect(subjects, id).toEqual(
          expect.arrayContaining(people?.flatMap((set) => after.people[set].subjects) ?? [undefined]),
        )
      }
    }
    for (const [caller, { skills }] of Object.entries(after.agents)) {
      for (const [id, { mayCall }] of Object.entries(skills)) {
        const made = calls.filter(({ facts }) => facts.caller === caller && facts.chain.serving?.includes(id))
        const names = made.flatMap(({ facts, needed }) => needed.map((skill) => `${facts.target}/${skill}`))
        expect([...before.agents[caller].skills[id].mayCall, ...names]).toEqual(expect.arrayContaining(mayCall))
      }
    }
    seen.added += added.length
    seen[uncovered.length > 0 ? 'uncovered' : 'whole']++
  })
  fc.assert(property, { seed: 16, numRuns: runsOf(100), endOnFailure: true })
  expect(Math.min(seen.added, seen.gains)).toBeGreaterThan(100)
  expect(Math.min(seen.uncovered, seen.whole)).toBeGreaterThanOrEqual(coverageOf(10))
}, 300_000)
