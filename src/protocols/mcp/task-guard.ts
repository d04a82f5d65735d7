import { setTimeout as sleep } from 'node:timers/promises'
import { readLate, usesMarks } from '../../chain/marks.js'
import { Sessions } from '../../chain/sessions.js'
import { provenanceOf, ToolTasks } from '../../chain/tool-tasks.js'
import { type JsonObject, objectOr, RawJson } from '../../core/json.js'
import { mapInParallel } from '../../core/parallel.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import { isSliceOver, nextTurn } from '../../core/turns.js'
import { chainBearer } from '../../store/bearer-names.js'
import type { OwnerRecord } from '../../store/store.js'
import { isId } from '../http/shape.js'
import type { Exchange, Scope } from '../protocol.js'
import type { Verdict } from './filter.js'
import { sealCursor } from './sealed.js'
import { createdTask, toldTasks } from './task-ids.js'

/** A task's first news can overtake the reply that stores its owner, which may be passing through another replica. */
const WAITS_FOR_OWNER_MS = [20, 80, 300, 600]
const MAX_OWNERLESS = 1000
const PARALLEL_LOOKUPS = 16

export interface TaskReply {
  readonly scope: Scope
  readonly exchange: Exchange
  readonly session: string | undefined
  /** The record for a task that the call may make. */
  readonly newTask: OwnerRecord | undefined
  /** The client asked for a task, so the server may speak of it before it announces it. */
  readonly expectsTask: boolean
  /** The reply is a session's own stream, or a resumed one. */
  readonly isSessionStream: boolean
  /** The reply follows tasks as they run, which ends when a task's chain is revoked. */
  readonly follows: boolean
}

/** Stores the owner of a new task before the caller sees its id, and keeps other owners' tasks out of one reply. */
export class TaskGuard {
  readonly #tasks: ToolTasks
  readonly #ownerless = new Set<string>()
  /** The chains of the tasks that the message in hand tells of. */
  readonly #told = new Set<string>()

  constructor(private readonly reply: TaskReply) {
    this.#tasks = new ToolTasks(reply.scope.store, reply.scope.target.name)
  }

  /** Like the filter, it goes by the message's own shape. */
  async vet(message: JsonObject): Promise<Verdict | Refusal> {
    const created = createdTask(message)
    const refusal = created === undefined ? undefined : await this.#adopt(created)
    if (refusal) return refusal
    // The server asks after a task that runs at the client, whose id nobody owns here.
    const mayBeClients = String(message.method).startsWith('tasks/')
    for (const id of toldTasks(message)) {
      const record = await (mayBeClients ? this.#recordOf(id) : this.#awaitRecord(id))
      if (record ? !(await this.#mayRead(record)) : !mayBeClients) return 'withheld'
    }
    const verdict = await this.#filterList(objectOr(message.result))
    const told = [...this.#told].map(chainBearer)
    this.#told.clear()
    if (told.length > 0) await readLate(this.reply.scope, told)
    return verdict
  }

  async #adopt(id: unknown): Promise<Refusal | undefined> {
    const { newTask, exchange } = this.reply
    if (!newTask) return undefined
    if (!isId(id)) return upstreamFailed('the reply has no usable task id')
    if (!(await this.#tasks.adopt(id, newTask)))
      return upstreamFailed('the reply names a task of another owner or tool')
    exchange.noteTask(id)
    return undefined
  }

  async #recordOf(id: unknown): Promise<OwnerRecord | undefined> {
    return isId(id) ? this.#tasks.recordOf(id) : undefined
  }

  async #awaitRecord(id: unknown): Promise<OwnerRecord | undefined> {
    const { scope, expectsTask, isSessionStream } = this.reply
    let record = await this.#recordOf(id)
    if (record || !isId(id)) return record
    // In a shared session, a server that mixes its streams up would hand over someone else's new task.
    if (expectsTask && !scope.target.sharedSessions) return (await this.#adopt(id)) ? undefined : this.#recordOf(id)
    if (!isSessionStream || this.#ownerless.has(id) || this.#ownerless.size >= MAX_OWNERLESS) return undefined
    for (const wait of WAITS_FOR_OWNER_MS) {
      await sleep(wait)
      record = await this.#recordOf(id)
      if (record) return record
    }
    this.#ownerless.add(id)
    return undefined
  }

  async #mayRead(record: OwnerRecord): Promise<boolean> {
    const { scope, exchange, session, follows } = this.reply
    const { owner, target, store, ticket } = scope
    if (follows && (await this.#tasks.isRevoked(record))) return false
    const { skill } = record
    if (owner.keys.includes(record.owner)) {
      if (exchange.decide({ intent: 'observe', skill }) instanceof Refusal) return false
      const { chainId } = record
      if (chainId && chainId !== exchange.ticket.chainId && usesMarks(scope.policy)) this.#told.add(chainId)
      return true
    }
    // An agent opens its session's stream before it has a ticket, and that stream serves whoever the session serves.
    if (ticket || !session || target.sharedSessions) return false
    if ((await new Sessions(store, target.name, owner).userKey(session)) !== record.owner) return false
    const provenance = provenanceOf(scope.keys.current, record)
    return provenance !== undefined && !(exchange.decide({ intent: 'observe', skill }, provenance) instanceof Refusal)
  }

  async #filterList(result: JsonObject): Promise<Verdict | Refusal> {
    if (!('tasks' in result)) return 'same'
    if (result.nextCursor instanceof RawJson) return upstreamFailed('the reply has no usable cursor')
    const tasks = Array.isArray(result.tasks) ? result.tasks : []
    let done = 0
    const readable = await mapInParallel(tasks, PARALLEL_LOOKUPS, async (task) => {
      if (isSliceOver(done++)) await nextTurn()
      const record = await this.#recordOf(objectOr(task).taskId)
      return record !== undefined && this.#mayRead(record)
    })
    result.tasks = tasks.filter((_, at) => readable[at])
    if (result.nextCursor) result.nextCursor = sealCursor(this.reply.scope, result.nextCursor)
    return 'edited'
  }
}
