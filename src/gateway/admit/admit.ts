import { formatTraceparent } from '../../audit/trace.js'
import { nextTicket, type Ticket } from '../../chain/ticket.js'
import { Refusal } from '../../core/refusal.js'
import { decide, type Allow as Permit } from '../../policy/decide.js'
import type { Facts } from '../../policy/facts.js'
import type { Party } from '../../policy/model.js'
import { StoreError } from '../../store/store.js'
import type { Exchange } from '../exchange.js'
import type { Asker } from '../receive/asker.js'
import type { Upstream } from '../upstream/upstream.js'
import { type Reread, shadowVerdict } from './shadow.js'

/** What a call asks for. */
export type Ask = Omit<Facts, 'now' | 'caller' | 'scopes' | 'chain'> & { readonly reread?: Reread }

/** A call that was allowed and audited. */
export interface Admission {
  readonly asker: Asker
  readonly permit: Permit
  readonly permits: Permits
  /** The ticket for the target. */
  readonly ticket: Ticket
}

export interface Destination {
  readonly party: Party
  readonly upstream: Upstream
}

export function findDestination({ parts, policy, notes }: Exchange, kind: Party['kind']): Destination | Refusal {
  const upstream = parts.upstreams.get(notes.target ?? '')
  if (!upstream) return new Refusal('not_found', { detail: 'no upstream is served at this address' })
  const party = policy.parties.get(upstream.name)
  if (party?.kind !== kind) return new Refusal('not_found', { detail: `the policy has no ${kind} of this name` })
  return { party, upstream }
}

export const factsFor = ({ now, agent, token, chain }: Asker, ask: Ask): Facts => ({
  now,
  intent: ask.intent,
  caller: agent.name,
  scopes: token?.scopes ?? [],
  chain,
  target: ask.target,
  skill: ask.skill,
  inputs: ask.inputs,
  webhook: ask.webhook,
  foreignTask: ask.foreignTask,
})

/** The permit for what a call does, then one for each further thing that it names. */
export type Permits = readonly [Permit, ...Permit[]]

/** Allows the call only if every ask is allowed. The facts that decided it go on the record. */
export function judge(exchange: Exchange, asker: Asker, ask: Ask, further: readonly Ask[] = []): Permits | Refusal {
  const judgeOne = (one: Ask) => {
    exchange.notes.facts = factsFor(asker, one)
    return decide(exchange.policy, exchange.notes.facts)
  }
  const first = judgeOne(ask)
  const shadow = exchange.parts.shadow?.current
  if (shadow) exchange.notes.shadow = shadowVerdict(shadow, asker, factsFor(asker, ask), ask.reread, first)
  if (first instanceof Refusal) return first
  const permits: [Permit, ...Permit[]] = [first]
  for (const one of further) {
    const decision = judgeOne(one)
    if (decision instanceof Refusal) return decision
    permits.push(decision)
  }
  exchange.notes.facts = first.facts
  return permits
}

/** What the call will take up if it goes on. */
export interface Needs {
  readonly stream?: boolean
  /** Its reply cannot be relayed without the store. */
  readonly store?: boolean
}

/** Charges a judged call to its limits and its chain's budget, and audits the allow. */
export async function admit(
  exchange: Exchange,
  asker: Asker,
  judged: Permits | Refusal,
  needs: Needs = {},
): Promise<Admission | Refusal> {
  const short = judged instanceof Refusal ? undefined : reserve(exchange, asker, needs)
  const permits = short ?? (asker.ticket && (await overBudget(exchange, asker.ticket, judged))) ?? judged
  if (permits instanceof Refusal) return permits
  const [permit] = permits
  const ticket = nextTicket(exchange.policy, permit, asker.ticket, formatTraceparent(exchange.settleTrace()))
  exchange.notes.chainId = ticket.chainId
  return (await exchange.allow(permit)) ?? { asker, permit, permits, ticket }
}

function reserve({ parts, wire }: Exchange, asker: Asker, needs: Needs): Refusal | undefined {
  // Otherwise the agent would do the work, and the caller could never be told.
  if (needs.store && parts.store.error) throw new StoreError(parts.store.error)
  const release = needs.stream ? parts.throttle.openStream(asker) : undefined
  if (release instanceof Refusal) return release
  if (release) wire.onGone(release)
  return undefined
}

/** Calls are judged as if the budget were whole, so that only allowed ones spend it, each in one atomic step. */
async function overBudget({ parts, policy, notes }: Exchange, ticket: Ticket, judged: Permits | Refusal) {
  const { facts } = notes
  if (facts?.intent !== 'work' || facts.chain.ticket !== 'live') return undefined
  const counter = { name: `chain ${ticket.chainId}`, expiresAt: ticket.chainEndsAt }
  const limit = policy.limits.maxCallsPerChain
  const exhausted =
    judged instanceof Refusal ? (await parts.store.spent(counter)) >= limit : !(await parts.store.spend(counter, limit))
  if (!exhausted) return undefined
  notes.facts = { ...facts, chain: { ...facts.chain, calls: limit } }
  const decision = decide(policy, notes.facts)
  return decision instanceof Refusal ? decision : new Refusal('chain_budget')
}
