import { isDeepStrictEqual } from 'node:util'
import type { Current } from '../core/files/reloading.js'
import type { Inputs } from '../policy/facts.js'
import { isUseDue, noteUse } from '../store/last-use.js'
import { throughOutage } from '../store/outage.js'
import {
  chainOfOldTask,
  type ListedTask,
  newestFirst,
  type OwnedId,
  type OwnerRecord,
  type Store,
} from '../store/store.js'
import type { KeySet } from './key-set.js'
import type { Owner } from './owner.js'
import { answeredFlag, continuedFlag, endFlag, joinedFlag } from './state.js'
import { openTexts, sealTexts } from './stored-texts.js'
import { ancestryOf, callerWorkOf, sendOf, type TaskRef, type Ticket, workOf } from './ticket.js'

const MAX_INPUT_SETS = 64

/** A stored task of the caller's. */
export interface OwnedTask extends TaskRef {
  readonly id: string
  readonly record: OwnerRecord
  /** Those of its record, with their texts opened. */
  readonly inputs?: readonly Inputs[] | undefined
}

/** An allowed send, to which the agent may answer with a task. */
export interface Send {
  /** The one that the agent was given. */
  readonly ticket: Ticket
  readonly inputs: Inputs | undefined
  /** Told if the answer is a task that other work made. It may be told again. */
  readonly onJoin?: ((taskWork: string) => Promise<void>) | undefined
}

/** One owner's tasks at one agent: whose they are, what they were sent, and when they end. */
export class Tasks {
  constructor(
    private readonly store: Store,
    private readonly agent: string,
    private readonly owner: Owner,
    private readonly keys: Current<KeySet>,
  ) {}

  /** Undefined for a missing task and for someone else's alike. */
  async find(id: string): Promise<OwnedTask | undefined> {
    return this.#ifOwn(id, await this.store.get(this.#idOf(id)))
  }

