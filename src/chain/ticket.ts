import { randomUUID } from 'node:crypto'
import type { Allow as Permit } from '../policy/decide.js'
import { type ChainFacts, callersOf } from '../policy/facts.js'
import type { Policy } from '../policy/model.js'
import type { KeySet } from './key-set.js'

/** What `Hopward-Chain` holds. Replicas of different releases exchange it, so a change needs a new binding. */
export interface Ticket {
  readonly chainId: string
  readonly traceparent: string
  /** The callers so far, first to last. */
  readonly callers: readonly string[]
  /** The skills that the holder is serving. */
  readonly serving: readonly string[]
  readonly hops: number
  readonly expiresAt: number
  /** When the chain's first ticket expires, and with it the call budget. */
  readonly chainEndsAt: number
}

const binding = (holder: string) => `ticket/1 ${holder}`

export const sealTicket = (keys: KeySet, holder: string, ticket: Ticket, now: number) =>
  keys.seal(binding(holder), ticket, now)

export const openTicket = (keys: KeySet, holder: string, text: string) => keys.open<Ticket>(binding(holder), text)

export function chainFacts(ticket: Ticket, now: number): ChainFacts {
  const { hops, callers, serving, expiresAt } = ticket
  return { ticket: now < expiresAt ? 'live' : 'expired', hops, upstream: callers, serving, calls: 0 }
}

/** The ticket for the target of a permitted call. It can end sooner than the one before it, never later. */
export function nextTicket(policy: Policy, permit: Permit, held: Ticket | undefined, traceparent: string): Ticket {
  const { facts, skills } = permit
  const unstated = held ? Number.POSITIVE_INFINITY : policy.limits.chainLifetime
  // Polling a task must not hand its agent fresh authority, so only work gets a live ticket.
  const lifetime = facts.intent === 'work' ? Math.max(...skills.map((skill) => skill.chainLifetime ?? unstated)) : 0
  const expiresAt = lifetime === 0 ? 0 : Math.min(facts.now + lifetime, held?.expiresAt ?? Number.POSITIVE_INFINITY)
  return {
    chainId: held?.chainId ?? randomUUID(),
    traceparent,
    callers: callersOf(facts),
    serving: skills.map(({ id }) => id),
    hops: ('hops' in facts.chain ? facts.chain.hops : 0) + 1,
    expiresAt,
    chainEndsAt: held?.chainEndsAt ?? expiresAt,
  }
}
