// Handles: short names for tickets, which an agent's instrumentation carries as baggage.
import { sha256 } from '../core/text.js'
import type { Store } from '../store/store.js'
import type { Expiring, Quota } from '../store/values.js'
import { newWorkId, timeOfWork } from './ids.js'
import { answeredFlag } from './state.js'
import type { TaskRef } from './ticket.js'

/** How long a handle outlasts its ticket and its last use, since an expired ticket still reads and cancels tasks. */
const IDLE_MS = 24 * 3_600_000
/** For a call that is about no task, such as a list. */
const BRIEF_MS = 10 * 60_000
const RENEW_AFTER_MS = 3_600_000
const MAX_TICKETS = 4
const MAX_RENEWED_ALIASES = 8
const HANDLE = /^[\w-]{22}$/

export interface HeldTicket {
  readonly sealed: string
  /** The send that it came with, if any. */
  readonly send?: string | undefined
}

/** `tickets` is newest first. A send that turned out to join a task has that task's handle in `sameAs`. */
interface Entry {
  readonly quota: Quota
  readonly tickets?: readonly HeldTicket[]
  readonly sameAs?: string
  readonly brief?: true
}

type Stored = Expiring & { readonly entry: Entry }

/**
 * One agent's handles. A handle is a digest of the random id of some work, which only tickets and the store hold. So all
 * calls about a task bring the same one, and a follow-up revives it however long the task has waited.
 */
export class Handles {
  constructor(
    private readonly store: Store,
    private readonly agent: string,
  ) {}

  of(work: string): string {
    return sha256(`handle ${this.agent} ${work}`).slice(0, 22)
  }

  /** For a send that names no task. */
  async begin(ticket: HeldTicket & { send: string }, expiresAt: number, quota: Quota): Promise<void> {
    await this.#put(this.of(ticket.send), { quota, tickets: [ticket] }, keptUntil(expiresAt))
  }

  async followUp({ work: [own, ...joined] }: TaskRef, ticket: HeldTicket, expiresAt: number, quota: Quota) {
    await Promise.all([
      this.#add(own, expiresAt, quota, (earlier) => [ticket, ...earlier]),
      ...joined.slice(-MAX_RENEWED_ALIASES).map((send) => this.#alias(send, own, expiresAt, quota)),
    ])
  }

  /** For a send that named no task and was answered with one. A follow-up may have overtaken that answer. */
  async join(taskWork: string, ticket: HeldTicket & { send: string }, expiresAt: number, quota: Quota) {
    const time = ({ send }: HeldTicket) => (send ? timeOfWork(send) : 0)
    await this.#add(taskWork, expiresAt, quota, (earlier) =>
      [ticket, ...earlier.filter(({ send }) => send !== ticket.send)].sort((a, b) => time(b) - time(a)),
    )
    await this.#alias(ticket.send, taskWork, expiresAt, quota)
  }

  /** For a call that brings no new work. Its expired ticket stands in only if the task has none that `opens`. */
  async keep(taskWork: string, sealed: string, quota: Quota, opens: (sealed: string) => boolean): Promise<void> {
    const handle = this.of(taskWork)
    const stored = await this.#get(handle)
    if (stored?.entry.tickets?.some((ticket) => opens(ticket.sealed))) return this.#renew(handle, stored)
    await this.#swap(handle, stored, { quota, tickets: [{ sealed }] }, Date.now() + IDLE_MS)
  }

  /** For a call that is about no task. */
  async brief(sealed: string, quota: Quota): Promise<string> {
    const handle = this.of(newWorkId(Date.now()))
    await this.#put(handle, { quota, tickets: [{ sealed }], brief: true }, Date.now() + BRIEF_MS)
    return handle
  }

  /** The sealed ticket that a handle stands for. */
  async ticket(handle: string): Promise<string | undefined> {
    const stored = HANDLE.test(handle) ? await this.#get(handle) : undefined
    if (!stored) return undefined
    this.#renew(handle, stored)
    const { sameAs, tickets = [] } = stored.entry
    if (sameAs) return this.ticket(sameAs)
    // A follow-up that the agent turned down must not end the work that is under way.
    const [open] = tickets.length > 1 ? await this.#unanswered(tickets) : []
    return (open ?? tickets[0])?.sealed
  }

  async #add(work: string, expiresAt: number, quota: Quota, merge: (earlier: HeldTicket[]) => HeldTicket[]) {
    const handle = this.of(work)
    // Each turn means that another send has been stored, so someone always gets on.
    for (;;) {
      const stored = await this.#get(handle)
      const tickets = merge(await this.#unanswered(stored?.entry.tickets ?? [])).slice(0, MAX_TICKETS)
      const until = Math.max(keptUntil(expiresAt), stored?.expiresAt ?? 0)
      if (await this.#swap(handle, stored, { quota, tickets }, until)) return
    }
  }

  #alias(send: string, taskWork: string, expiresAt: number, quota: Quota): Promise<void> {
    return this.#put(this.of(send), { quota, sameAs: this.of(taskWork) }, keptUntil(expiresAt))
  }

  async #unanswered(tickets: readonly HeldTicket[]): Promise<HeldTicket[]> {
    const flags = tickets.flatMap(({ send }) => (send ? answeredFlag(send) : []))
    const found = flags.length > 0 ? await this.store.transact({ flags }) : undefined
    return tickets.filter(({ send }) => send && !found?.raised.has(answeredFlag(send)))
  }

  /** Nobody waits for it. If it fails, the next use tries again. */
  #renew(handle: string, stored: Stored): void {
    const until = Date.now() + IDLE_MS
    if (stored.entry.brief || stored.expiresAt > until - RENEW_AFTER_MS) return
    this.#swap(handle, stored, stored.entry, until).catch(() => {})
  }

  async #get(handle: string): Promise<Stored | undefined> {
    const value = await this.store.values.get(this.#name(handle))
    return value && { ...value, entry: JSON.parse(value.text) }
  }

  #put(handle: string, entry: Entry, expiresAt: number): Promise<void> {
    return this.store.values.put(this.#name(handle), toValue(entry, expiresAt), entry.quota)
  }

  #swap(handle: string, stored: Stored | undefined, entry: Entry, expiresAt: number): Promise<boolean> {
    return this.store.values.compareAndSet(this.#name(handle), stored?.text, toValue(entry, expiresAt), entry.quota)
  }

  #name = (handle: string) => `handle ${this.agent} ${handle}`
}

const toValue = (entry: Entry, expiresAt: number): Expiring => ({ text: JSON.stringify(entry), expiresAt })

const keptUntil = (ticketExpiry: number) => Math.max(ticketExpiry, Date.now()) + IDLE_MS