  async hasOwner(id: string): Promise<boolean> {
    return (await this.store.get(this.#idOf(id))) !== undefined
  }

  async isForeign(id: string): Promise<boolean> {
    const record = await this.store.get(this.#idOf(id))
    return record !== undefined && !this.owner.owns(record)
  }

  /** Up to `limit` of the listed tasks, newest first, from the one that follows `after`. */
  async page(limit: number, after?: ListedTask): Promise<ListedTask[]> {
    const lists = await Promise.all(this.owner.keys.map((key) => this.store.tasksOf(this.agent, key, limit, after)))
    return lists.flat().sort(newestFirst).slice(0, limit)
  }

  /** How many are listed. */
  async count(): Promise<number> {
    const counts = await Promise.all(this.owner.keys.map((key) => this.store.countTasks(this.agent, key)))
    return counts.reduce((sum, count) => sum + count)
  }

  /** For a task that the agent no longer has. It keeps its owner, so that nobody else can take its id. */
  async unlist(id: string): Promise<void> {
    const record = await this.store.get(this.#idOf(id))
    if (this.owner.owns(record)) await this.store.unlist(this.#idOf(id), record)
  }

  /** Whether the work that this ticket came with has sent anything to the task. Format 1 did not record that. */
  async isRelated(task: OwnedTask, ticket: Ticket): Promise<boolean> {
    const { work, startedBy } = task.record
    if (work === undefined || workOf(ticket).some((id) => startedBy?.includes(id))) return true
    const flags = workOf(ticket).flatMap((id) => [
      continuedFlag(id, task),
      ...(startedBy ?? []).map((send) => joinedFlag(send, id)),
    ])
    return flags.length > 0 && (await this.store.transact({ flags })).raised.size > 0
  }

  /**
   * Stores the owner of the task that a send's answer names, and its end if it is `finished`. Undefined if the task is
   * someone else's.
   */
  async adopt(id: string, context: string | undefined, send: Send, finished: boolean) {
    const { chainId, links } = send.ticket
    const now = Date.now()
    const sendId = sendOf(send.ticket)
    const record = {
      owner: this.owner.key,
      createdAt: now,
      skill: links.at(-1)?.skill,
      ...sealTexts(this.keys, { inputs: send.inputs && [send.inputs], first: send.ticket.first }),
      context,
      chainId,
      cutoff: send.ticket.cutoff,
      startedBy: callerWorkOf(send.ticket),
      above: ancestryOf(send.ticket),
      work: sendId,
    }
    // Together, so that they share a commit.
    const [claimed] = await Promise.all([
      this.store.claim(this.#idOf(id), record),
      finished && this.store.raise([endFlag('finished', sendId)], now),
    ])
    const task = this.#ifOwn(id, claimed)
    if (!task || task.work.includes(sendId)) return task
    const joined = await this.#join(task, send)
    if (joined && finished) await this.end(joined, 'finished')
    return joined
  }

  /** The send turns out to be part of a task with another id for its work, and so must end with that. */
  async #join(task: OwnedTask, send: Send): Promise<OwnedTask | undefined> {
    const { expiresAt } = send.ticket
    const work = sendOf(send.ticket)
    // First, because a retry after an outage does not get here once the record names this send.
    await send.onJoin?.(task.work[0])
    await this.store.update(this.#idOf(task.id), (record) => ({
      ...this.#withInputs(record, send.inputs),
      joined: [...(record.joined ?? []).filter(({ until }) => until > Date.now()), { work, until: expiresAt }],
    }))
    // Read after the update: an end that came before it did not know of this send.
    const endings = ['finished', 'canceled'] as const
    const { raised } = await this.store.transact({ flags: endings.map((ending) => endFlag(ending, task.work[0])) })
    const flags = endings.flatMap((ending) => (raised.has(endFlag(ending, task.work[0])) ? endFlag(ending, work) : []))
    await this.store.raise(
      [...flags, joinedFlag(work, task.work[0]), ...continuationFlags(task, callerWorkOf(send.ticket))],
      Date.now(),
    )
    return this.find(task.id)
  }

  async addInputs({ id, record }: OwnedTask, added: Inputs | undefined): Promise<void> {
    if (isDeepStrictEqual(this.#withInputs(record, added), record)) return
    await this.store.update(this.#idOf(id), (now) => this.#withInputs(now, added))
  }

  #withInputs(record: OwnerRecord, added: Inputs | undefined): OwnerRecord {
    const known = openTexts(this.keys, record).inputs ?? []
    const isNew = added && !known.some((inputs) => isDeepStrictEqual(inputs, added))
    // An empty set passes no check, so a task with too many to remember needs its inputs on every follow-up.
    const inputs = isNew ? (known.length < MAX_INPUT_SETS ? [...(record.inputs ?? []), added] : [{}]) : record.inputs
    return { ...record, ...sealTexts(this.keys, { inputs, first: record.first }) }
  }

  /** Ends the tickets that came with the sends to a task. */
  async end(task: OwnedTask, ending: 'finished' | 'canceled'): Promise<void> {
    const raise = (work: readonly string[]) =>
      this.store.raise(
        work.map((id) => endFlag(ending, id)),
        Date.now(),
      )
    const isNews = await raise(task.work)
    // A send may have joined the task since its record was read.
    if (isNews || ending === 'canceled') await raise((await this.find(task.id))?.work.slice(1) ?? [])
  }

  /** Ends the ticket of this send alone. */
  async endSend({ ticket }: Send): Promise<void> {
    await throughOutage(this.store, () =>
      this.store.raise([answeredFlag(sendOf(ticket))], Date.now(), ticket.expiresAt),
    )
  }

  #idOf(id: string): OwnedId {
    return { kind: 'task', agent: this.agent, id }
  }

  #ifOwn(id: string, record: OwnerRecord | undefined): OwnedTask | undefined {
    if (!this.owner.owns(record)) return undefined
    const chainId = record.chainId ?? chainOfOldTask(this.#idOf(id))
    return {
      id,
      record,
      chainId,
      above: record.above,
      cutoff: record.cutoff,
      ...openTexts(this.keys, record),
      work: [record.work ?? chainId, ...(record.joined ?? []).map(({ work }) => work)],
    }
  }
}

/** Keeps a task, and with it its context, from the retention. */
export function noteTaskUse(store: Store, agent: string, { id, record }: OwnedTask): void {
  if (!isUseDue(store, record)) return
  const context = record.context === undefined ? undefined : ({ kind: 'context', agent, id: record.context } as const)
  noteUse(store, { kind: 'task', agent, id }, record, context)
}

/** What to store when `sender` sends to a task, so that it may still read and cancel that task after its own end. */
export const continuationFlags = (task: OwnedTask, sender: readonly string[] = []) =>
  sender.some((id) => task.record.startedBy?.includes(id)) ? [] : sender.map((id) => continuedFlag(id, task))
