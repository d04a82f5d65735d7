import { entry, unique } from '../core/collections.js'
import type { Policy } from '../policy/model.js'
import { type Access, accessOf, byImportance } from './access.js'
import type { Calls } from './graph.js'
import type { Path } from './path.js'
import { Reach } from './reach.js'
import { type State, wouldLoop } from './search.js'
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

  const shown = new Set(gained.map(({ path, target }) => `${routeStart(path)} ${target}`))
  for (const access of newRoutes(before, after)) {
    if (!shown.has(`${routeStart(access.path)} ${access.target}`))
      changed.push({ ...access, what: ['new route'], widens: true })
  }
  return {
    gained: gained.sort(byImportance),
    lost: lost.sort(byImportance),
    changed: changed.sort(byImportance),
    settings,
  }
}

/** Who makes the last call, and whether while serving something. */
const routeStart = ({ before, restart }: Path) =>
  restart || before?.length === 0 ? `${before?.stop.party.name} unasked` : before?.stop.name

/** For each caller and what it is serving, the lists of calls that it can make, each with a chain that gets there. */
function routesOf(reach: Reach): Map<string, Map<Calls, State>> {
  const routes = new Map<string, Map<Calls, State>>()
  reach.fromAnyone({
    onCalls(state, calls) {
      const start = state.hops === 0 ? `${state.stop.party.name} unasked` : state.stop.name
      entry(
        entry(routes, start, () => new Map()),
        calls,
        () => state,
      )
    },
  })
  return routes
}

/** Calls that could not be made before, even where their target was in reach some other way. */
function* newRoutes(before: Reach, after: Reach): Generator<Access> {
  const old = routesOf(before)
  const names = new Map<Calls, Set<string>>()
  const namesIn = (calls: Calls) =>
    entry(names, calls, () => new Set(calls.stops.flatMap(({ skills }) => skills.map(({ name }) => name))))
  for (const [start, lists] of routesOf(after)) {
    const known = [...(old.get(start)?.keys() ?? [])].map(namesIn)
    const reported = new Set<string>()
    for (const [calls, state] of lists) {
      for (const stop of calls.stops) {
        for (const { name } of stop.skills) {
          if (known.some((set) => set.has(name)) || reported.has(name) || wouldLoop(state, stop)) continue
          reported.add(name)
          const restart = state.hops === 0 && state.path.length > 0
          yield accessOf(name, { before: state.path, stop, length: state.path.length + 1, restart })
        }
      }
    }
  }
}
