import { entry } from '../core/collections.js'
import type { Party, Policy } from '../policy/model.js'
import { CallGraph } from './graph.js'
import { Outline } from './outline.js'
import { type CallNode, type Path, partsOf } from './path.js'
import { type Found, type Origin, type SearchOptions, type State, search } from './search.js'

/** The agent as a whole. */
const wholeAgent = (party: Party): CallNode => ({ name: party.name, party, skills: [...party.skills.values()] })

/** What can be reached through chains under one policy at one time. Results map a skill's name to a shortest path. */
export class Reach {
  readonly graph: CallGraph
  readonly firstCallers: readonly Party[]
  #states: readonly State[] | undefined
  #outline: Outline | undefined
  #statesByAgent: Map<Party, State[]> | undefined

  /** `wholeAgents` names by-skill agents to which a send that names no skill is a call of its own. */
  constructor(
    readonly policy: Policy,
    now: number,
    wholeAgents?: ReadonlySet<string>,
  ) {
    this.graph = new CallGraph(policy, now, wholeAgents)
    this.firstCallers = [...policy.parties.values()].filter(({ startsChains }) => startsChains)
  }

  /** By the chains that this agent starts. */
  from(firstCaller: string): Map<string, Path> {
    const party = this.policy.parties.get(firstCaller)
    return this.search(party?.startsChains ? [{ node: wholeAgent(party), hops: 0 }] : [])
  }

  fromAnyone(options?: SearchOptions): Found {
    const starts = this.firstCallers.map((party) => ({ node: wholeAgent(party), hops: 0 }) as const)
    return search(this.graph, starts, options)
  }

  /** Enough chains to stand for all. */
  get states(): readonly State[] {
    this.#states ??= this.fromAnyone().states
    return this.#states
  }

  /** By an agent that has been called, at best: as hop 1, from its own tenant. Without a `node`, for all its skills at once. */
  whileServing(party: Party, node = wholeAgent(party)): Map<string, Path> {
    return this.search([{ node, hops: 1 }])
  }

  /**
   * All that chains through these agents can reach, and perhaps more, because a path may come back to an agent that
   * came before them. It looks only at what lies beyond them.
   */
  atMostThrough(agents: readonly Party[], holdingTicket = false): Map<string, Path> {
    const origins = this.#statesAt(agents).filter(({ hops }) => hops > 0 || !holdingTicket)
    return this.search(origins.map((state) => ({ ...state, visits: [state.node.party.name] })))
  }

  /** Rougher still than `atMostThrough`, and far cheaper. */
  mayLeadTo(agents: readonly Party[], targets: ReadonlySet<CallNode>): boolean {
    this.#outline ??= new Outline(this.graph, this.states)
    return this.#outline.mayLeadTo(this.#statesAt(agents), targets)
  }

  #statesAt(agents: readonly Party[]): State[] {
    this.#statesByAgent ??= groupByAgent(this.states)
    return agents.flatMap((agent) => this.#statesByAgent?.get(agent) ?? [])
  }

  /** The agents in mid-chain through which a chain reaches these skills, each with such a path to each skill. */
  relaysTo(skillNames: ReadonlySet<string>): Map<string, Map<string, Path>> {
    const wanted = (reached: Map<string, Path>) => [...reached].filter(([name]) => skillNames.has(name))
    const relays = new Map<string, Map<string, Path>>()
    const targets = new Set([...skillNames].flatMap((name) => this.graph.nodesMatching(name)))
    for (const agent of this.policy.parties.values()) {
      if (agent.kind !== 'agent' || agent.skills.size === 0 || !this.mayLeadTo([agent], targets)) continue
      let paths = wanted(this.atMostThrough([agent], true))
      if (paths.some(([, path]) => hasLoop(path))) {
        const watch = (party: Party, hops: number) => party === agent && hops > 0
        paths = wanted(bySkill(this.fromAnyone({ watch })))
      }
      if (paths.length > 0) relays.set(agent.name, new Map(paths))
    }
    return relays
  }

  search(origins: readonly Origin[]): Map<string, Path> {
    return bySkill(search(this.graph, origins))
  }
}

function bySkill({ paths }: Found): Map<string, Path> {
  const found = new Map<string, Path>()
  for (const [{ skills }, path] of paths) {
    for (const { name } of skills) if (!found.has(name)) found.set(name, path)
  }
  return found
}

function groupByAgent(states: readonly State[]): Map<Party, State[]> {
  const groups = new Map<Party, State[]>()
  for (const state of states) entry(groups, state.node.party, () => []).push(state)
  return groups
}

function hasLoop(path: Path): boolean {
  let visits: Party[] = []
  return partsOf(path).some(({ node: { party }, restart }) => {
    if (restart) visits = visits.slice(-1)
    visits.push(party)
    return visits.filter((one) => one === party).length > party.maxVisits
  })
}
