import { entry } from '../core/collections.js'
import type { Party } from '../policy/model.js'
import type { CallGraph, Calls, Position } from './graph.js'
import { isAsFree, type Need, NO_PERSON } from './needs.js'
import type { CallNode, Path } from './path.js'
import { issuerOfPeople } from './people-sets.js'
import { SmallSet } from './small-set.js'
import { Blur, Ways } from './ways.js'

const MAX_SEARCH_STATES = 4_000_000
const MAX_COMPARISONS = 100_000_000
const STATES_PER_STEP = 32

/** A position, and one real chain that leads to it. */
export interface State extends Position {
  readonly path: Path
  /** The need of the path's first person, once a restart has dropped them. */
  readonly dropped: Need | undefined
  /** The callers that count towards `maxVisits`. */
  readonly visits: readonly string[]
  /** Whether some caller so far is one that the search is watching. */
  readonly watched: boolean
  /** Those of its callers' marks. */
  readonly marks: SmallSet
  /** One of its callers' tags. */
  readonly tag: number | undefined
}

export type Origin = State | Start

export interface Start {
  readonly node: CallNode
  /** 0 for a first caller; 1 for an agent that is taken to have been called. */
  readonly hops: 0 | 1
  readonly need: Need
}

export interface SearchOptions {
  /** Counts only calls that have such an agent earlier in their chain. */
  readonly watch?: (caller: Party, hops: number) => boolean
  /** A chain is kept beside a better one as long as that lacks one of its marks. */
  readonly marksOf?: (caller: Party) => readonly number[]
  /** For each tag, the chains through a caller with that tag are compared only with each other. */
  readonly tagsOf?: (caller: Party) => readonly number[]
  /** Whether this very call is looked for, and not only where it lands. Some chain that can make it is then kept. */
  readonly wants?: (state: State, node: CallNode) => boolean
}

export interface Found {
  /** A shortest path to each node. */
  readonly paths: Map<CallNode, Path>
  /** Where that has a person: it, and the longer ones that serve other people. */
  readonly ways: Ways<CallNode>
  /** For every chain there is one here that can do all that it can. Shortest first. */
  readonly states: readonly State[]
}

/**
 * Finds all that can be reached, breadth first over positions, not over paths.
 *
 * Only `maxVisits` depends on the whole path. So a search first ignores who was visited when it compares two
 * ways to a node. If a call was then refused as a loop, and the way that was dropped might have made it, the
 * search runs again telling those ways apart by that agent.
 */
export function search(graph: CallGraph, origins: readonly Origin[], options: SearchOptions = {}): Found {
  return finish(searchInSteps(graph, origins, options))
}

export function finish<Result>(steps: Generator<undefined, Result>): Result {
  for (;;) {
    const { done, value } = steps.next()
    if (done) return value
  }
}

/** The same search. It yields often, so that a page can answer its user meanwhile. */
export function* searchInSteps(
  graph: CallGraph,
  origins: readonly Origin[],
  options: SearchOptions = {},
): Generator<undefined, Found> {
  const tracked = new Set<string>()
  for (;;) {
    const round = new Round(graph, tracked, options)
    const suspects = yield* round.run(origins)
    if (suspects.length === 0) return round
    for (const name of suspects) tracked.add(name)
  }
}

function count(names: readonly string[], name: string): number {
  let found = 0
  for (const one of names) if (one === name) found++
  return found
}

export const wouldLoop = ({ visits }: State, { party }: CallNode) => count(visits, party.name) >= party.maxVisits

/** The state after a call. */
export function stateAfter(graph: CallGraph, state: State, node: CallNode): State {
  const { path, hops, dropped } = state
  const need = graph.needAfter(state, node)
  const callers = [...state.callers, node.party.name]
  return {
    node,
    path: {
      before: path,
      node,
      length: path.length + 1,
      restart: hops === 0 && path.length > 0,
      people: dropped ?? need,
    },
    need,
    dropped,
    hops: hops + 1,
    constraints: state.constraints.union(graph.constraintsOf(node.party)),
    callers,
    visits: state.visits === state.callers ? callers : [...state.visits, node.party.name],
    watched: state.watched,
    marks: state.marks,
    tag: state.tag,
  }
}

/** The same state for other people. */
export const withNeed = (state: State, need: Need, dropped = state.dropped): State => ({
  ...state,
  need,
  dropped,
  path: { ...state.path, people: dropped ?? need },
})

