// An agent reads cards and MCP lists without a ticket, so a grant that no chain can use may still show it something.
import { unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import { credentialsOf } from '../policy/identify.js'
import type { Party, Policy } from '../policy/model.js'
import type { CallGraph } from './graph.js'
import type { Openings } from './openings.js'

/** By agent, the skills that it newly sees and that no chain has it newly call. */
export function newPreviews(before: Policy, graph: CallGraph, { bySource }: Openings): Map<string, string[]> {
  const { policy, now } = graph
  const opened = new Set(
    [...bySource.values()]
      .flat()
      .flatMap(({ node, path }) => node.skills.map(({ name }) => `${path.before?.node.party.name} ${name}`)),
  )
  const found = new Map<string, string[]>()
  for (const agent of policy.parties.values()) {
    if (agent.startsChains || credentialsOf(agent.identity).length === 0) continue
    const targets = unique(graph.candidatesOf(agent).map(({ party }) => party))
    const seen = targets.flatMap((target) => {
      const shown = shownTo(policy, agent, target, now)
      const shownBefore = shown.length > 0 ? shownTo(before, agent, target, now) : []
      return shown.filter((name) => !shownBefore.includes(name) && !opened.has(`${agent.name} ${name}`))
    })
    if (seen.length > 0) found.set(agent.name, seen)
  }
  return found
}

function shownTo(policy: Policy, agent: Party, target: Party, now: number): string[] {
  const card = decide(policy, {
    now,
    intent: 'card',
    caller: agent.name,
    scopes: [...target.skills.values()].flatMap(({ scopes }) => scopes),
    chain: { ticket: 'none', hops: 0 },
    target: target.name,
  })
  return card instanceof Refusal ? [] : card.skills.map(({ name }) => name)
}
