import { entry, unique } from '../core/collections.js'
import type { Policy, Rule } from '../policy/model.js'
import { type Access, accessOf, byImportance } from './access.js'
import type { Calls } from './graph.js'
import { formatPath } from './path.js'
import { Reach } from './reach.js'
import { changedRules } from './rule-changes.js'
import type { State } from './search.js'
import { diffSettings, type Setting } from './settings-diff.js'

export interface ChangedAccess extends Access {
  /** The settings that bear on it, or `new route`. */
  readonly what: readonly string[]
  readonly widens: boolean
}

export interface PolicyDiff {
  readonly gained: readonly Access[]
  readonly lost: readonly Access[]
  readonly changed: readonly ChangedAccess[]
  readonly settings: readonly Setting[]
  /** Rules that say something which no rule on the other side says, whatever their names. An edited one is in both. */
  readonly rules: { readonly added: readonly Rule[]; readonly removed: readonly Rule[] }
}

export const gainsAccess = ({ gained, changed, settings }: PolicyDiff) =>
  gained.length > 0 || changed.some(({ widens }) => widens) || settings.some(({ widens }) => widens)

export function diffPolicies(oldPolicy: Policy, newPolicy: Policy, now: number): PolicyDiff {
  const [before, after] = [new Reach(oldPolicy, now), new Reach(newPolicy, now)]
  const settings = diffSettings(oldPolicy, newPolicy)
  const bySubject = new Map<string, Setting[]>()
  for (const setting of settings) entry(bySubject, setting.subject, () => []).push(setting)

  const gained: Access[] = []
  const lost: Access[] = []
  const changed: ChangedAccess[] = []
  for (const caller of unique([...before.firstCallers, ...after.firstCallers].map(({ name }) => name))) {
    const [was, is] = [before.from(caller), after.from(caller)]
    const ofCaller = bySubject.get(caller)?.filter(({ what }) => what === 'identity') ?? []
    for (const [target, path] of was) if (!is.has(target)) lost.push(accessOf(target, path))
    for (const [target, path] of is) {
      if (!was.has(target)) gained.push(accessOf(target, path))
      else if (ofCaller.length > 0 || bySubject.has(target)) {
        const terms = [...ofCaller, ...(bySubject.get(target) ?? [])]
        changed.push({
          ...accessOf(target, path),
          what: terms.map(({ what }) => what),
          widens: terms.some(({ widens }) => widens),
        })
      }
    }
  }

  const shown = new Set(gained.map(({ path, target }) => `${formatPath(path)} ${target}`))
  for (const access of newRoutes(before, after)) {
    const key = `${formatPath(access.path)} ${access.target}`
    if (!shown.has(key)) changed.push({ ...access, what: ['new route'], widens: true })
    shown.add(key)
  }
  return {
    gained: gained.sort(byImportance),
    lost: lost.sort(byImportance),
    changed: changed.sort(byImportance),
    settings,
    rules: changedRules(oldPolicy, newPolicy),
  }
}

/** For each caller and what it is serving, the lists of calls that it can make, each with a chain that gets there. */
function routesOf(reach: Reach): Map<string, Map<Calls, State>> {
  const routes = new Map<string, Map<Calls, State>>()
  reach.fromAnyone({
    onCalls(state, calls) {
      const start = state.hops === 0 ? `${state.node.party.name} unasked` : state.node.name
      entry(
        entry(routes, start, () => new Map()),
        calls,
        () => state,
      )
    },
  })
  return routes
}

/** What a skill now leads to that it did not, even where that was in reach some other way. */
function* newRoutes(before: Reach, after: Reach): Generator<Access> {
  const old = routesOf(before)
  const names = new Map<Calls, Set<string>>()
  const namesIn = (calls: Calls) =>
    entry(names, calls, () => new Set(calls.nodes.flatMap(({ skills }) => skills.map(({ name }) => name))))
  for (const [start, lists] of routesOf(after)) {
    const oldLists = old.get(start) ?? new Map<Calls, State>()
    const known = [...oldLists.keys()].map(namesIn)
    const wasDirect = (name: string) => known.some((set) => set.has(name))
    if ([...lists.keys()].every((calls) => [...namesIn(calls)].every(wasDirect))) continue

    const ledTo = before.search([...oldLists.values()])
    const origins = new Set([...lists.values()].map(({ path }) => path))
    for (const [target, path] of after.search([...lists.values()])) {
      const newlyDirect = path.before !== undefined && origins.has(path.before) && !wasDirect(target)
      if (newlyDirect || !ledTo.has(target)) yield accessOf(target, path)
    }
  }
}
