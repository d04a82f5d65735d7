// How marks move: onto a chain, between the chains of a conversation, and to the origin for `within`.
import { unique } from '../core/collections.js'
import { Outage } from '../core/refusal.js'
import type { Policy } from '../policy/model.js'
import { chainBearer, isContextBearer, originBearer } from '../store/bearer-names.js'
import type { Bearer, Marking, Marks } from '../store/marks.js'
import type { Store } from '../store/store.js'
import type { Principal, Ticket } from './ticket.js'

const HOUR = 3_600_000
/** A reply that comes after its chain's end may still bring a task, which keeps the chain's marks. */
const LATE_REPLY_MS = 24 * HOUR

export const UNSEEN_CHAIN =
  "the call may set or pass on marks, and its chain's are in another gateway's store. Give these gateways one store"

/** The tasks and contexts that a call names, by their bearers. */
export interface Conversations {
  /** What they hold goes to the caller, or to the agent on its behalf. */
  readonly reads: readonly string[]
  /** The call sends to them as well, so marks go both ways. */
  readonly joins: readonly string[]
}

/** The chain that a call is part of, or begins. */
export interface MarkedChain {
  readonly chainId: string
  readonly origin: Principal
  /** When its tickets have all expired. */
  readonly endsAt: number
}

interface Place {
  readonly store: Store
  readonly policy: Policy
}

export const usesMarks = (policy: Policy) => policy.marks.size > 0

export const bearerOfOrigin = ({ agent, issuer, subject }: Principal) => originBearer(agent, issuer, subject)

/** Rounded up, so that most calls find it as it stands and write nothing. */
const hourAfter = (time: number) => Math.ceil(time / HOUR) * HOUR

const recentOf = ({ markWindow }: Policy, origin: Principal): Bearer => ({
  name: bearerOfOrigin(origin),
  until: hourAfter(Date.now() + markWindow),
})

export function markingOf(
  policy: Policy,
  { chainId, origin, endsAt }: MarkedChain,
  set: readonly string[],
  { reads, joins }: Conversations,
): Marking {
  const name = chainBearer(chainId)
  const others = (bearers: readonly string[]) => unique(bearers).filter((bearer) => bearer !== name)
  return {
    bearer: { name, until: hourAfter(Math.max(endsAt, Date.now()) + LATE_REPLY_MS) },
    set,
    from: others([...reads, ...joins]),
    to: others(joins),
    recent: recentOf(policy, origin),
  }
}

/** Of one mark, the first bearer's counts. */
export const unionOf = (all: readonly Marks[]): Marks => Object.assign({}, ...all.toReversed())

async function marksOf(store: Store, bearers: readonly string[]): Promise<Marks> {
  return bearers.length === 0 ? {} : unionOf((await store.transact({ flags: [], bearers: unique(bearers) })).marks)
}

/** For a chain of another store. Its marks are unknown here, so they could not follow a conversation that it shares. */
export async function mayPassMarks(store: Store, chainId: string, bearers: readonly string[]): Promise<boolean> {
  if (bearers.some((bearer) => !isContextBearer(bearer) && bearer !== chainBearer(chainId))) return true
  return Object.keys(await marksOf(store, bearers)).length > 0
}

/** For conversations that only the reply names. It is durable before that reply goes on. */
export async function joinLate({ store, policy }: Place, ticket: Ticket, conversations: Conversations): Promise<void> {
  const { chainId, origin, budget } = ticket
  const marking = markingOf(policy, { chainId, origin, endsAt: budget.endsAt }, [], conversations)
  if (marking.from.length === 0) return
  if (ticket.store !== store.id && (await mayPassMarks(store, chainId, marking.from))) throw new Outage(UNSEEN_CHAIN)
  await store.transact({ flags: [], writes: { unless: [], raise: [], marking } })
}

/** For the tasks that a reply tells of. A caller with no ticket has no chain to mark. */
export function readLate(
  scope: Place & { readonly ticket: Ticket | undefined; readonly owner: { readonly caller: Principal } },
  reads: readonly string[],
): Promise<void> {
  const { ticket, owner } = scope
  return ticket ? joinLate(scope, ticket, { reads, joins: [] }) : noteDelivery(scope, owner.caller, reads)
}

/** What these bearers hold reaches the origin now, so `within` counts their marks from now. */
export async function noteDelivery({ store, policy }: Place, origin: Principal, reads: readonly string[]) {
  const at = Date.now()
  const borne = Object.entries(await marksOf(store, reads)).map(([mark, { decision }]) => [mark, { decision, at }])
  if (borne.length > 0)
    await store.bearers.merge({ ...recentOf(policy, origin), marks: Object.fromEntries(borne), followers: [] })
}
