import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { diffPolicies, gainsAccess } from '../../dist/analysis/diff.js'
import { stepsOf } from '../../dist/analysis/path.js'
import { decide } from '../../dist/policy/decide.js'
import { runsOf } from '../support/thoroughness.js'
import { seeded } from './chain-moves.js'
import { meets, tokensAt, withPeople } from './people.js'
import { compile, NOW, pairs, SCOPES, tryToCompile } from './policies.js'
import { editsOf, LATER, observeEditsOf, peopleEditsOf, withObserved, withTenantFiles } from './policy-edits.js'
import { agentOf, callsIn, factsOf, firstCallers, follow, shortestPaths, startAt, take, tally } from './walk.js'

// These compute without a pause, so a busy machine slows them in proportion.
vi.setConfig({ testTimeout: 300_000 })

const RUNS = Number(process.env.DIFF_RUNS ?? runsOf(25))
const EDITS_PER_PAIR = 14
/** Edits whose gains no setting shows, so that the search alone must find them. */
const SUBTLE = ['for', 'mayCall', 'drop a deny', 'hide an allow until tomorrow', 'rename and drop until']
const INPUTS = [{}, { amount: 1 }, { amount: 51 }, { amount: 101 }, { amount: 201 }]
const TOKENS = [SCOPES, ...SCOPES.map((lacking) => SCOPES.filter((scope) => scope !== lacking))]

/** Walks every chain of `after` in step with `before`, and gives the first that only `after` allows. */
function witness(before, after, now, token, firsts = firstCallers(after)) {
  // A tool that has lost its entry at an observed server can still be called.
  const dropped = callsIn(before).filter((call) => after.parties.get(agentOf(call))?.observed)
  const calls = [...new Set([...callsIn(after), ...dropped])]
  const walks = firsts.map((first) => [startAt(first, token), startAt(first, token)])
  const tried = new Set()
  for (const [was, is] of walks) {
    if (after.parties.get(is.caller).kind === 'server') continue
    for (const call of calls) {
      const next = take(after, is, call, { now })
      // Scopes and inputs bear on a call wherever it stands in a chain, so once is enough.
      const link = `${is.caller} ${call}`
      const tokens = after.parties.get(is.caller).identity.oauth ? TOKENS : [[]]
      if (!next) continue
      const old = take(before, was, call, { now })
      if (!old) return next.steps
      for (const changes of tried.has(link)
        ? []
        : tokens.flatMap((scopes) => INPUTS.map((inputs) => ({ now, scopes, inputs })))) {
        if (take(after, is, call, changes) && !take(before, was, call, changes)) return [...next.steps, changes]
      }
      tried.add(link)
      walks.push([old, next])
    }
  }
}

/** A private card, or a skill on a card, that only `after` shows to an agent without a ticket. */
function newlyShown(before, after, now) {
  const shown = (policy, caller, target) => {
    const { skills } = decide(policy, { ...factsOf(policy, startAt(caller), target), intent: 'card', now })
    const card = policy.parties.get(target)?.public ? [] : [target]
    return skills ? [...card, ...skills.map(({ name }) => name)] : []
  }
  const names = [...after.parties.keys()]
  for (const caller of names) {
    for (const target of names) {
      const had = shown(before, caller, target)
      const wasUnlisted = (name) => had.includes(`${target}/* (unlisted)`) && !callsIn(before).includes(name)
      const skill = shown(after, caller, target).find((name) => !had.includes(name) && !wasUnlisted(name))
      if (skill) return [caller, 'sees', skill]
    }
  }
}

function forEditedPolicies(seed, property, isObserved = false) {
  const check = ({ document: plain, donor, seed }) => {
    const random = seeded(seed)
    const enforcing = random.chance(0.3) ? withTenantFiles(random, plain) : plain
    const document = isObserved ? withObserved(random, enforcing) : enforcing
    const original = compile(document)
    for (let round = 0; round < EDITS_PER_PAIR; round++) {
      const edited = structuredClone(document)
      const edits = editsOf(random, edited, structuredClone(donor))
      const names = Array.from({ length: random.pick([1, 1, 2, 3]) }, () =>
        random.pick(random.chance(0.4) ? SUBTLE : Object.keys(edits)),
      )
      if (isObserved && random.chance(0.4)) {
        const own = observeEditsOf(random, edited)
        Object.assign(edits, own)
        names[0] = random.pick(Object.keys(own))
      }
      for (const name of names) edits[name]()
      const policy = tryToCompile(edited).policy
      if (!policy) continue
      property(original, policy, names)
      property(policy, original, names)
    }
  }
  fc.assert(fc.property(pairs, check), { seed, numRuns: RUNS, endOnFailure: true })
}

function expectExactGains(before, after, edits) {
  const diff = diffPolicies(before, after, NOW)
  const today = witness(before, after, NOW)
  const found = LATER.reduce((earlier, now) => earlier ?? witness(before, after, now), today)
  if (found) expect(gainsAccess(diff), `${edits}: ${JSON.stringify(found)}`).toBe(true)

  const routes = diff.changed.filter(({ what }) => what.includes('new route'))
  for (const { path, from } of [...diff.gained, ...routes]) {
    const steps = stepsOf(path)
    expect(follow(after, steps, from), `${edits}: ${JSON.stringify(steps)} ${from}`).toBeDefined()
  }
  const shown = found ?? [NOW, ...LATER].map((now) => newlyShown(before, after, now)).find(Boolean)
  if (shown) expect(gainsAccess(diff), `${edits}: ${shown}`).toBe(true)
  const bySettings = diff.settings.some(({ widens }) => widens)
  if (!bySettings && gainsAccess(diff)) expect(found, `${edits}`).toBeDefined()
  return { diff, today, found, bySettings }
}

