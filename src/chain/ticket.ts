import { unique } from '../core/collections.js'
import type { Allow } from '../policy/decide.js'
import type { ChainFacts, FirstCall, PersonFacts } from '../policy/facts.js'
import type { Policy } from '../policy/model.js'
import type { Ancestry } from '../store/store.js'
import { keptOfFirstCall } from './first-call.js'
import { newWorkId } from './ids.js'
import type { KeySet } from './key-set.js'

/** An agent, and the token that is part of its identity. */
export interface Principal {
  readonly agent: string
  readonly issuer?: string | undefined
  readonly subject?: string | undefined
}

/** One call of a chain. */
export interface Link {
  readonly agent: string
  /** The skill that was named. */
  readonly skill?: string | undefined
  /** The ids of the work that the call is part of: its task's first, and a send's own last. */
  readonly work: readonly string[]
}

/** What `Hopward-Chain` holds. Replicas of different releases exchange it, so a change needs a new binding. */
export interface Ticket {
  readonly chainId: string
  /** The audit record of the call that it came with. The ids of work cannot be logged, as handles derive from them. */
  readonly decision?: string | undefined
  /** The store that holds the chain's state. Absent once the chain has passed through gateways with different ones. */
  readonly store?: string | undefined
  readonly origin: Principal
  /** Whom the origin's token stood for. */
  readonly person?: PersonFacts | undefined
  /** Their latest revocation before the oldest of its chains began, if there was one. A later one revokes it. */
  readonly cutoff?: number | undefined
  /** Only where a rule's `startedAt` names the chain's first call. */
  readonly first?: FirstCall | undefined
  /** The calls so far. The last one reached the holder. */
  readonly links: readonly Link[]
  /** Beyond its own links and chain. A follow-up's task stays beneath whatever started it. */
  readonly above?: Ancestry | undefined
  /** The skills that the holder is serving. */
  readonly serving: readonly string[]
  readonly hops: number
  readonly expiresAt: number
  /** The call budget, which begins with a first caller's send and ends with its ticket. */
  readonly budget: { readonly id: string; readonly endsAt: number }
}

export type TracedTicket = Ticket & { readonly traceparent: string }

/** How a stored task is tied to its chain. */
export interface TaskRef {
  readonly chainId: string
  /** The ids under which tickets know it, its own first. */
  readonly work: readonly [string, ...string[]]
  readonly above: Ancestry | undefined
  readonly cutoff: number | undefined
  readonly first?: FirstCall | undefined
}

export type Revocable = Pick<Ticket, 'chainId' | 'above' | 'cutoff'>

/** Far more than follow-ups across chains bring. A ticket that would need more is handed over expired. */
const MAX_ANCESTORS = 128

/** Of the sends that joined a task, a ticket for winding it up names this many, to reach what they followed up. */
const MAX_JOINED = 8

const binding = (holder: string) => `ticket/3 ${holder}`

export const sealTicket = (keys: KeySet, holder: string, ticket: TracedTicket, now: number) =>
  keys.seal(binding(holder), ticket, now)

export const openTicket = (keys: KeySet, holder: string, text: string) => keys.open<TracedTicket>(binding(holder), text)

/** The callers before the holder, first to last. */
export const callersIn = ({ origin, links }: Ticket) => [origin.agent, ...links.slice(0, -1).map(({ agent }) => agent)]

/** The work that the holder is doing. */
export const workOf = ({ links }: Ticket) => links.at(-1)?.work ?? []

/** The send that a live ticket came with. */
export const sendOf = (ticket: Ticket) => workOf(ticket).at(-1) ?? ''

/** It came with a send, and its time is up. */
export const hasLapsed = ({ expiresAt }: Ticket, now: number) => expiresAt > 0 && now >= expiresAt

/** The work that the holder's caller was doing. */
export const callerWorkOf = ({ links }: Ticket) => links.at(-2)?.work

