import { entry, unique } from '../core/collections.js'
import { splitName } from '../core/names.js'
import type { Policy } from '../policy/model.js'
import { type Access, accessOf, byImportance } from './access.js'
import { withToolsOf } from './align-tools.js'
import { diffEntitlements } from './entitlements-diff.js'
import { diffMemory } from './memory-diff.js'
import { type Need, NO_PERSON, tellsAll } from './needs.js'
import { findOpenings, type Openings } from './openings.js'
import { formatPath, type Path } from './path.js'
import { diffPeople } from './people-diff.js'
import { toldApart } from './people-terms.js'
import { newPreviews } from './previews.js'
import { Reach, type Reached } from './reach.js'
import { changedRules, type RuleChanges } from './rule-changes.js'
import { diffSettings, type Setting, seenOnCards } from './settings-diff.js'
import { suspectsOf } from './suspects.js'

export interface ChangedAccess extends Access {
  /** The settings that bear on it, `new route` or `route closed`. */
  readonly what: readonly string[]
  readonly widens: boolean
}

export interface PolicyDiff {
  /** What a first caller can reach and could not. */
  readonly gained: readonly Access[]
  readonly lost: readonly Access[]
  readonly changed: readonly ChangedAccess[]
  readonly settings: readonly Setting[]
  /** Rules that say something which no rule on the other side says, whatever their names. An edited one is in both. */
  readonly rules: RuleChanges
}

export const gainsAccess = ({ gained, changed, settings }: PolicyDiff) =>
  gained.length > 0 || changed.some(({ widens }) => widens) || settings.some(({ widens }) => widens)

/** Compares what any member of any chain can cause, now and at every later moment at which that may come to differ. */
export function diffPolicies(older: Policy, newer: Policy, now: number): PolicyDiff {
  const [oldPolicy, newPolicy] = [withToolsOf(older, newer), withToolsOf(newer, older)]
  const settings = [
    ...diffSettings(oldPolicy, newPolicy),
    ...diffMemory(oldPolicy, newPolicy, now),
    ...diffEntitlements(oldPolicy, newPolicy),
    ...diffPeople(oldPolicy, newPolicy, now),
  ]
  const rules = changedRules(oldPolicy, newPolicy)
  const bySubject = new Map<string, Setting[]>()
  for (const setting of settings) entry(bySubject, setting.subject, () => []).push(setting)
  const [opening, closing] = [suspectsOf(oldPolicy, newPolicy, now), suspectsOf(newPolicy, oldPolicy, now)]
  const [gained, lost, opened, closed] = [new Rows(), new Rows(), new Rows(), new Rows()]
  const changed: ChangedAccess[] = []
  const previews = new Map<string, string[]>()

  for (const moment of unique([now, ...opening.moments, ...closing.moments]).sort((a, b) => a - b)) {
    const from = moment === now ? undefined : moment
    const [before, after] = [new Reach(oldPolicy, moment, closing.shrunk), new Reach(newPolicy, moment, opening.shrunk)]
    const [opens, closes] = [
      findOpenings(oldPolicy, after, opening, 'old'),
      findOpenings(newPolicy, before, closing, 'new'),
    ]
    const subjects = from ? [] : [...bySubject.keys()].map((subject) => splitName(subject).agent)

    for (const caller of unique([...agentsBefore(opens, subjects), ...agentsBefore(closes, [])])) {
      const [was, is] = [before.from(caller), after.from(caller)]
      const ofCaller = bySubject.get(caller)?.filter(({ what }) => what === 'identity') ?? []
      for (const [target, path] of onlyIn(before, was, is, 'new')) lost.add(caller, target, path, from)
      for (const [target, path] of onlyIn(after, is, was, 'old')) gained.add(caller, target, path, from)
      for (const target of from ? [] : is.keys()) {
        if (!was.has(target) || (ofCaller.length === 0 && !bySubject.has(target))) continue
        const terms = [...ofCaller, ...(bySubject.get(target) ?? [])]
        const change = { what: terms.map(({ what }) => what), widens: terms.some((term) => term.widens) }
        for (const path of is.waysTo(target)) changed.push({ ...accessOf(target, path), ...change })
      }
    }
    listRoutes(opens, gained, opened, from, after)
    listRoutes(closes, lost, closed, from)
    for (const [agent, skills] of newPreviews(oldPolicy, after.graph, rules, opens))
      entry(previews, agent, () => []).push(...skills)
  }

  const routes = (rows: Rows, what: string, widens: boolean) =>
    rows.all.map((row) => ({ ...row, what: [what], widens }))
  return {
    gained: gained.all.sort(byImportance),
    lost: lost.all.sort(byImportance),
    changed: [...changed, ...routes(opened, 'new route', true), ...routes(closed, 'route closed', false)].sort(
      byImportance,
    ),
    settings: [...settings, ...[...previews].map(([agent, skills]) => seenOnCards(agent, unique(skills)))],
    rules,
  }
}

