import { type Conversations, joinLate, usesMarks } from '../../chain/marks.js'
import { noteTaskUse, type OwnedTask, type Send, Tasks } from '../../chain/tasks.js'
import { workOf } from '../../chain/ticket.js'
import { arrayOr, isObject, objectOr, textOr } from '../../core/json.js'
import { type Refusal, upstreamFailed } from '../../core/refusal.js'
import { isSliceOver, nextTurn } from '../../core/turns.js'
import { bearersOf, chainBearer } from '../../store/bearer-names.js'
import { isUseDue, noteUse } from '../../store/last-use.js'
import { throughOutage } from '../../store/outage.js'
import type { OwnerRecord } from '../../store/store.js'
import { isId } from '../http/shape.js'
import type { Scope } from '../protocol.js'
import type { Subject } from './bindings/dialect.js'
import { isTerminal } from './bindings/states.js'

/** The task that a reply or an event is about. */
export const taskIdOf = ({ kind, object }: Subject) => (kind === 'task' ? object.id : object.taskId) || undefined

/** One caller's view of one agent's tasks and contexts, for the length of a call. */
export class Ownership {
  /** Whether the last `release` changed its subject. */
  edited = false
  readonly tasks: Tasks
  readonly #known = new Map<string, OwnedTask>()
  /** The caller's name for each context known to be its own. */
  readonly #contexts = new Map<string, string>()
  /** Of the contexts that the call or its reply names, by the agent's name. */
  readonly #contextRecords = new Map<string, OwnerRecord>()
  /** The bearers with which the call's chain already shares its marks. */
  readonly #joined = new Set<string>()
  #substitute: { id: string; alias: string } | undefined
  #answered = false

  constructor(
    private readonly scope: Pick<Scope, 'store' | 'owner' | 'policy' | 'keys'> &
      Partial<Pick<Scope, 'ticket'>> & { readonly target: { readonly name: string } },
  ) {
    this.tasks = new Tasks(scope.store, scope.target.name, scope.owner, scope.keys)
  }

  /** Undefined for a missing task and for someone else's alike. */
  async task(id: string): Promise<OwnedTask | undefined> {
    return this.#known.get(id) ?? this.#remember(await this.tasks.find(id))
  }

  /** The id under which the agent knows the context that the caller named, in a call that may continue `task`. */
  async context(named: string, task?: OwnedTask): Promise<string> {
    const { store, target, owner, policy, ticket } = this.scope
    const owned = { kind: 'context', agent: target.name, id: named } as const
    const record = await store.get(owned)
    if (owner.owns(record)) {
      if (isUseDue(store, record)) noteUse(store, owned, record)
      this.#contexts.set(named, named)
      this.#contextRecords.set(named, record)
      return named
    }
    const id = owner.privateContextId(target.name, named, task?.record.context)
    this.#substitute = { id, alias: named }
    // A chain of another store may not share it, so whose it is must be known before the send.
    const made = ticket && ticket.store !== store.id && usesMarks(policy) && (await store.get({ ...owned, id }))
    if (made) this.#contextRecords.set(id, made)
    return id
  }

