// The calls that one policy lets some chain make and another refuses it. Every chain that is gained has such a call.
import { entry, unique } from '../core/collections.js'
import { splitName } from '../core/names.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import { skillsNeeded } from '../policy/lookup.js'
import type { Policy } from '../policy/model.js'
import { bestCaseFacts } from './graph.js'
import { longerChains } from './longer-chains.js'
import { isAsFree, type Need, NO_TERMS } from './needs.js'
import type { CallNode } from './path.js'
import { termsOf, toldApart, withoutPeople } from './people-terms.js'
import type { Reach } from './reach.js'
import { type State, stateAfter, withNeed, wouldLoop } from './search.js'
import type { Suspects } from './suspects.js'

export interface Openings {
  /** The state after each such call, by the caller and what it was serving. */
  readonly bySource: ReadonlyMap<string, readonly State[]>
  /** For each agent or server, the agents that some chain has call it. */
  readonly callersOf: ReadonlyMap<string, ReadonlySet<string>>
}

/** `after` must have been made with `suspects.shrunk`. `side` says which of a diff's policies `before` is. */
export function findOpenings(
  before: Policy,
  after: Reach,
  { marksOf, liftedAt, oldDepth }: Suspects,
  side: 'old' | 'new',
): Openings {
  const { graph } = after
  const blind = withoutPeople(before)
  /** The people for whom this call is new. */
  const refused = (state: State, node: CallNode): Need[] => {
    if (wasRefused(blind, graph.now, state, node)) return [graph.needAfter(state, node)]
    const [caller, party] = [state.node.party, node.party].map(({ name }) => before.parties.get(name))
    if (blind === before || !caller || !party) return []
    const skills = skillsNeeded(party, splitName(node.name).skill)
    const terms = termsOf(before, state.callers, caller, { name: node.name, party, skills }, graph.now)
    if (terms === NO_TERMS) return []
    return graph.needs.without(graph.needAfter(state, node), toldApart(terms, graph.policy, side))
  }
  const wants = (state: State, node: CallNode) => refused(state, node).length > 0
  const bySource = new Map<string, State[]>()
  const callersOf = new Map<string, Set<string>>()
  const listed = new Map<string, Need[]>()
  const { states } = after.fromAnyone({ marksOf, tagsOf: liftedAt(graph.now), wants })
  const longer = oldDepth === undefined ? [] : longerChains(graph, states).filter(({ hops }) => hops >= oldDepth)
  for (const state of [...states, ...longer]) {
    const caller = state.node.party.name
    const source = state.hops === 0 ? `${caller} unasked` : state.node.name
    for (const node of graph.callsFrom(state).nodes) {
      entry(callersOf, node.party.name, () => new Set()).add(caller)
      if (wouldLoop(state, node)) continue
      for (const need of refused(state, node)) {
        const key = `${source}\n${node.name}\n${state.marks.id} ${state.tag}`
        const known = entry(listed, key, () => [])
        if (known.some((one) => isAsFree(one, need))) continue
        known.push(need)
        entry(bySource, source, () => []).push(withNeed(stateAfter(graph, state, node), need))
      }
    }
  }
  return { bySource, callersOf }
}

function wasRefused(before: Policy, now: number, state: State, node: CallNode): boolean {
  const [caller, target] = [state.node.party, node.party].map(({ name }) => before.parties.get(name))
  if (!target || node.skills.some(({ id }) => !target.skills.has(id))) return true
  const isNew = !caller || state.node.skills.some(({ id }) => !caller.skills.has(id))
  // The call that reached a new agent or skill is the one that opened the way.
  if (!caller || (isNew && state.hops > 0)) return state.hops === 0

  const named = state.node.party.bySkill ? [splitName(state.node.name).skill] : state.node.skills.map(({ id }) => id)
  // A send to a free-text agent may have named any skill, and the old policy may have had it serve only that.
  const servings =
    state.hops === 0 ? [[]] : unique(caller.bySkill ? named : [undefined]).map((id) => skillsNeeded(caller, id))
  return servings.some((skills) => {
    const position = { ...state, node: { name: state.node.name, party: caller, skills } }
    const needed = skillsNeeded(target, splitName(node.name).skill)
    const facts = bestCaseFacts(position, { name: node.name, party: target, skills: needed }, now)
    return state.hops > before.limits.maxCallsPerChain || decide(before, facts) instanceof Refusal
  })
}
