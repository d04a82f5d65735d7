import { entry } from '../core/collections.js'
import type { Party } from '../policy/model.js'
import type { CallGraph, Calls, Position } from './graph.js'
import type { CallNode, Path } from './path.js'

const MAX_SEARCH_STATES = 2_000_000

/** A position, and one real chain that leads to it. */
export interface State extends Position {
  readonly path: Path
  /** Whether some caller so far is one that the search is watching. */
  readonly watched: boolean
}

export type Origin = State | Start

interface Start {
  readonly node: CallNode
  /** 0 for a first caller; 1 for an agent that is taken to have been called. */
  readonly hops: 0 | 1
}

export interface SearchOptions {
  /** Counts only calls that have such an agent earlier in their chain. */
  readonly watch?: (caller: Party) => boolean
  readonly onCalls?: (state: State, calls: Calls) => void
}

/**
 * A shortest path to every node that can be reached, found breadth first over positions, not over paths.
 *
 * Only `maxVisits` depends on the whole path. So a search first ignores who was visited when it compares two
 * ways to a node. If a call was then refused as a loop, and the way that was dropped might have made it, the
 * search runs again telling those ways apart by that agent.
 */
export function search(graph: CallGraph, origins: readonly Origin[], options: SearchOptions = {}): Map<CallNode, Path> {
  const tracked = new Set<string>()
  for (;;) {
    const round = new Round(graph, tracked, options)
    const suspects = round.run(origins)
    if (suspects.length === 0) return round.found
    for (const name of suspects) tracked.add(name)
  }
}

const count = (names: readonly string[], name: string) => names.reduce((sum, one) => sum + (one === name ? 1 : 0), 0)

const wouldLoop = ({ callers }: Position, { party }: CallNode) => count(callers, party.name) >= party.maxVisits

class Round {
  readonly found = new Map<CallNode, Path>()
  readonly #queue: State[] = []
  readonly #kept = new Map<CallNode | Party, State[]>()
  /** For each list of calls in each circumstance, those not yet made. */
  readonly #unmade = new Map<string, readonly CallNode[]>()
  readonly #loops: [State, CallNode][] = []

  constructor(
    private readonly graph: CallGraph,
    private readonly tracked: ReadonlySet<string>,
    private readonly options: SearchOptions,
  ) {}

  /** Returns the agents that must be tracked for the result to be exact. */
  run(origins: readonly Origin[]): string[] {
    for (const origin of origins) {
      const start = { before: undefined, node: origin.node, length: 0, restart: false }
      this.#offer('path' in origin ? origin : this.#origin(start, origin.hops, false))
    }
    for (const state of this.#queue) this.#expand(state)
    return this.#loops
      .filter(([state, node]) => {
        const next = this.#after(state, node)
        const sooner = state.watched && next.path.length < (this.found.get(node)?.length ?? Number.POSITIVE_INFINITY)
        return sooner || !this.#isCovered(next)
      })
      .map(([, { party }]) => party.name)
  }

  #origin(path: Path, hops: number, watched: boolean): State {
    const { node } = path
    const { party } = node
    const constraints = this.graph.constraintsOf(party)
    return { node, path, hops, constraints, callers: [party.name], watched: watched || this.#watches(party) }
  }

  #after({ path, callers, hops, constraints, watched }: State, node: CallNode): State {
    return {
      node,
      path: { before: path, node, length: path.length + 1, restart: hops === 0 && path.length > 0 },
      hops: hops + 1,
      constraints: constraints | this.graph.constraintsOf(node.party),
      callers: [...callers, node.party.name],
      watched: watched || this.#watches(node.party),
    }
  }

  #watches(party: Party): boolean {
    return this.options.watch?.(party) ?? true
  }

  #expand(state: State): void {
    const calls = this.graph.callsFrom(state)
    if (calls.nodes.length === 0) return
    this.options.onCalls?.(state, calls)
    const visits = this.tracked.size > 0 ? state.callers.filter((name) => this.tracked.has(name)).sort() : ''
    const key = `${calls.id} ${state.hops} ${state.constraints} ${state.watched} ${visits}`
    const unmade: CallNode[] = []
    for (const node of this.#unmade.get(key) ?? calls.nodes) {
      const { party } = node
      if (wouldLoop(state, node)) {
        unmade.push(node)
        const unavoidable = party === state.node.party && party.maxVisits === 1
        if (!unavoidable && !this.tracked.has(party.name)) this.#loops.push([state, node])
        continue
      }
      const next = this.#after(state, node)
      if (state.watched && !this.found.has(node)) this.found.set(node, next.path)
      if (party.kind !== 'agent' || !this.#offer(next)) continue
      if (party.startsChains) this.#offer(this.#origin(next.path, 0, next.watched))
    }
    this.#unmade.set(key, unmade)
  }

  #offer(state: State): boolean {
    if (this.#isCovered(state)) return false
    if (this.#queue.push(state) > MAX_SEARCH_STATES) {
      throw new Error(`the policy has over ${MAX_SEARCH_STATES} distinct chain states: lower maxHops or narrow mayCall`)
    }
    entry(this.#kept, placeOf(state), () => []).push(state)
    return true
  }

  /** Whether the states already kept can do everything that this one can. */
  #isCovered(state: State): boolean {
    const handicaps: string[][] = []
    for (const kept of this.#kept.get(placeOf(state)) ?? []) {
      const asGood =
        kept.hops <= state.hops && kept.path.length <= state.path.length && (kept.watched || !state.watched)
      if (!asGood || (kept.constraints & state.constraints) !== kept.constraints) continue
      if (this.tracked.size === 0) return true
      handicaps.push(
        kept.callers.filter((name) => this.tracked.has(name) && count(kept.callers, name) > count(state.callers, name)),
      )
    }
    return !canHitAll(handicaps, this.graph.policy.limits.maxHops - state.hops)
  }
}

/** Without a ticket, what an agent was serving no longer matters. */
const placeOf = ({ hops, node }: State) => (hops === 0 ? node.party : node)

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
