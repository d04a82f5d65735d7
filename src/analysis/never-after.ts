// A `never` with `after` is broken by several calls of one first caller: those that set its marks, and the forbidden one.
import { entry, unique } from '../core/collections.js'
import { indexRules } from '../policy/compile-rules.js'
import type { Party, Policy, Rule } from '../policy/model.js'
import { holdsAsSoon } from './after.js'
import { inOneOf, type Terms } from './needs.js'
import type { Breach, CallNode, Path } from './path.js'
import { holdsForAllOf } from './people-sets.js'
import { Reach } from './reach.js'
import { type Found, type SearchOptions, search } from './search.js'

const marksOf = ({ skills }: CallNode) => skills.flatMap(({ marks }) => marks)

/** Paths are found shortest first. */
const firstTo = ({ paths }: Found, fits: (node: CallNode) => boolean) =>
  [...paths.values()].find(({ node }) => fits(node))

/** The `deny` rules with `after` that hold whenever this rule does, for the callers and targets that they match. */
const denialsBehind = (policy: Policy, rule: Rule) =>
  policy.rules.filter(
    (deny) =>
      deny.kind === 'deny' &&
      deny.after.length > 0 &&
      deny.until === Number.POSITIVE_INFINITY &&
      holdsAsSoon(deny, rule) &&
      holdsForAllOf(deny.people, rule.people),
  )

/** The calls may be in any of the first caller's chains, since conversations and `within` carry marks between them. */
export function breachAfter(
  policy: Policy,
  rule: Rule,
  grants: Reach,
  { barred, forbidden }: Sides,
): Breach | undefined {
  const person = rule.people.length > 0 ? inOneOf(rule.people) : undefined
  const watch = (party: Party) => barred.has(party)
  const denials = denialsBehind(policy, rule)
  const unguarded = unguardedPaths(grants, denials, forbidden, { watch }, person)
  const isForbidden = (node: CallNode) => forbidden.has(node)
  const marking = new Set<CallNode>(
    grants.graph.nodesMatching('*').filter((node) => marksOf(node).some((mark) => rule.after.includes(mark))),
  )

  function breachBy(first: Party): Breach | undefined {
    if (!grants.mayLeadTo([first], marking) || !grants.mayLeadTo([first], forbidden)) return undefined
    const starts = grants.starting(first, person)
    const [all, watched] = [search(grants.graph, starts), search(grants.graph, starts, { watch })]
    const marked = rule.after.flatMap((mark) => {
      const path = firstTo(all, (node) => marksOf(node).includes(mark))
      return path ? { mark, path } : []
    })
    const path = firstTo(watched, isForbidden)
    if (!path || marked.length < rule.after.length) return undefined
    if (denials.length === 0) return { ...path, marked }

    const open = unguarded(first)
    if (open) return { ...open, marked }
    // No mark passes a restart, in either direction, so no `deny` can see both calls.
    const pastRestart = ({ states }: Found, options?: SearchOptions) =>
      search(
        grants.graph,
        states.filter(({ hops, path }) => hops === 0 && path.length > 0),
        options,
      )
    const restarted = firstTo(pastRestart(watched, { watch }), isForbidden)
    if (restarted) return { ...restarted, marked }
    const unseen = firstTo(pastRestart(all), (node) => marking.has(node))
    if (!unseen) return undefined
    const isUnseen = (mark: string) => marksOf(unseen.node).includes(mark)
    return { ...path, marked: marked.map((one) => (isUnseen(one.mark) ? { ...one, path: unseen } : one)) }
  }

  const callsIn = ({ length, marked }: Breach) => marked.reduce((sum, { path }) => sum + path.length, length)
  return grants.firstCallers.flatMap((first) => breachBy(first) ?? []).sort((a, b) => callsIn(a) - callsIn(b))[0]
}

interface Sides {
  readonly barred: ReadonlySet<Party>
  readonly forbidden: ReadonlySet<CallNode>
}

/**
 * For a first caller, a shortest path whose last call no denial refuses. Only that call counts, as the earlier ones may
 * have been made before the chain bore any mark.
 */
function unguardedPaths(
  grants: Reach,
  denials: readonly Rule[],
  forbidden: ReadonlySet<CallNode>,
  options: SearchOptions,
  person: Terms | undefined,
): (first: Party) => Path | undefined {
  const { policy, graph } = grants
  const groups = new Map<string, { guards: Rule[]; names: Set<string>; reach?: Reach }>()
  for (const { name, skills } of forbidden) {
    const guards = denials.filter(({ to }) => skills.some(({ patterns }) => patterns.some((one) => to.includes(one))))
    if (guards.some(({ from }) => from.includes('*'))) continue
    const key = unique(guards.flatMap(({ from }) => from)).join()
    entry(groups, key, () => ({ guards, names: new Set<string>() })).names.add(name)
  }
  // A path with a caller that a denial names is guarded, so such callers are taken out of the search.
  const avoiding = (guards: readonly Rule[]) => {
    if (guards.length === 0) return grants
    const bans = guards.map((deny) => ({ ...deny, to: ['*'], after: [], within: undefined, people: [] }))
    return new Reach({ ...policy, rules: [...policy.rules, ...bans], deny: indexRules(bans, 'deny') }, graph.now)
  }
  return (first) =>
    [...groups.values()]
      .flatMap((group) => {
        group.reach ??= avoiding(group.guards)
        const found = search(group.reach.graph, group.reach.starting(first, person), options)
        return firstTo(found, ({ name }) => group.names.has(name)) ?? []
      })
      .sort((a, b) => a.length - b.length)[0]
}
