import { entry } from '../core/collections.js'
import { splitName, tenantOf } from '../core/names.js'
import type { Party, Policy, Rule } from '../policy/model.js'
import { observedParties } from '../policy/observe.js'
import { changedRules, sidesOf } from './rule-changes.js'

/** What a search of the new policy must tell apart, to miss no chain that the old one would have refused. */
export interface Suspects {
  /** The later moments at which a gain may begin. */
  readonly moments: readonly number[]
  /** Agents that have lost a skill, so that a send to all their skills needs less. */
  readonly shrunk: ReadonlySet<string>
  /** The old policy's limits stopped a chain after this many hops, and the new one's do not. */
  readonly oldDepth: number | undefined
  /** The agent's tenant, if some rule is newly `for` it. It may take several such tenants to tell two policies apart. */
  marksOf(party: Party): number[]
  /** The old policy's bans on each agent that the new one lacks at that moment. One is enough to refuse a call. */
  liftedAt(moment: number): (party: Party) => number[]
}

export function suspectsOf(before: Policy, after: Policy, now: number): Suspects {
  const { added, removed } = changedRules(before, after)
  const hasShrunk = ({ kind, name, skills }: Party) =>
    kind === 'agent' && [...(before.parties.get(name)?.skills.keys() ?? [])].some((id) => !skills.has(id))
  const shrunk = new Set([...after.parties.values()].filter(hasShrunk).map(({ name }) => name))
  const shrunkNames = [...shrunk]
  const reachesShrunk = ({ to }: Rule) => shrunk.size > 0 && meet(to, shrunkNames)
  const changed = new Set([...added, ...removed, ...[...before.rules, ...after.rules].filter(reachesShrunk)])

  const isAllow = ({ kind }: Rule) => kind === 'allow'
  const stopsSearch = (rule: Rule) => !isAllow(rule) && rule.after.length === 0
  const [oldAllows, newAllows] = [before.rules.filter(isAllow), after.rules.filter(isAllow)]
  const newlyChanged = newAllows.filter((rule) => changed.has(rule))
  const tenants = new Set<string>()
  // A gain begins when a ban of the new policy ends, or a grant of the old one whose calls the new one still allows.
  const moments = new Set(after.rules.flatMap((rule) => (stopsSearch(rule) ? rule.until : [])))
  for (const old of oldAllows) {
    for (const rule of changed.has(old) ? newAllows : newlyChanged) {
      if (!meet(old.to, rule.to) || !meet(old.from, rule.from)) continue
      for (const tenant of rule.for) if (!old.for.includes(tenant)) tenants.add(tenant)
      if (rule.until > old.until) moments.add(old.until)
    }
  }

  // An observed target is a grant to its own tenant that never ends, and that needs no `mayCall`.
  const atObserved = (policy: Policy, rules: readonly Rule[]) => {
    const names = observedParties(policy).map(({ name }) => name)
    return names.length > 0 ? rules.filter(({ to }) => meet(to, names)) : []
  }
  for (const tenant of atObserved(before, newAllows).flatMap((rule) => rule.for)) tenants.add(tenant)
  // It opens to everyone when a rule that kept it for some people ends.
  for (const { until } of atObserved(after, [...oldAllows, ...newAllows.filter(({ people }) => people.length > 0)]))
    moments.add(until)

  const guests = [...tenants]
  const bans = before.rules.filter((rule) => stopsSearch(rule) && changed.has(rule) && !rule.from.includes('*'))
  const depthOf = ({ limits }: Policy) => Math.min(limits.maxHops, limits.maxCallsPerChain + 1)
  const isDeeper = (['maxHops', 'maxCallsPerChain'] as const).some(
    (limit) => after.limits[limit] > before.limits[limit],
  )
  return {
    moments: [...moments].filter((moment) => moment > now && Number.isFinite(moment)),
    shrunk,
    oldDepth: isDeeper && depthOf(before) <= after.limits.maxHops ? depthOf(before) : undefined,
    marksOf: ({ tenant }) => (tenants.has(tenant) ? [guests.indexOf(tenant)] : []),
    liftedAt(moment) {
      const standing = new Set(added.filter((rule) => !isAllow(rule) && moment < rule.until).map(sidesOf))
      const lifted = new Map<string, number[]>()
      for (const [tag, ban] of bans.entries()) {
        if (moment >= ban.until || (standing.has(sidesOf(ban)) && !reachesShrunk(ban))) continue
        for (const pattern of ban.from) entry(lifted, pattern, () => []).push(tag)
      }
      return ({ patterns }) => patterns.flatMap((pattern) => lifted.get(pattern) ?? [])
    },
  }
}

const summaries = new WeakMap<readonly string[], { exact: Set<string>; tenants: Set<string> }>()

function summaryOf(patterns: readonly string[]) {
  const summary = summaries.get(patterns) ?? {
    exact: new Set(patterns.map((pattern) => splitName(pattern).agent)),
    tenants: new Set(patterns.map(tenantOf)),
  }
  summaries.set(patterns, summary)
  return summary
}

/** Whether some agent or server may be in both lists of patterns, whichever skills they name. */
function meet(one: readonly string[], other: readonly string[]): boolean {
  const [a, b] = [summaryOf(one), summaryOf(other)]
  if (a.exact.has('*') || b.exact.has('*')) return true
  for (const tenant of a.tenants) {
    if (b.tenants.has(tenant) && (a.exact.has(`${tenant}/*`) || b.exact.has(`${tenant}/*`))) return true
  }
  for (const name of a.exact) if (b.exact.has(name)) return true
  return false
}
