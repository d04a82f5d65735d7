import type { Policy, Rule } from '../policy/model.js'
import { withoutBans } from './graph.js'
import type { Path } from './path.js'
import { Reach } from './reach.js'

/** A shortest chain that the grants alone would allow and the rule forbids. `grants` may be shared between rules. */
export function breachOf(
  policy: Policy,
  rule: Rule,
  now: number,
  grants = new Reach(withoutBans(policy), now),
): Path | undefined {
  const from = new Set(rule.from)
  const reached = grants.fromAnyone({ watch: ({ patterns }) => patterns.some((pattern) => from.has(pattern)) })
  const forbidden = new Set(rule.to.flatMap((pattern) => grants.graph.nodesMatching(pattern)))
  // Paths are found shortest first.
  return [...reached.values()].find(({ node }) => forbidden.has(node))
}