  /** For a call that reads some tasks, and may send to a task or context. Undefined if the policy has no marks. */
  conversations(
    read: readonly (OwnedTask | undefined)[],
    task?: OwnedTask,
    context?: string,
  ): Conversations | undefined {
    if (!usesMarks(this.scope.policy)) return undefined
    const joins = this.#bearersOf(task, context)
    for (const bearer of joins) this.#joined.add(bearer)
    return { reads: read.flatMap((one) => this.#bearersOf(one)), joins }
  }

  /**
   * Clears a task, message or update for the caller: stores the owner of new ids and the end of finished work, refuses
   * someone else's ids, and puts the caller's own context names back. Only the reply to a `send` may bring a new task.
   */
  release(subject: Subject, send?: Send): Promise<Refusal | undefined> {
    const { store, target } = this.scope
    this.edited = false
    // A send uses the tasks that it refers to, and a stream its task. A list uses nothing.
    if (send || subject.kind !== 'task') for (const task of this.#known.values()) noteTaskUse(store, target.name, task)
    return send && store.isShared
      ? throughOutage(store, () => this.#release(subject, send))
      : this.#release(subject, send)
  }

  async #release(subject: Subject, send: Send | undefined): Promise<Refusal | undefined> {
    const { kind, object } = subject
    const task = taskIdOf(subject)
    const context = object.contextId || undefined
    if (task === undefined ? kind !== 'message' : !isId(task)) return upstreamFailed('the reply has no usable task id')

    // The task is stored even if the reply is then refused, so that its owner can still cancel it.
    const [ownTask, ownContext] = await Promise.all([
      !isId(task) || this.#holdTask(task, subject, send),
      !isId(context) || this.#contexts.has(context) || this.#holdContext(context, send),
      // A later message is a remark on a task that goes on.
      send && kind === 'message' && !this.#answered && this.tasks.endSend(send),
    ])
    this.#answered = true
    if (!ownTask) return upstreamFailed("the reply names someone else's task")
    if (context !== undefined && !isId(context)) return upstreamFailed('the reply has no usable context id')
    if (!ownContext) return upstreamFailed("the reply names someone else's context")
    if (send && usesMarks(this.scope.policy)) await this.#joinAnswered(send, textOr(task), textOr(context))

    const messages = [object, objectOr(object.status).message].concat(arrayOr(object.history))
    const cleared = new Set<unknown>([undefined, task])
    const lookedUp = new Set<unknown>([undefined, context])
    let steps = 0
    for (const message of messages) {
      if (!isObject(message)) continue
      for (const id of [message.taskId, ...arrayOr(message.referenceTaskIds)]) {
        if (isSliceOver(++steps)) await nextTurn()
        if (cleared.has(id)) continue
        cleared.add(id)
        const isForeign = isId(id) && !this.#known.has(id) && (await this.tasks.isForeign(id))
        if (isForeign) return upstreamFailed("the reply names someone else's task")
      }
      if (!lookedUp.has(message.contextId)) await this.#findAlias(message.contextId)
      lookedUp.add(message.contextId)
      const alias = this.#contexts.get(String(message.contextId))
      if (alias === undefined || alias === message.contextId) continue
      message.contextId = alias
      this.edited = true
    }
    return undefined
  }

  async #holdTask(id: string, { kind, object }: Subject, send: Send | undefined): Promise<boolean> {
    const finished = kind !== 'message' && isTerminal(object)
    const known = this.#known.get(id)
    // A send may have looked the task up only because it refers to it.
    if (send && !known?.work.some((work) => workOf(send.ticket).includes(work))) {
      const context = isId(object.contextId) ? textOr(object.contextId) : undefined
      return this.#remember(await this.tasks.adopt(id, context, send, finished)) !== undefined
    }
    const task = known ?? (await this.task(id))
    if (task && finished) await this.tasks.end(task, 'finished')
    return task !== undefined
  }

  /** The agent may answer a send with a task or context that another chain made, and that the send did not name. */
  async #joinAnswered({ ticket }: Send, taskId: string | undefined, context: string | undefined): Promise<void> {
    const bearers = this.#bearersOf(taskId === undefined ? undefined : this.#known.get(taskId), context)
    const joins = bearers.filter((bearer) => !this.#joined.has(bearer) && bearer !== chainBearer(ticket.chainId))
    // Whoever names what this chain has made finds the chain in its record.
    const isOwn = (record: OwnerRecord | undefined) => !record || record.chainId === ticket.chainId
    if (isOwn(this.#known.get(taskId ?? '')?.record) && isOwn(this.#contextRecords.get(context ?? ''))) return
    await joinLate(this.scope, ticket, { reads: [], joins })
    for (const bearer of joins) this.#joined.add(bearer)
  }

  #bearersOf(task: OwnedTask | undefined, context?: string): string[] {
    const agent = this.scope.target.name
    const ofContext = (id: string) => bearersOf({ kind: 'context', agent, id }, this.#contextRecords.get(id))
    return [
      ...(task ? bearersOf({ kind: 'task', agent, id: task.id }, task.record) : []),
      ...(context === undefined ? [] : ofContext(context)),
    ]
  }

  async #holdContext(id: string, send?: Send): Promise<boolean> {
    const likelyNew = send !== undefined
    const { store, target, owner } = this.scope
    const owned = { kind: 'context', agent: target.name, id } as const
    const alias = id === this.#substitute?.id ? this.#substitute.alias : undefined
    const known = likelyNew ? undefined : await store.get(owned)
    const record =
      known ??
      (await store.claim(owned, { owner: owner.key, createdAt: Date.now(), alias, chainId: send?.ticket.chainId }))
    const isOwn = owner.owns(record)
    if (isOwn && likelyNew && isUseDue(store, record)) noteUse(store, owned, record)
    if (isOwn) this.#contexts.set(id, record.alias ?? id)
    if (isOwn) this.#contextRecords.set(id, record)
    return isOwn
  }

  /** For a context that only a nested message names. That claims none but the one which the call itself named. */
  async #findAlias(id: unknown): Promise<void> {
    if (!isId(id) || this.#contexts.has(id)) return
    if (id === this.#substitute?.id) return void (await this.#holdContext(id))
    const { store, target, owner } = this.scope
    const record = await store.get({ kind: 'context', agent: target.name, id })
    if (owner.owns(record)) this.#contexts.set(id, record.alias ?? id)
  }

  #remember(task: OwnedTask | undefined): OwnedTask | undefined {
    if (task) this.#known.set(task.id, task)
    return task
  }
}