/** Every chain whose revocation reaches this ticket or task. */
export const chainsOf = ({ chainId, above }: Revocable) => [chainId, ...(above?.chains ?? [])]

/** What is above the work that the holder is doing. */
export function ancestryOf({ links, above }: Ticket): Ancestry | undefined {
  const work = [...links.slice(0, -1).flatMap((link) => link.work), ...(above?.work ?? [])]
  return work.length > 0 || above ? { work, chains: above?.chains ?? [] } : undefined
}

/** The facts of a chain of which the store knows nothing. */
export function chainFacts(ticket: Ticket, now: number): ChainFacts {
  const { hops, serving, expiresAt } = ticket
  // A list names no work and no one skill, so its link cannot be judged as if it were a send.
  const links = workOf(ticket).length > 0 ? ticket.links.map(({ skill }) => skill ?? null) : undefined
  return { ticket: now < expiresAt ? 'live' : 'expired', hops, upstream: callersIn(ticket), serving, calls: 0, links }
}

export interface Delegation {
  readonly caller: Principal
  /** The caller's own ticket. */
  readonly held: Ticket | undefined
  /** The task that the call acts on. */
  readonly task: TaskRef | undefined
  /** That of the caller's ticket or of the task, or else a new one. */
  readonly chainId: string
  /** This gateway's. */
  readonly store: string
  /** The person's, if the call starts a chain. */
  readonly cutoff?: number | undefined
}

/** The ticket for the target of an allowed call. It can end sooner than the one before it, never later. */
export function nextTicket(
  policy: Policy,
  allow: Allow,
  { caller, held, task, store, cutoff, chainId }: Delegation,
  decision?: string,
): Ticket {
  const { facts, skills } = allow
  const { now, intent, chain, target, skill } = facts
  const unstated = held ? Number.POSITIVE_INFINITY : policy.limits.chainLifetime
  // Polling a task must not hand its agent fresh authority, so only work gets a live ticket.
  const lifetime = intent === 'work' ? Math.max(...skills.map((one) => one.chainLifetime ?? unstated)) : 0
  const expiresAt = lifetime === 0 ? 0 : Math.min(now + lifetime, held?.expiresAt ?? Number.POSITIVE_INFINITY)
  const send = intent === 'work' ? newWorkId(now) : ''
  const [own, ...joined] = task?.work ?? []
  const work = [own, ...(send ? [send] : joined.slice(-MAX_JOINED))].filter((id) => id !== undefined)
  const above = task ? beyond(chainId, held, task) : held?.above
  const fits = !above || above.work.length + above.chains.length <= MAX_ANCESTORS
  return {
    chainId,
    decision,
    store: !held || held.store === store ? store : undefined,
    origin: held?.origin ?? caller,
    person: facts.person,
    cutoff:
      (held && task ? Math.min(held.cutoff ?? 0, task.cutoff ?? 0) : (held ?? task ?? { cutoff }).cutoff) || undefined,
    first: held || task ? (held ?? task)?.first : keptOfFirstCall(allow),
    links: [...(held?.links ?? []), { agent: target, skill, work }],
    above: fits ? above : undefined,
    serving: skills.map(({ id }) => id),
    hops: ('hops' in chain ? chain.hops : 0) + 1,
    expiresAt: fits ? expiresAt : 0,
    budget: held?.budget ?? { id: send, endsAt: expiresAt },
  }
}

/** What is above the caller or the task, and is not already in the next ticket. */
function beyond(chainId: string, held: Ticket | undefined, task: TaskRef): Ancestry | undefined {
  const linked = held?.links.flatMap((link) => link.work) ?? []
  const all = (key: keyof Ancestry) => [...(held?.above?.[key] ?? []), ...(task.above?.[key] ?? [])]
  const work = unique(all('work')).filter((id) => !linked.includes(id))
  const chains = unique([...all('chains'), task.chainId]).filter((id) => id !== chainId)
  return work.length + chains.length > 0 ? { work, chains } : undefined
}
