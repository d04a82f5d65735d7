import { LRUCache } from 'lru-cache'
import type { OwnedTask } from '../../chain/tasks.js'
import { entry } from '../../core/collections.js'
import { arrayOr, isObject, type JsonObject, objectOr, textOr } from '../../core/json.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import type { Channel } from '../http/channel.js'
import { isId } from '../http/shape.js'
import type { Exchange, Scope } from '../protocol.js'
import { askAgent } from './ask-agent.js'
import type { A2aBinding, Answer } from './bindings/binding.js'
import { TASK_NOT_FOUND } from './bindings/errors.js'
import { isTerminal, STATES } from './bindings/states.js'
import type { Ownership } from './ownership.js'
import { type Summary, statusTime, summaryOf } from './task-summary.js'

export const MAX_PAGE_SIZE = 100
export const PARALLEL_CALLS = 8

/** One caller's way to one agent. */
export interface Listing {
  readonly binding: A2aBinding
  readonly channel: Channel
  readonly ownership: Ownership
  readonly exchange: Exchange
  readonly scope: Scope
}

/** Ends a listing from deep inside it, with the gateway's refusal or the agent's own error. */
export class ListingEnded extends Error {
  constructor(readonly outcome: Refusal | Answer) {
    super('the listing ended early')
  }
}

/** One page of the agent's list, which holds everyone's tasks. */
export interface AgentPage {
  /** The token that gave it. */
  readonly token: string | undefined
  readonly next: string | undefined
  readonly own: readonly Summary[]
  /** The status time of each task, whoever's it is. */
  readonly times: readonly number[]
  readonly total: number
}

/** A finished task never changes. The agent may purge it, though, so it is asked again now and then. */
const finished = new LRUCache<string, Summary>({
  maxSize: 16 * 1024 * 1024,
  sizeCalculation: ({ contextId = '' }, key) => 256 + 2 * key.length + contextId.length,
  ttl: 600_000,
})

const keyOf = ({ work, id }: OwnedTask) => `${work[0]} ${id}`

/** Reads from the agent for one ListTasks, and keeps what it learns of the caller's tasks. */
export class TaskReader {
  /** Tasks that the agent turned out not to have. */
  readonly gone = new Set<string>()
  readonly #seen = new Map<string, Summary>()
  readonly #allowed = new Map<string | undefined, boolean>()

  constructor(
    readonly listing: Listing,
    readonly params: JsonObject,
  ) {}

  /** The task, if it is the caller's and its skill is still allowed. */
  async visible(id: string): Promise<OwnedTask | undefined> {
    const task = await this.listing.ownership.task(id)
    return task && this.#mayRead(task) ? task : undefined
  }

  /** What is known without a call to the agent. */
  known(task: OwnedTask): Summary | undefined {
    return this.#seen.get(task.id) ?? finished.get(keyOf(task))
  }

  /** Undefined for a page that is too large, or a token that the agent no longer takes. */
  page(token?: string): Promise<AgentPage | undefined> {
    const { tenant, contextId, status, statusTimestampAfter } = this.params
    const filters = { tenant, contextId, status, statusTimestampAfter }
    const params = { ...filters, historyLength: 0, pageSize: MAX_PAGE_SIZE, pageToken: token }
    return askAgent(this.listing, { operation: 'ListTasks', params }, async (reply) => {
      const answer = unlessTooLarge(reply)
      if (answer?.failed && !token) throw new ListingEnded(answer)
      if (!answer || answer.failed) return undefined
      const { tasks, nextPageToken, totalSize } = objectOr(answer.result)
      const listed = arrayOr(tasks).filter(isObject)
      const next = textOr(nextPageToken)
      // The JS SDK answers so when the task that its token names has since changed.
      if (token && !next && listed.length === 0) return undefined
      const own = await Promise.all(
        listed.map(async (object) => {
          const task = isId(object.id) ? await this.listing.ownership.task(object.id) : undefined
          const summary = task && (await this.#note(task, object))
          return task && summary && this.#mayRead(task) ? [summary] : []
        }),
      )
      return { token, next, own: own.flat(), times: listed.map(statusTime), total: Number(totalSize) || 0 }
    })
  }

  /** Undefined if the agent no longer has the task. One that is too large is cut down to what is known. */
  get<T>(task: OwnedTask, historyLength: unknown, read: (object: JsonObject, summary: Summary) => Promise<T> | T) {
    const { id, record } = task
    const params = { tenant: this.params.tenant, id, historyLength }
    return askAgent(this.listing, { operation: 'GetTask', params }, async (reply): Promise<T | undefined> => {
      const answer = unlessTooLarge(reply)
      if (!answer) {
        const summary = this.known(task) ?? { id, time: 0, contextId: record.context, state: undefined }
        const timestamp = summary.time ? new Date(summary.time).toISOString() : undefined
        const status = { state: summary.state ?? STATES[0], timestamp }
        return read({ id, contextId: record.context, status, metadata: { hopward: { tooLarge: true } } }, summary)
      }
      if (answer.failed && !answer.taskNotFound) throw new ListingEnded(answer)
      if (answer.failed) return void (await this.#forget(task, answer))
      const object = objectOr(answer.result)
      if (object.id !== id) throw new ListingEnded(upstreamFailed('GetTask gave another task'))
      return read(object, await this.#note(task, object))
    })
  }

  #mayRead({ record: { skill } }: OwnedTask): boolean {
    const decide = () => !(this.listing.exchange.decide({ intent: 'observe', skill }) instanceof Refusal)
    return entry(this.#allowed, skill, decide)
  }

  async #note(task: OwnedTask, object: JsonObject): Promise<Summary> {
    const summary = summaryOf(task.id, object)
    this.#seen.set(task.id, summary)
    if (!isTerminal(object)) return summary
    if (!finished.has(keyOf(task))) await this.listing.ownership.tasks.end(task, 'finished')
    finished.set(keyOf(task), summary)
    return summary
  }

  async #forget(task: OwnedTask, answer: Answer): Promise<void> {
    this.gone.add(task.id)
    finished.delete(keyOf(task))
    if (isAgentsWord(answer)) await this.listing.ownership.tasks.unlist(task.id)
  }
}

/** Over REST a router that has lost the agent says 404 too, so the body must give A2A's reason. gRPC has no body. */
function isAgentsWord({ result }: Answer): boolean {
  const { code, error } = objectOr(result)
  const hasReason = arrayOr(objectOr(error).details).some((detail) => objectOr(detail).reason === 'TASK_NOT_FOUND')
  return result === undefined || code === TASK_NOT_FOUND || hasReason
}

/** Undefined for a reply that is too large, since one task must not keep a list from its owner or from anyone else. */
function unlessTooLarge(answer: Answer | Refusal): Answer | undefined {
  if (!(answer instanceof Refusal)) return answer
  if (answer.fields.oversize) return undefined
  throw new ListingEnded(answer)
}
