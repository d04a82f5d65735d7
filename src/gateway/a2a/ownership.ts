import { hash } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import { arrayOr, isObject, type JsonObject, objectOr, textOr } from '../../core/json.js'
import { type Refusal, upstreamFailed } from '../../core/refusal.js'
import type { Inputs } from '../../policy/inputs.js'
import type { Subject } from '../../protocols/a2a/dialect.js'
import { isId } from '../../protocols/http/shape.js'
import type { Holding, Store } from '../../store/store.js'

const MAX_INPUT_SETS = 64

/** What a new task is pinned to. */
export type Pin = Pick<Holding, 'skill' | 'inputs'>

/** One caller's view of one agent's tasks and contexts, for the length of a call. */
export class Ownership {
  /** Whether the last `release` changed its subject. */
  edited = false
  readonly #tasks = new Set<string>()
  /** The caller's name for each context known to be its own. */
  readonly #contexts = new Map<string, string>()
  #substitute: { id: string; alias: string } | undefined

  constructor(
    private readonly store: Store,
    private readonly agent: string,
    private readonly owner: string,
  ) {}

  /** Undefined for a missing task and for someone else's alike. */
  async task(id: string): Promise<Holding | undefined> {
    const holding = await this.store.get({ kind: 'task', agent: this.agent, id })
    if (holding?.owner !== this.owner) return undefined
    this.#tasks.add(id)
    return holding
  }

  tasks(limit: number): Promise<string[]> {
    return this.store.tasksOf(this.agent, this.owner, limit)
  }

  async addInputs(id: string, holding: Holding, added: Inputs): Promise<void> {
    const known = holding.inputs ?? []
    if (known.some((inputs) => isDeepStrictEqual(inputs, added))) return
    // An empty set passes no check, so a task with too many to remember needs its inputs on every follow-up.
    const inputs = known.length < MAX_INPUT_SETS ? [...known, added] : [{}]
    await this.store.amend({ kind: 'task', agent: this.agent, id }, { ...holding, inputs })
  }

  /** The id under which the agent knows the context that the caller named. */
  async context(named: string): Promise<string> {
    if ((await this.store.get({ kind: 'context', agent: this.agent, id: named }))?.owner === this.owner) {
      this.#contexts.set(named, named)
      return named
    }
    this.#substitute = { id: privateContextId(this.agent, this.owner, named), alias: named }
    return this.#substitute.id
  }

  /**
   * Clears a task, message or update for the caller: stores the owner of new ids, refuses someone else's,
   * and puts the caller's own context names back. Only the reply to a send, which has a `pin`, may bring
   * a new task.
   */
  async release({ kind, object }: Subject, pin?: Pin): Promise<Refusal | undefined> {
    const task = (kind === 'task' ? object.id : object.taskId) || undefined
    const context = object.contextId || undefined
    if (task === undefined ? kind !== 'message' : !isId(task)) return upstreamFailed('the reply has no usable task id')
    if (context !== undefined && !isId(context)) return upstreamFailed('the reply has no usable context id')

    const messages = [object, objectOr(object.status).message, ...arrayOr(object.history)].filter(isObject)
    for (const id of mentionedTasks(messages)) {
      if (id === task || this.#tasks.has(id)) continue
      const holding = await this.store.get({ kind: 'task', agent: this.agent, id })
      if (holding && holding.owner !== this.owner) return upstreamFailed("the reply names someone else's task")
    }
    const [ownTask, ownContext] = await Promise.all([
      !isId(task) || this.#tasks.has(task) || this.#holdTask(task, textOr(context), pin),
      !isId(context) || this.#contexts.has(context) || this.#holdContext(context, pin !== undefined),
    ])
    if (!ownTask) return upstreamFailed("the reply names someone else's task")
    if (!ownContext) return upstreamFailed("the reply names someone else's context")

    this.edited = false
    for (const message of messages) {
      const alias = this.#contexts.get(String(message.contextId))
      if (alias === undefined || alias === message.contextId) continue
      message.contextId = alias
      this.edited = true
    }
    return undefined
  }

  async #holdTask(id: string, context: string | undefined, pin: Pin | undefined): Promise<boolean> {
    if (!pin) return (await this.task(id)) !== undefined
    const holding = { owner: this.owner, createdAt: Date.now(), skill: pin.skill, inputs: pin.inputs, context }
    const { owner } = await this.store.claim({ kind: 'task', agent: this.agent, id }, holding)
    if (owner === this.owner) this.#tasks.add(id)
    return owner === this.owner
  }

  async #holdContext(id: string, likelyNew: boolean): Promise<boolean> {
    const handle = { kind: 'context', agent: this.agent, id } as const
    const alias = id === this.#substitute?.id ? this.#substitute.alias : undefined
    const known = likelyNew ? undefined : await this.store.get(handle)
    const holding = known ?? (await this.store.claim(handle, { owner: this.owner, createdAt: Date.now(), alias }))
    if (holding.owner === this.owner) this.#contexts.set(id, holding.alias ?? id)
    return holding.owner === this.owner
  }
}

function mentionedTasks(messages: readonly JsonObject[]): Set<string> {
  const ids = new Set<string>()
  for (const { taskId, task_id, referenceTaskIds } of messages) {
    for (const id of [taskId, task_id, ...arrayOr(referenceTaskIds)]) if (isId(id)) ids.add(id)
  }
  return ids
}

/**
 * The same on every replica and after every key rotation. It needs no secret: anyone else who sends it gets
 * a substitute of their own. Shaped as a version 8 UUID, for agents that insist on one.
 */
function privateContextId(agent: string, owner: string, named: string): string {
  const digest = hash('sha256', `${agent} ${owner} ${named}`)
  return digest.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-a$4-$5')
}
