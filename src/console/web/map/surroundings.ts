import { partsOf } from '../../../analysis/path.js'
import type { Party } from '../../../policy/model.js'
import type { AccessGraph, Outbound, Reached } from './access-graph.js'
import { callKey } from './canvas.js'
import type { Steps } from './use-sliced.js'

export interface Surroundings {
  readonly outbound: Outbound
  /** It takes far longer to find than `outbound`, and is absent until then. So is `related`. */
  readonly inbound?: readonly Reached[]
  /** The names of the parties on those paths, and the `callKey` of each call. */
  readonly related?: ReadonlySet<string>
}

export function* surroundingsOf(accessGraph: AccessGraph, party: Party): Steps<Surroundings> {
  const outbound = yield* accessGraph.outbound(party)
  yield { outbound }
  const inbound = yield* accessGraph.inbound(party)
  const related = new Set([party.name])
  for (const { node, before } of [...outbound.real, ...inbound].flatMap(({ path }) => partsOf(path))) {
    related.add(node.party.name)
    if (before) related.add(callKey(before.node.party.name, node.party.name))
  }
  for (const { from, to } of accessGraph.calls)
    if (from === party || to === party) related.add(callKey(from.name, to.name))
  return { outbound, inbound, related }
}
