import { entry, unique } from '../core/collections.js'
import { splitName } from '../core/names.js'
import type { Policy } from '../policy/model.js'
import { type Access, accessOf, byImportance } from './access.js'
import { diffEntitlements } from './entitlements-diff.js'
import { findOpenings, type Openings } from './openings.js'
import { formatPath, type Path } from './path.js'
import { newPreviews } from './previews.js'
import { Reach } from './reach.js'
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
export function diffPolicies(oldPolicy: Policy, newPolicy: Policy, now: number): PolicyDiff {
  const settings = [...diffSettings(oldPolicy, newPolicy), ...diffEntitlements(oldPolicy, newPolicy)]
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
    const [opens, closes] = [findOpenings(oldPolicy, after, opening), findOpenings(newPolicy, before, closing)]
    const subjects = from ? [] : [...bySubject.keys()].map((subject) => splitName(subject).agent)

    for (const caller of unique([...agentsBefore(opens, subjects), ...agentsBefore(closes, [])])) {
      const [was, is] = [before.from(caller), after.from(caller)]
      const ofCaller = bySubject.get(caller)?.filter(({ what }) => what === 'identity') ?? []
      for (const [target, path] of was) if (!is.has(target)) lost.add(caller, target, path, from)
      for (const [target, path] of is) {
        if (!was.has(target)) gained.add(caller, target, path, from)
        else if (!from && (ofCaller.length > 0 || bySubject.has(target))) {
          const terms = [...ofCaller, ...(bySubject.get(target) ?? [])]
          const widens = terms.some((term) => term.widens)
          changed.push({ ...accessOf(target, path), what: terms.map(({ what }) => what), widens })
        }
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

/** Access, with one row for each key and target: that of the earliest moment. */
class Rows {
  readonly all: Access[] = []
  readonly #paths = new Map<string, Map<string, Path>>()

  pathOf(key: string, target: string): Path | undefined {
    return this.#paths.get(key)?.get(target)
  }

  add(key: string, target: string, path: Path, from: number | undefined): void {
    const paths = entry(this.#paths, key, () => new Map())
    if (!paths.has(target)) this.all.push({ ...accessOf(target, path), from })
    paths.set(target, paths.get(target) ?? path)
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
        const known = listed.pathOf(accessOf(name, path).caller, name)
        if (!known || (reach && formatPath(known) !== route)) routes.add(route, name, path, from)
      }
    }
    for (const [target, path] of reach?.search(states) ?? []) {
      if (!listed.pathOf(accessOf(target, path).caller, target)) routes.add(source, target, path, from)
    }
  }
}
