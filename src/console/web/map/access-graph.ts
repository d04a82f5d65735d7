import { type Access, accessOf, byImportance } from '../../../analysis/access.js'
import type { CallNode, Path } from '../../../analysis/path.js'
import { termsOf } from '../../../analysis/people-terms.js'
import { type Reached as Paths, Reach } from '../../../analysis/reach.js'
import type { Start } from '../../../analysis/search.js'
import { entry, unique } from '../../../core/collections.js'
import type { Party, Policy } from '../../../policy/model.js'
import { setNames } from '../../../policy/people.js'
import { type Block, blockOf } from './blocks.js'

export interface Call {
  readonly from: Party
  readonly to: Party
  /** The rules permit it, but no chain from a first caller gets to make it. */
  readonly idle: boolean
  /** In words, each skill that it may call only for some people. */
  readonly forPeople: readonly string[]
}

/** One agent's reach. Its path starts at a first caller, which is another agent if this one is in mid-chain. */
export type Reached = Access & { readonly midChain?: boolean }

export interface Outbound {
  readonly real: readonly Access[]
  readonly atBest: readonly Access[]
}

const accessIn = (paths: Iterable<[string, Path]>) => [...paths].map(([target, path]) => accessOf(target, path))

/** What the map asks of one policy at one time. Each search is made once, when first needed, and pauses often. */
export class AccessGraph {
  readonly parties: readonly Party[]
  /** Each pair of which the first may call the second, when it starts a chain or while it serves some skill. */
  readonly calls: Call[] = []
  readonly blocks: ReadonlyMap<Party, Block | undefined>
  readonly #reach: Reach
  readonly #started = new Map<Party, Paths>()

  private constructor(
    readonly policy: Policy,
    readonly now: number,
  ) {
    this.#reach = new Reach(policy, now)
    this.parties = [...policy.parties.values()]
    const denials = policy.rules.filter(
      ({ kind, until, after }) => kind === 'deny' && now < until && after.length === 0,
    )
    this.blocks = new Map(this.parties.map((party) => [party, blockOf(party, denials)]))
  }

  static *of(policy: Policy, now: number): Generator<undefined, AccessGraph> {
    const accessGraph = new AccessGraph(policy, now)
    yield* accessGraph.#findCalls()
    return accessGraph
  }

  *#findCalls(): Generator<undefined, void> {
    const called = new Map<Party, Set<Party>>()
    for (const state of yield* this.#reach.statesInSteps()) {
      yield
      const targets = entry(called, state.node.party, () => new Set())
      for (const { party } of this.#reach.graph.callsFrom(state).nodes) targets.add(party)
    }
    for (const from of this.parties) {
      yield
      for (const [to, nodes] of this.#calledBy(from)) {
        const forPeople = nodes.flatMap((node) => this.#forPeople(from, node))
        this.calls.push({ from, to, idle: !called.get(from)?.has(to), forPeople })
      }
    }
  }

  /** Every skill and tool that it can reach in some chain, and those that it could reach only at best, as hop 1. */
  *outbound(party: Party): Generator<undefined, Outbound> {
    const [started, through] = [this.#startedBy(party), yield* this.#reach.throughInSteps(party)]
    const real = [...started.ways, ...started.newsIn(through)]
    const atBest = this.#reach.search(this.#serving(party)).ways.filter(([target]) => !through.has(target))
    return { real: accessIn(real).sort(byImportance), atBest: accessIn(atBest).sort(byImportance) }
  }

  /** As `who-can` lists them: the first callers, and then the agents in mid-chain. */
  *inbound({ skills }: Party): Generator<undefined, Reached[]> {
    const names = new Set([...skills.values()].map(({ name }) => name))
    if (names.size === 0) return []
    const targets = new Set([...names].flatMap((name) => this.#reach.graph.nodesMatching(name)))
    const first: Reached[] = []
    const relays: Reached[] = []
    for (const caller of this.#reach.firstCallers) {
      yield
      if (!this.#reach.mayLeadTo([caller], targets)) continue
      first.push(...accessIn(this.#startedBy(caller).ways.filter(([name]) => names.has(name))))
    }
    for (const relay of this.parties) {
      yield
      for (const access of accessIn(this.#reach.relayedBy(relay, names)))
        relays.push({ ...access, caller: relay.name, midChain: true })
    }
    return [...first.sort(byImportance), ...relays.sort(byImportance)]
  }

  #serving(party: Party): Start[] {
    return party.kind === 'agent'
      ? this.#reach.graph.nodesMatching(party.name).flatMap((node) => this.#reach.serving(node))
      : []
  }

  #startedBy(party: Party): Paths {
    return entry(this.#started, party, () => this.#reach.from(party.name))
  }

  #forPeople(caller: Party, node: CallNode): string[] {
    const { among } = termsOf(this.policy, [caller.name], caller, node, this.now)
    return among.length > 0
      ? [`${node.name} is only for people in ${unique(among.map(setNames)).join(', and in ')}`]
      : []
  }

  #calledBy(party: Party): Map<Party, CallNode[]> {
    const { graph } = this.#reach
    const starting = party.startsChains ? this.#reach.starting(party) : []
    const nodes = [...starting, ...this.#serving(party)].flatMap(
      (origin) => graph.callsFrom({ ...origin, callers: [party.name], constraints: graph.constraintsOf(party) }).nodes,
    )
    const byTarget = new Map<Party, CallNode[]>()
    for (const node of unique(nodes)) if (node.party !== party) entry(byTarget, node.party, () => []).push(node)
    return byTarget
  }
}
