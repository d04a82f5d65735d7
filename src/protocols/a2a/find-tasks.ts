import { arrayOr, isObject, type JsonObject, objectOr, textOr } from '../../core/json.js'
import { mapInParallel } from '../../core/parallel.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import type { Channel } from '../http/channel.js'
import type { A2aBinding, Answer } from './bindings/binding.js'
import type { A2aRequest } from './bindings/call.js'
import { STATES, stateName } from './bindings/states.js'
import type { Ownership } from './ownership.js'

/** The most calls that one ListTasks may cost the agent, besides those for the page itself. */
const MAX_LIST_CALLS = 1000
export const MAX_PAGE_SIZE = 100
const PARALLEL_CALLS = 8

/** One caller's way to one agent. */
export interface AgentClient {
  readonly binding: A2aBinding
  readonly channel: Channel
  readonly ownership: Ownership
}

/** Ends a listing from deep inside it, with the gateway's refusal or the agent's own error. */
export class ListingEnded extends Error {
  constructor(readonly outcome: Refusal | Answer) {
    super('the listing ended early')
  }
}

/** One plain call that the gateway makes on a caller's behalf. */
export async function askAgent({ binding, channel }: Omit<AgentClient, 'ownership'>, request: A2aRequest) {
  const reply = await binding.forward(channel, request)
  if (reply instanceof Refusal) return reply
  if (!('events' in reply.content)) return reply.content
  reply.content.close()
  return upstreamFailed('the agent answered a plain call with a stream')
}

/** Undefined for a reply that is too large, since one task must not keep a list from its owner or from anyone else. */
async function ask(client: AgentClient, request: A2aRequest): Promise<Answer | undefined> {
  const answer = await askAgent(client, request)
  if (!(answer instanceof Refusal)) return answer
  if (answer.fields.oversize) return undefined
  throw new ListingEnded(answer)
}

/** The tasks that the agent still has, in the order of `ids`. One that is too large is cut down to what is `known`. */
export async function getTasks(
  client: AgentClient,
  ids: readonly string[],
  params: JsonObject,
  known: readonly JsonObject[] = [],
): Promise<JsonObject[]> {
  const { tenant, historyLength } = params
  const tasks = await mapInParallel(ids, PARALLEL_CALLS, async (id) => {
    const answer = await ask(client, { operation: 'GetTask', params: { tenant, id, historyLength } })
    if (!answer) {
      const status = known.find((task) => task.id === id)?.status ?? { state: STATES[0] }
      const contextId = (await client.ownership.task(id))?.record.context
      return { id, contextId, status, metadata: { hopward: { tooLarge: true } } }
    }
    if (answer.failed && !answer.taskNotFound) throw new ListingEnded(answer)
    if (answer.failed) return undefined
    if (objectOr(answer.result).id !== id) throw new ListingEnded(upstreamFailed('GetTask gave another task'))
    return answer.result
  })
  return tasks.filter(isObject)
}

export const statusTime = (task: JsonObject) => Date.parse(String(objectOr(task.status).timestamp)) || 0

/**
 * Every task that passes the filters and may be the caller's, without history or artifacts. The agent lists
 * everyone's, so the gateway either pages through those or fetches the caller's own, whichever takes fewer calls.
 */
export async function findCandidates(client: AgentClient, params: JsonObject): Promise<JsonObject[]> {
  const { tenant, contextId, status, statusTimestampAfter } = params
  const filters = { tenant, contextId, status, statusTimestampAfter, historyLength: 0, pageSize: MAX_PAGE_SIZE }
  const readPage = async (pageToken?: string) => {
    const answer = await ask(client, { operation: 'ListTasks', params: { ...filters, pageToken } })
    if (!answer) return undefined
    if (answer.failed) throw new ListingEnded(answer)
    const { tasks, nextPageToken, totalSize } = objectOr(answer.result)
    return { tasks: arrayOr(tasks).filter(isObject), next: textOr(nextPageToken), total: Number(totalSize) || 0 }
  }
  const readOwn = async (limit: number) => {
    const own = await client.ownership.tasks.list(limit + 1)
    if (own.length > limit) return undefined
    return (await getTasks(client, own, { tenant, historyLength: 0 })).filter((task) => passes(task, params))
  }

  let page = await readPage()
  if (page && !page.next) return page.tasks
  const pages = page ? Math.ceil(page.total / Math.max(page.tasks.length, 1)) : 0
  const few = await readOwn(Math.min(pages || MAX_LIST_CALLS, MAX_LIST_CALLS))
  if (few) return few

  const found = new Map<unknown, JsonObject>()
  for (let calls = 1; page && pages <= MAX_LIST_CALLS && calls <= MAX_LIST_CALLS; calls++) {
    const owned = await Promise.all(page.tasks.map(({ id }) => client.ownership.task(String(id))))
    for (const [at, task] of page.tasks.entries()) if (owned[at]) found.set(task.id, task)
    if (!page.next) return [...found.values()]
    page = await readPage(page.next)
  }
  const own = page ? undefined : await readOwn(MAX_LIST_CALLS)
  if (own) return own
  const message = 'There are too many tasks to list. Narrow the list by contextId, status or statusTimestampAfter.'
  throw new ListingEnded(new Refusal('too_large', { message }))
}

function passes(task: JsonObject, { contextId, status, statusTimestampAfter }: JsonObject): boolean {
  const wanted = stateName(status)
  if (wanted && wanted !== STATES[0] && stateName(objectOr(task.status).state) !== wanted) return false
  if (contextId && task.contextId !== contextId) return false
  return !statusTimestampAfter || statusTime(task) >= Date.parse(String(statusTimestampAfter))
}
