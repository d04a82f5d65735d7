import { entry } from '../core/collections.js'
import type { Party, Requirement, Rule } from '../policy/model.js'
import { inOneOf, type Need } from './needs.js'
import type { Reach } from './reach.js'

/** Which people can be behind the chains that get to each agent and skill. */
export class PeopleInChains {
  #byCaller: Map<Party, Set<Need>> | undefined

  constructor(private readonly reach: Reach) {}

  /** False if none of the rule's people can be behind a chain that it matches. */
  mayMatch(rule: Rule | Requirement): boolean {
    const { graph, states } = this.reach
    const fits = (need: Need) => graph.needs.and(need, inOneOf(rule.people)) !== undefined
    if ('from' in rule) {
      const callers = rule.from.flatMap((pattern) => graph.agentsMatching(pattern))
      return callers.some((caller) => [...this.#needsAt(caller)].some(fits))
    }
    const targets = new Set<unknown>(rule.to.flatMap((pattern) => graph.nodesMatching(pattern)))
    return states.some(
      (state) =>
        fits(state.need) &&
        graph.callsFrom(state).nodes.some((node) => targets.has(node) && fits(graph.needAfter(state, node))),
    )
  }

  #needsAt(caller: Party): Iterable<Need> {
    if (!this.#byCaller) {
      this.#byCaller = new Map()
      for (const { node, need } of this.reach.states) entry(this.#byCaller, node.party, () => new Set()).add(need)
    }
    return this.#byCaller.get(caller) ?? []
  }
}
