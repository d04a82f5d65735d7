import { unique } from '../core/collections.js'
import type { Party, Policy, Rule } from '../policy/model.js'
import { withoutBans } from './graph.js'
import type { CallNode, Path } from './path.js'
import { Reach } from './reach.js'

/** A shortest chain that the grants alone would allow and the rule forbids. `grants` may be shared between rules. */
export function breachOf(
  policy: Policy,
  rule: Rule,
  now: number,
  grants = new Reach(withoutBans(policy), now),
): Path | undefined {
  const { graph } = grants
  const barred = new Set(rule.from.flatMap((pattern) => graph.agentsMatching(pattern)))
  const forbidden = new Set<CallNode>(rule.to.flatMap((pattern) => graph.nodesMatching(pattern)))
  // Most rules hold by a wide margin, and proving that takes no search of the whole policy.
  if (!grants.mayLeadTo([...barred], forbidden)) return undefined
  const within = grants.atMostThrough([...barred])
  if (!unique([...forbidden].flatMap(({ skills }) => skills)).some(({ name }) => within.has(name))) return undefined

  const { paths } = grants.fromAnyone({ watch: (party: Party) => barred.has(party) })
  // Paths are found shortest first.
  return [...paths.values()].find(({ node }) => forbidden.has(node))
}
