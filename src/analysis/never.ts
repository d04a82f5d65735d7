import { entry, unique } from '../core/collections.js'
import type { Party, Policy, Rule } from '../policy/model.js'
import { withoutBans } from './graph.js'
import { inOneOf } from './needs.js'
import { breachAfter } from './never-after.js'
import { type Breach, type CallNode, describePath, type Path } from './path.js'
import { Reach } from './reach.js'

/** A shortest chain that the grants alone would allow and the rule forbids. `grants` may be shared between rules. */
export function breachOf(
  policy: Policy,
  rule: Rule,
  now: number,
  grants = new Reach(withoutBans(policy), now),
): Breach | undefined {
  const { graph } = grants
  const barred = new Set(rule.from.flatMap((pattern) => graph.agentsMatching(pattern)))
  const forbidden = new Set<CallNode>(rule.to.flatMap((pattern) => graph.nodesMatching(pattern)))
  // Most rules hold by a wide margin, and proving that takes no search of the whole policy.
  if (!grants.mayLeadTo([...barred], forbidden)) return undefined
  const within = grants.atMostThrough([...barred])
  if (!unique([...forbidden].flatMap(({ skills }) => skills)).some(({ name }) => within.has(name))) return undefined

  // Like an agent, a person is held to what they cause after a restart, where the gateway no longer knows them.
  const person = rule.people.length > 0 ? inOneOf(rule.people) : undefined
  const forPerson = <T extends Path>(path: T): T =>
    person ? { ...path, people: graph.needs.and(path.people, person) ?? path.people } : path
  if (rule.after.length > 0) {
    const breach = breachAfter(policy, rule, grants, { barred, forbidden })
    return breach && forPerson(breach)
  }
  const { paths } = grants.fromAnyone({ watch: (party: Party) => barred.has(party) }, person)
  // Paths are found shortest first.
  const path = [...paths.values()].find(({ node }) => forbidden.has(node))
  return path && forPerson({ ...path, marked: [] })
}

/** The calls that set the marks, each once. */
export function markingCalls({ marked }: Breach): { path: Path; marks: string[] }[] {
  const calls = new Map<Path, string[]>()
  for (const { mark, path } of marked) entry(calls, path, () => []).push(mark)
  return [...calls].map(([path, marks]) => ({ path, marks }))
}

export const describeBreach = (breach: Breach) =>
  [
    ...markingCalls(breach).map(({ path, marks }) => `${describePath(path)} (marks ${marks.join(' and ')})`),
    describePath(breach),
  ].join(', then ')
