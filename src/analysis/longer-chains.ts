import { entry } from '../core/collections.js'
import type { CallGraph } from './graph.js'
import type { Need } from './needs.js'
import type { CallNode } from './path.js'
import { type State, stateAfter, wouldLoop } from './search.js'

/** Whether a chain of a given length exists is too costly to settle, so a few ways to each node are tried. */
const WAYS = 3
/** For so many kinds of people. */
const NEEDS = 6

/** Chains that a search drops because a shorter one can do as much. Only they show what a raised limit opens. */
export function longerChains(graph: CallGraph, states: readonly State[]): State[] {
  const found: State[] = []
  let longer: State[] = []
  for (let hops = 0; hops < graph.policy.limits.maxHops; hops++) {
    const ways = new Map<CallNode, Map<Need, State[]>>()
    for (const state of [...states.filter((one) => one.hops === hops), ...longer]) {
      for (const node of graph.callsFrom(state).nodes) {
        const byNeed = entry(ways, node, () => new Map())
        const need = graph.needAfter(state, node)
        const kept = byNeed.size < NEEDS ? entry(byNeed, need, () => []) : byNeed.get(need)
        if (!kept || node.party.kind === 'server' || wouldLoop(state, node)) continue
        if (kept.length < WAYS) kept.push(stateAfter(graph, state, node))
        else {
          const worse = worseWay(kept, state, state.constraints.union(graph.constraintsOf(node.party)).members.length)
          if (worse !== -1) kept[worse] = stateAfter(graph, state, node)
        }
      }
    }
    longer = [...ways.values()].flatMap((byNeed) => [...byNeed.values()].flat())
    for (const state of longer) found.push(state)
  }
  return found
}

/** Fewer constraints get further, and so does a way round an agent that all the others have visited. */
function worseWay(kept: readonly State[], { visits }: State, constraints: number): number {
  const heavier = kept.findIndex((way) => way.constraints.members.length > constraints)
  if (heavier !== -1) return heavier
  const isAvoided = (name: string) => !visits.includes(name) && kept.every((way) => way.visits.includes(name))
  return kept[0]?.visits.slice(0, -1).some(isAvoided) ? kept.length - 1 : -1
}