test('whatever the new policy allows and the old one refused is a gain, and each gained route is real', () => {
  const { count, rarerThan } = tally()
  forEditedPolicies(Number(process.env.DIFF_SEED ?? 2), (before, after, edits) => {
    const { diff, today, found, bySettings } = expectExactGains(before, after, edits)
    count({
      nothing: !gainsAccess(diff),
      onlyLater: found && !today && !bySettings,
      onlyARoute: found && !bySettings && diff.gained.length === 0,
      onlyInputs: found?.at(-1).inputs,
      deep: found?.length > 3 && !bySettings,
    })
  })
  expect(rarerThan(3)).toEqual([])
})

test('what an observed target newly lets through is a gain, and listing one of its tools is none', () => {
  const { count, rarerThan } = tally()
  const property = (before, after, edits) => {
    const { diff, found, bySettings } = expectExactGains(before, after, edits)
    const opened = [...after.parties.values()].filter(
      ({ name, observed }) => observed && !before.parties.get(name)?.observed,
    )
    if (opened.length > 0) expect(gainsAccess(diff), `${edits}`).toBe(true)
    for (const { target, path, from } of diff.gained)
      expect(follow(before, stepsOf(path), from)?.reached ?? [], `${edits}`).not.toContain(target)
    count({
      nothing: !gainsAccess(diff),
      opened: opened.length > 0 && diff.gained.length > 0,
      unlisted: diff.gained.some(({ target }) => target.endsWith('(unlisted)')),
      bySearchAlone: found && !bySettings,
    })
  }
  forEditedPolicies(Number(process.env.DIFF_SEED ?? 4), property, true)
  expect(rarerThan(3)).toEqual([])
})

test('whatever some person may newly do is a gain, which names them and nobody who had it', () => {
  const { count, rarerThan } = tally()
  const compare = ([old, before], [current, after], edits) => {
    const diff = diffPolicies(before, after, NOW)
    const bySettings = diff.settings.some(({ widens }) => widens)
    const isSameCaller = !diff.settings.some(({ what }) => what === 'identity')
    let found
    for (const first of firstCallers(after)) {
      for (const token of tokensAt(current.agents[first], old, current)) {
        for (const now of [NOW, ...LATER]) found ??= witness(before, after, now, token, [first])
        const theirs = ({ caller, from, path }) => caller === first && !from && meets(token, path.people)
        const gained = diff.gained.filter(theirs)
        for (const { path } of gained) expect(follow(after, stepsOf(path), NOW, token), `${edits}`).toBeDefined()
        if (!isSameCaller) continue
        const [had, has] = [before, after].map((policy) => shortestPaths(policy, first, token))
        const news = [...has.keys()].filter((skill) => !had.has(skill))
        const listed = new Set(gained.map(({ target }) => target))
        // A row tells people apart by what they are in, and so may leave out someone whose groups are unknown.
        if (token?.withheld.length) expect(news).toEqual(expect.arrayContaining([...listed]))
        else expect(listed, `${edits}: ${JSON.stringify(token)}`).toEqual(new Set(news))
      }
    }
    if (found) expect(gainsAccess(diff), `${edits}: ${JSON.stringify(found)}`).toBe(true)
    if (!bySettings && gainsAccess(diff)) expect(found, `${edits}`).toBeDefined()
    count({
      nothing: !gainsAccess(diff),
      onlyARoute: found && !bySettings && diff.gained.length === 0,
      morePeople: diff.gained.some(({ path }) => path.people.outside.length > 0),
      redefined: diff.gained.length > 0 && diff.settings.some(({ what }) => what === 'members'),
    })
  }
  const check = ({ document: plain, donor, seed }) => {
    const random = seeded(seed)
    const observing = seeded(seed + 1)
    const enforcing = withPeople(random, plain)
    const document = observing.chance(0.25) ? withObserved(observing, enforcing) : enforcing
    const original = [document, compile(document)]
    for (let round = 0; round < 8; round++) {
      const edited = structuredClone(document)
      const [personal, others] = [peopleEditsOf(random, edited), editsOf(random, edited, structuredClone(donor))]
      const names = [random.pick(Object.keys(personal)), random.pick([...SUBTLE, ...Object.keys(personal)])]
      for (const name of names) (personal[name] ?? others[name])()
      const { policy } = tryToCompile(edited)
      if (!policy) continue
      compare(original, [edited, policy], names)
      compare([edited, policy], original, names)
    }
  }
  fc.assert(fc.property(pairs, check), { seed: Number(process.env.DIFF_SEED ?? 3), numRuns: RUNS, endOnFailure: true })
  expect(rarerThan(3)).toEqual([])
})

test('a rename alone changes nothing', () => {
  const check = ({ document, seed }) => {
    const renamed = structuredClone(document)
    editsOf(seeded(seed), renamed, document).rename()
    const { rules, ...lists } = diffPolicies(compile(document), compile(renamed), NOW)
    expect([...Object.values(rules), ...Object.values(lists)].flat()).toEqual([])
  }
  fc.assert(fc.property(pairs, check), { seed: 2, numRuns: 30 })
})