/** Past this, people are not told apart from those who had access, and the openings list their routes instead. */
const MAX_PARTS = 4

/** The paths of `ours`, each for the people who have none to its target in `theirs`, which is of the policy `side`. */
function* onlyIn(
  { graph, policy }: Reach,
  ours: Reached,
  theirs: Reached,
  side: 'old' | 'new',
): Generator<[string, Path]> {
  for (const target of ours.keys()) {
    if (theirs.get(target)?.people === NO_PERSON) continue
    const others = theirs.waysTo(target).map(({ people }) => people)
    if (others.some(({ issuer }) => issuer === undefined)) continue
    for (const path of ours.waysTo(target)) {
      if (others.some((other) => path.people.rough || tellsAll(other, path.people))) continue
      let parts = [path.people]
      for (const other of others) {
        parts = parts.flatMap((part) => graph.needs.without(part, toldApart(other, policy, side)))
        if (parts.length > MAX_PARTS) parts = []
      }
      for (const people of parts) yield [target, people === path.people ? path : { ...path, people }]
    }
  }
}

/** Access, with one row for each key, target and kind of person: that of the earliest moment. */
class Rows {
  readonly all: Access[] = []
  readonly #paths = new Map<string, Map<string, Path[]>>()

  /** That of a row which takes in these people. */
  pathOf(key: string, target: string, need: Need): Path | undefined {
    return this.#paths
      .get(key)
      ?.get(target)
      ?.find(({ people }) => tellsAll(people, need))
  }

  add(key: string, target: string, path: Path, from: number | undefined): void {
    if (this.pathOf(key, target, path.people)) return
    const paths = entry(this.#paths, key, () => new Map())
    entry(paths, target, () => []).push(path)
    this.all.push({ ...accessOf(target, path), from })
  }
}

/** The agents whose chains may get as far as an opening or one of `others`. Nobody else's access can differ. */
function agentsBefore({ bySource, callersOf }: Openings, others: readonly string[]): Set<string> {
  const sources = [...bySource.values()].map(([state]) => state?.path.before?.node.party.name ?? '')
  const found = new Set([...sources, ...others])
  for (const name of found) for (const caller of callersOf.get(name) ?? []) found.add(caller)
  return found
}

/** Each opening that is not `listed` already and, given a policy's `reach`, what lies beyond it. */
function listRoutes({ bySource }: Openings, listed: Rows, routes: Rows, from: number | undefined, reach?: Reach): void {
  for (const [source, states] of bySource) {
    for (const { node, path } of states) {
      const route = formatPath(path)
      for (const { name } of node.skills) {
        const known = listed.pathOf(accessOf(name, path).caller, name, path.people)
        if (!known || (reach && formatPath(known) !== route)) routes.add(route, name, path, from)
      }
    }
    for (const [target, path] of reach?.search(states).ways ?? []) {
      if (!listed.pathOf(accessOf(target, path).caller, target, path.people)) routes.add(source, target, path, from)
    }
  }
}
