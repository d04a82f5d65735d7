import { entry, unique } from '../core/collections.js'
import type { Party, Policy } from '../policy/model.js'
import { CallGraph } from './graph.js'
import { type Need, NO_PERSON, type Terms, tellsAll } from './needs.js'
import { Outline } from './outline.js'
import { type CallNode, type Path, partsOf } from './path.js'
import { issuerOfPeople } from './people-sets.js'
import {
  type Found,
  finish,
  type Origin,
  type SearchOptions,
  type Start,
  type State,
  search,
  searchInSteps,
} from './search.js'

/** The agent as a whole. */
const wholeAgent = (party: Party): CallNode => ({ name: party.name, party, skills: [...party.skills.values()] })

/** A shortest path to each skill, by the skill's name. */
export class Reached extends Map<string, Path> {
  constructor(
    private readonly graph: CallGraph,
    private readonly found: Pick<Found, 'paths' | 'ways'>,
  ) {
    super()
    for (const [{ skills }, path] of found.paths)
      for (const { name } of skills) if (!this.has(name)) this.set(name, path)
  }

  /** The shortest path, and the longer ones that serve other people. */
  waysTo(skill: string): readonly Path[] {
    const shortest = this.get(skill)
    if (!shortest || shortest.people === NO_PERSON) return shortest ? [shortest] : []
    // A send that names no skill is a second way to a skill.
    const { paths: first, ways } = this.found
    const lists = this.graph.nodesMatching(skill).map((node) => ways.byKey.get(node) ?? [first.get(node) ?? []].flat())
    if (lists.length === 1) return lists[0] ?? []
    const paths = lists.flat().sort((a, b) => a.length - b.length)
    return paths.filter((path, at) => paths.findIndex(({ people }) => tellsAll(people, path.people)) === at)
  }

  /** Those of `others` that serve someone whom these do not. */
  newsIn(others: Reached): Reached['ways'] {
    return others.ways.filter(([skill, path]) => !this.waysTo(skill).some((own) => tellsAll(own.people, path.people)))
  }

  /** Those to every skill. */
  get ways(): [skill: string, path: Path][] {
    return [...this.keys()].flatMap((skill) => this.waysTo(skill).map((path): [string, Path] => [skill, path]))
  }
}

/** What can be reached through chains under one policy at one time. */
export class Reach {
  readonly graph: CallGraph
  readonly firstCallers: readonly Party[]
  #states: readonly State[] | undefined
  #outline: Outline | undefined
  #statesByAgent: Map<Party, State[]> | undefined

  /**
   * `wholeAgents` names by-skill agents to which a send that names no skill is a call of its own. With `person`,
   * only the chains that such a person starts count.
   */
  constructor(
    readonly policy: Policy,
    now: number,
    wholeAgents?: ReadonlySet<string>,
    private readonly person?: Terms,
  ) {
    this.graph = new CallGraph(policy, now, wholeAgents)
    this.firstCallers = [...policy.parties.values()].filter(({ startsChains }) => startsChains)
  }

  /** By the chains that this agent starts. */
  from(firstCaller: string): Reached {
    const party = this.policy.parties.get(firstCaller)
    return this.search(party?.startsChains ? this.starting(party) : [])
  }

  fromAnyone(options?: SearchOptions, person = this.person): Found {
    return finish(this.#fromAnyone(options, person))
  }

  #fromAnyone(options?: SearchOptions, person = this.person): Generator<undefined, Found> {
    const starts = this.firstCallers.flatMap((party) => this.starting(party, person))
    return searchInSteps(this.graph, starts, options)
  }

  /** Where `from` starts. */
  starting(party: Party, person = this.person): Start[] {
    return this.#needsOf(issuerOfPeople(party), person).map((need) => ({ node: wholeAgent(party), hops: 0, need }))
  }

  #needsOf(issuer: string | undefined, person: Terms | undefined): Need[] {
    const need = person && issuer === undefined ? undefined : this.graph.needs.anyone(issuer, person)
    return need ? [need] : []
  }

  /** Enough chains to stand for all. */
  get states(): readonly State[] {
    return this.#states ?? finish(this.statesInSteps())
  }

  *statesInSteps(): Generator<undefined, readonly State[]> {
    this.#states ??= (yield* this.#fromAnyone()).states
    return this.#states
  }

  /**
   * By an agent that has been called, at best: as hop 1, from its own tenant, for nobody or for any person who can
   * start a chain. Without a `node`, for all its skills at once.
   */
  whileServing(party: Party, node = wholeAgent(party)): Reached {
    return this.search(this.serving(node))
  }

  /** Where `whileServing` starts. */
  serving(node: CallNode): Start[] {
    const issuers = unique([undefined, ...this.firstCallers.map(issuerOfPeople)])
    const needs = issuers.flatMap((issuer) => this.#needsOf(issuer, this.person))
    return needs.map((need) => ({ node, hops: 1, need }))
  }

  /**
   * All that chains through these agents can reach, and perhaps more, because a path may come back to an agent that
   * came before them. It looks only at what lies beyond them.
   */
  atMostThrough(agents: readonly Party[], holdingTicket = false): Reached {
    const origins = this.#statesAt(agents).filter(({ hops }) => hops > 0 || !holdingTicket)
    return this.search(origins.map((state) => ({ ...state, visits: [state.node.party.name] })))
  }

  /** Rougher still than `atMostThrough`, and far cheaper. */
  mayLeadTo(agents: readonly Party[], targets: ReadonlySet<CallNode>): boolean {
    this.#outline ??= new Outline(this.graph, this.states)
    return this.#outline.mayLeadTo(this.#statesAt(agents), targets)
  }

  /** By the chains that have this agent as a caller. */
  through(agent: Party, holdingTicket = false): Reached {
    return finish(this.throughInSteps(agent, holdingTicket))
  }

  *throughInSteps(agent: Party, holdingTicket = false): Generator<undefined, Reached> {
    const watch = (party: Party, hops: number) => party === agent && (hops > 0 || !holdingTicket)
    return new Reached(this.graph, yield* this.#fromAnyone({ watch }))
  }

  #statesAt(agents: readonly Party[]): State[] {
    this.#statesByAgent ??= groupByAgent(this.states)
    return agents.flatMap((agent) => this.#statesByAgent?.get(agent) ?? [])
  }

  /** The agents in mid-chain through which a chain reaches these skills, each with such paths to each skill. */
  relaysTo(skillNames: ReadonlySet<string>): Map<string, Reached['ways']> {
    const relays = [...this.policy.parties.values()].map((one) => [one.name, this.relayedBy(one, skillNames)] as const)
    return new Map(relays.filter(([, paths]) => paths.length > 0))
  }

  /** The paths to these skills that have this agent in mid-chain. */
  relayedBy(agent: Party, skillNames: ReadonlySet<string>): Reached['ways'] {
    if (agent.kind !== 'agent' || agent.skills.size === 0) return []
    const targets = new Set([...skillNames].flatMap((name) => this.graph.nodesMatching(name)))
    if (!this.mayLeadTo([agent], targets)) return []
    const wanted = ({ ways }: Reached) => ways.filter(([name]) => skillNames.has(name))
    const paths = wanted(this.atMostThrough([agent], true))
    return paths.some(([, path]) => hasLoop(path)) ? wanted(this.through(agent, true)) : paths
  }

  search(origins: readonly Origin[]): Reached {
    return new Reached(this.graph, search(this.graph, origins))
  }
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
