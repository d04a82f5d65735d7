import type { Party, Policy } from '../policy/model.js'
import { CallGraph } from './graph.js'
import type { CallNode, Path } from './path.js'
import { type Origin, type SearchOptions, search } from './search.js'

/** The agent as a whole. */
const wholeAgent = (party: Party): CallNode => ({ name: party.name, party, skills: [...party.skills.values()] })

/** What can be reached through chains under one policy at one time. Results map a skill's name to a shortest path. */
export class Reach {
  readonly graph: CallGraph
  readonly firstCallers: readonly Party[]

  constructor(
    readonly policy: Policy,
    now: number,
  ) {
    this.graph = new CallGraph(policy, now)
    this.firstCallers = [...policy.parties.values()].filter(({ startsChains }) => startsChains)
  }

  /** By the chains that this agent starts. */
  from(firstCaller: string): Map<string, Path> {
    const party = this.policy.parties.get(firstCaller)
    return this.search(party?.startsChains ? [{ node: wholeAgent(party), hops: 0 }] : [])
  }

  fromAnyone(options?: SearchOptions): Map<string, Path> {
    return this.search(
      this.firstCallers.map((party) => ({ node: wholeAgent(party), hops: 0 })),
      options,
    )
  }

  /** By an agent that has been called, at best: as hop 1, from its own tenant. Without a `node`, for all its skills at once. */
  whileServing(party: Party, node = wholeAgent(party)): Map<string, Path> {
    return this.search([{ node, hops: 1 }])
  }

  search(origins: readonly Origin[], options?: SearchOptions): Map<string, Path> {
    const bySkill = new Map<string, Path>()
    for (const [{ skills }, path] of search(this.graph, origins, options)) {
      for (const { name } of skills) if (!bySkill.has(name)) bySkill.set(name, path)
    }
    return bySkill
  }
}