/** To make so few again costs less than to remember them. */
const FEW_CALLS = 3
const NO_MARKS = SmallSet.empty()
/** The bucket of a state that has no constraints but its own agent's. */
const OWN = -1

class Round implements Found {
  readonly paths = new Map<CallNode, Path>()
  readonly ways: Ways<CallNode>
  readonly states: State[] = []
  readonly #blur: Blur<CallNode | Party>
  /** By one of their constraints, so that an agent which serves many tenants compares each chain with only a few. */
  readonly #kept = new Map<number | undefined, Map<CallNode | Party, Map<number, State[]>>>()
  /** For each list of calls in each circumstance, those not yet made. */
  readonly #unmade = new Map<string, readonly CallNode[]>()
  readonly #loops: [State, CallNode][] = []
  readonly #marks = new Map<Party, SmallSet>()
  readonly #noMarks: SmallSet
  #comparisons = 0

  constructor(
    private readonly graph: CallGraph,
    private readonly tracked: ReadonlySet<string>,
    private readonly options: SearchOptions,
  ) {
    this.ways = new Ways(graph.needs)
    this.#blur = new Blur(graph.needs)
    this.#noMarks = options.marksOf ? SmallSet.empty() : NO_MARKS
  }

  /** Returns the agents that must be tracked for the result to be exact. */
  *run(origins: readonly Origin[]): Generator<undefined, string[]> {
    for (const origin of origins) {
      if ('path' in origin) this.#arrive({ ...origin, marks: this.#noMarks, tag: undefined })
      else {
        const { node, hops, need } = origin
        this.#offer(this.#origin({ before: undefined, node, length: 0, restart: false, people: need }, hops, need))
      }
    }
    let expanded = 0
    for (const state of this.states) {
      this.#expand(state)
      if (++expanded % STATES_PER_STEP === 0) yield
    }
    return this.#loops
      .filter(([state, node]) => {
        const next = this.#after(state, node)
        const sooner = state.watched && next.path.length < (this.paths.get(node)?.length ?? Number.POSITIVE_INFINITY)
        return sooner || (state.watched && !this.#isTold(next.path)) || !this.#isCovered(next)
      })
      .map(([, { party }]) => party.name)
      .concat(this.#wantedLoops())
  }

  #origin(path: Path, hops: number, need: Need, watched = false): State {
    const { node } = path
    const callers = [node.party.name]
    const constraints = this.graph.constraintsOf(node.party)
    return this.#noting({
      node,
      path,
      hops,
      need,
      dropped: path.length > 0 && path.people !== NO_PERSON ? path.people : undefined,
      constraints,
      callers,
      visits: callers,
      watched,
      marks: this.#noMarks,
      tag: undefined,
    })
  }

  #after(state: State, node: CallNode): State {
    return this.#noting(stateAfter(this.graph, state, node))
  }

  /** With what the options say of the state's own agent. */
  #noting(state: State): State {
    const { watch, marksOf } = this.options
    const { party } = state.node
    const watched = state.watched || (watch?.(party, state.hops) ?? true)
    const own = marksOf && entry(this.#marks, party, () => this.#noMarks.with(marksOf(party)))
    const marks = own ? state.marks.union(own) : state.marks
    return watched === state.watched && marks === state.marks ? state : { ...state, watched, marks }
  }

  #expand(state: State): void {
    const calls = this.graph.callsFrom(state)
    if (calls.nodes.length === 0) return
    const key = calls.nodes.length > FEW_CALLS ? this.#circumstanceOf(state, calls) : undefined
    const unmade: CallNode[] = []
    for (const node of (key && this.#unmade.get(key)) || calls.nodes) {
      if (wouldLoop(state, node)) {
        unmade.push(node)
        if (this.#isAvoidable(state, node)) this.#loops.push([state, node])
        continue
      }
      const next = this.#after(state, node)
      if (state.watched) this.#reach(next.path)
      this.#arrive(next)
    }
    if (key) this.#unmade.set(key, unmade)
  }

  #reach(path: Path): void {
    const first = this.paths.get(path.node)
    if (!first) this.paths.set(path.node, path)
    if ((first ?? path).people !== NO_PERSON) this.ways.add(path.node, path)
  }

  #isTold({ node, people }: Path): boolean {
    return this.paths.get(node)?.people === NO_PERSON || this.ways.tells(node, people)
  }

  #circumstanceOf(state: State, calls: Calls): string {
    const visits = state.visits.filter((name) => this.tracked.has(name)).sort()
    const people = `${state.need.id} ${state.dropped?.id}`
    return `${calls.id} ${people} ${state.hops} ${state.constraints.id} ${state.marks.id} ${state.tag} ${state.watched} ${visits}`
  }

  #arrive(state: State): void {
    const { party } = state.node
    const kept = party.kind === 'agent' ? this.#offer(state) : undefined
    if (!kept || !party.startsChains) return
    const need = this.graph.needs.anyone(issuerOfPeople(party)) ?? NO_PERSON
    this.#offer(this.#origin(kept.path, 0, need, kept.watched))
  }

  /** Whether a way that was dropped might make this looping call. */
  #isAvoidable(state: State, { party }: CallNode): boolean {
    return !(party === state.node.party && party.maxVisits === 1) && !this.tracked.has(party.name)
  }

  #wantedLoops(): string[] {
    const { wants } = this.options
    if (!wants) return []
    const isMissed = (state: State, node: CallNode) =>
      wouldLoop(state, node) && this.#isAvoidable(state, node) && wants(state, node)
    return this.states.flatMap((state) =>
      this.graph.callsFrom(state).nodes.flatMap((node) => (isMissed(state, node) ? node.party.name : [])),
    )
  }

  /** Gives the state as it was kept, if it was. */
  #offer(offered: State): State | undefined {
    if (this.#isCovered(offered)) return undefined
    const state = this.#blurred(offered)
    if (state !== offered && this.#isCovered(state)) return undefined
    if (this.states.push(state) > MAX_SEARCH_STATES || this.#comparisons > MAX_COMPARISONS) {
      throw new Error('the policy allows too many different chains to search them all: lower maxHops or narrow mayCall')
    }
    const own = this.graph.constraintsOf(state.node.party).members
    const bucket = state.constraints.members.findLast((member) => !own.includes(member)) ?? OWN
    entry(
      entry(this.#keptWith(state.tag), placeOf(state), () => new Map()),
      bucket,
      () => [],
    ).push(state)
    if (state.tag === undefined)
      for (const tag of this.options.tagsOf?.(state.node.party) ?? []) this.#offer({ ...state, tag })
    return state
  }

  #blurred(state: State): State {
    const need = this.#blur.at(placeOf(state), state.need)
    const dropped = state.dropped && this.#blur.at(placeOf(state), state.dropped)
    return need === state.need && dropped === state.dropped ? state : withNeed(state, need, dropped)
  }

  #keptWith(tag: number | undefined) {
    return entry(this.#kept, tag, () => new Map<CallNode | Party, Map<number, State[]>>())
  }

  /** Whether the states already kept can do everything that this one can. */
  #isCovered(state: State): boolean {
    const buckets = this.#keptWith(state.tag).get(placeOf(state))
    if (!buckets) return false
    const handicaps: string[][] = []
    const { members } = state.constraints
    for (let at = -1; at < members.length; at++) {
      for (const kept of buckets.get(at === -1 ? OWN : (members[at] ?? OWN)) ?? []) {
        this.#comparisons++
        if (!this.#isAsGood(kept, state)) continue
        if (this.tracked.size === 0) return true
        handicaps.push(
          kept.visits.filter((name) => this.tracked.has(name) && count(kept.visits, name) > count(state.visits, name)),
        )
      }
    }
    return handicaps.length > 0 && !canHitAll(handicaps, this.graph.policy.limits.maxHops - state.hops)
  }

  #isAsGood(kept: State, state: State): boolean {
    return (
      kept.hops <= state.hops &&
      kept.path.length <= state.path.length &&
      (kept.watched || !state.watched) &&
      kept.constraints.isSubsetOf(state.constraints) &&
      state.marks.isSubsetOf(kept.marks) &&
      isAsFree(kept.need, state.need) &&
      (kept.dropped && state.dropped ? isAsFree(kept.dropped, state.dropped) : kept.dropped === state.dropped)
    )
  }
}

/** Without a ticket, what an agent was serving no longer matters. */
export const placeOf = ({ hops, node }: State) => (hops === 0 ? node.party : node)

/** Whether some choice of at most `picks` names meets every set. */
function canHitAll(sets: readonly (readonly string[])[], picks: number): boolean {
  if (sets.length === 0) return true
  const smallest = sets.reduce((least, set) => (set.length < least.length ? set : least))
  if (smallest.length === 0 || picks === 0) return false
  if (sets.length <= picks) return true
  return smallest.some((name) =>
    canHitAll(
      sets.filter((set) => !set.includes(name)),
      picks - 1,
    ),
  )
}
