import { type Access, accessOf, byImportance } from '../../../analysis/access.js'
import type { CallNode, Path } from '../../../analysis/path.js'
import { Reach } from '../../../analysis/reach.js'
import { entry, unique } from '../../../core/collections.js'
import type { Party, Policy } from '../../../policy/model.js'
import { type Block, blockOf } from './blocks.js'

export interface Call {
  readonly from: Party
  readonly to: Party
}

/** What the map asks of one policy at one time. Each search is made once, when first needed. */
export class AccessGraph {
  readonly parties: readonly Party[]
  /** Each pair of which the first may call the second, when it starts a chain or while it serves some skill. */
  readonly calls: readonly Call[]
  readonly blocks: ReadonlyMap<Party, Block | undefined>
  readonly #reach: Reach
  readonly #reached = new Map<Party, Map<string, Path>>()

  constructor(
    readonly policy: Policy,
    readonly now: number,
  ) {
    this.#reach = new Reach(policy, now)
    this.parties = [...policy.parties.values()]
    const denials = policy.rules.filter(({ kind, until }) => kind === 'deny' && now < until)
    this.blocks = new Map(this.parties.map((party) => [party, blockOf(party, denials)]))
    this.calls = this.parties.flatMap((from) => this.#calledBy(from).map((to) => ({ from, to })))
  }

  /** Every skill and tool that it can reach. */
  outbound(party: Party): Access[] {
    return [...this.#reachedBy(party)].map(([target, path]) => accessOf(target, path)).sort(byImportance)
  }

  /** For every agent that can reach it, a shortest path to each skill. */
  inbound({ skills }: Party): Access[] {
    if (skills.size === 0) return []
    return this.parties
      .flatMap((caller) =>
        [...skills.values()].flatMap(({ name }) => {
          const path = this.#reachedBy(caller).get(name)
          return path ? accessOf(name, path) : []
        }),
      )
      .sort(byImportance)
  }

  #serving(party: Party): { node: CallNode; hops: 1 }[] {
    return party.kind === 'agent' ? this.#reach.graph.nodesMatching(party.name).map((node) => ({ node, hops: 1 })) : []
  }

  #reachedBy(party: Party): Map<string, Path> {
    const reach = this.#reach
    return entry(
      this.#reached,
      party,
      () => new Map([...reach.search(this.#serving(party)), ...reach.from(party.name)]),
    )
  }

  #calledBy(party: Party): Party[] {
    const { graph } = this.#reach
    const starting = party.startsChains ? [{ node: { name: party.name, party, skills: [] }, hops: 0 }] : []
    const nodes = [...starting, ...this.#serving(party)].flatMap(
      (origin) => graph.callsFrom({ ...origin, callers: [party.name], constraints: graph.constraintsOf(party) }).nodes,
    )
    return unique(nodes.map((node) => node.party)).filter((target) => target !== party)
  }
}
