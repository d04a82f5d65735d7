// The checks of `decide` that rest on the chain: its ticket, its shape and its earlier calls.
import { Refusal } from '../core/refusal.js'
import { type Facts, hopOf, INTENTS } from './facts.js'
import { skillsNeeded } from './lookup.js'
import type { Party, Policy } from './model.js'
import type { Audience } from './people.js'

/** One call, with its names looked up. */
export interface Call {
  readonly policy: Policy
  readonly facts: Facts
  readonly caller: Party
  readonly target: Party
  readonly callers: readonly string[]
  readonly audience: Audience
}

export const chainRequired = ({ name }: Party) =>
  new Refusal('chain_required', { detail: `${name} sent no ticket and does not have startsChains` })

export const forgedTicket = ({ facts }: Call) =>
  facts.chain.ticket === 'invalid'
    ? new Refusal('chain_invalid', { detail: "the ticket is forged or another's" })
    : undefined

export function badTicket(call: Call): Refusal | undefined {
  const { facts, caller } = call
  const { chain } = facts
  const { ticket: needed, ticketless } = INTENTS[facts.intent]
  if (chain.ticket === 'invalid') return forgedTicket(call)
  if (chain.ticket === 'none' && !caller.startsChains && !ticketless) return chainRequired(caller)
  if (chain.ticket === 'expired' && needed === 'live') {
    return new Refusal('chain_invalid', { detail: 'the ticket has expired' })
  }
  if (facts.revokedTask) return new Refusal('revoked', { detail: "the task's chain has been revoked" })
  if (chain.ticket === 'none' || !chain.ended) return undefined

  if (chain.ended === 'revoked' && (needed !== 'authentic' || facts.unrelatedTask)) {
    return new Refusal('revoked', { detail: "the ticket's chain has been revoked" })
  }
  if (!needsLiveWork(facts) || servingNow(call).length > 0) return undefined
  const detail = {
    finished: `${caller.name} has finished the work that the ticket came with. A skill that works on after its answer needs outlivesTask: true`,
    canceled: 'the task that the ticket came with, or one above it, was cancelled',
    lost: 'the store has lost data since the chain began, so its budget and ends are unknown. The first caller must send again',
    revoked: "the ticket's chain has been revoked",
  }[chain.ended]
  return new Refusal('chain_ended', { detail })
}

/** Once its work is over, a ticket is good only for winding up what that work started. */
export const needsLiveWork = ({ intent, unrelatedTask }: Facts) => INTENTS[intent].ticket === 'live' || unrelatedTask

/** The skills whose `mayCall` counts for this call. */
export function servingNow({ facts, caller }: Call): readonly string[] {
  const { chain } = facts
  // Only previews get here without a ticket, and they show what any of the caller's skills may call.
  if (!('serving' in chain)) return [...caller.skills.keys()]
  if (!chain.ended || !needsLiveWork(facts)) return chain.serving
  return chain.ended === 'finished' ? chain.serving.filter((id) => caller.skills.get(id)?.outlivesTask) : []
}

export function pastLimits({ policy, facts, target, callers }: Call): Refusal | undefined {
  const { chain } = facts
  if (chain.ticket === 'invalid') return undefined
  const { maxHops, maxCallsPerChain } = policy.limits
  const hop = hopOf(chain, target)
  if (hop > maxHops) return new Refusal('chain_too_deep', { detail: `this is hop ${hop}, and maxHops is ${maxHops}` })
  let visits = 1
  for (const name of callers) if (name === target.name) visits++
  if (visits > target.maxVisits) {
    return new Refusal('chain_loop', { detail: `this is visit ${visits}, and maxVisits is ${target.maxVisits}` })
  }
  if (chain.ticket !== 'none' && facts.intent === 'work' && chain.calls >= maxCallsPerChain) {
    return new Refusal('chain_budget', { detail: `maxCallsPerChain is ${maxCallsPerChain}` })
  }
  return undefined
}

/** The skills that an agent serves after a call that named `skill`, or none. */
export function servingAfter(policy: Policy, agent: string, skill: string | null | undefined): string[] {
  const party = policy.parties.get(agent)
  return party ? skillsNeeded(party, skill ?? undefined).map(({ id }) => id) : []
}

/** The calls that led to this one, first to last, as they would be judged now. */
export function earlierLinks(policy: Policy, { now, chain, caller, person }: Facts): Facts[] {
  if (!('links' in chain) || !chain.links) return []
  const { upstream, links } = chain
  return upstream.map((name, at): Facts => {
    const serving = servingAfter(policy, name, links[at - 1])
    return {
      now,
      intent: 'manage',
      caller: name,
      scopes: [],
      chain:
        at === 0
          ? { ticket: 'none', hops: 0 }
          : { ticket: 'live', hops: at, upstream: upstream.slice(0, at), serving, calls: 0 },
      person,
      target: upstream[at + 1] ?? caller,
      skill: links[at] ?? undefined,
    }
  })
}
