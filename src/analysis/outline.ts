import { entry } from '../core/collections.js'
import type { Party } from '../policy/model.js'
import type { CallGraph, Calls } from './graph.js'
import type { CallNode } from './path.js'
import { placeOf, type State } from './search.js'

/** Every call that some chain makes, with no record of who came before. It can rule a route out, never in. */
export class Outline {
  /** By what the caller serves, or by the caller where it has no ticket. */
  readonly #calls = new Map<CallNode | Party, Set<Calls>>()
  readonly #maxHops: number

  constructor(graph: CallGraph, states: readonly State[]) {
    this.#maxHops = graph.policy.limits.maxHops
    for (const state of states) {
      entry(this.#calls, placeOf(state), () => new Set()).add(graph.callsFrom(state))
    }
  }

  /** Whether chains that go on from these states might call one of the `targets`. */
  mayLeadTo(origins: readonly State[], targets: ReadonlySet<CallNode>): boolean {
    const fewestHops = new Map<CallNode | Party, number>()
    const queue: [CallNode | Party, number][] = []
    const arrive = (place: CallNode | Party, hops: number) => {
      if (hops >= (fewestHops.get(place) ?? Number.POSITIVE_INFINITY)) return
      fewestHops.set(place, hops)
      queue.push([place, hops])
    }
    for (const state of origins) arrive(placeOf(state), state.hops)
    for (const [place, hops] of queue) {
      for (const { nodes } of this.#calls.get(place) ?? []) {
        for (const node of nodes) {
          if (hops >= this.#maxHops && node.party.kind === 'agent') continue
          if (targets.has(node)) return true
          arrive(node, hops + 1)
          if (node.party.startsChains) arrive(node.party, 0)
        }
      }
    }
    return false
  }
}
