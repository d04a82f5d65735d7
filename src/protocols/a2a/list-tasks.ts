import { compareText } from '../../core/collections.js'
import { type JsonObject, LiteralNumber } from '../../core/json.js'
import { malformed, Refusal } from '../../core/refusal.js'
import { isId } from '../http/shape.js'
import type { Exchange, Scope } from '../protocol.js'
import type { Answer } from './bindings/binding.js'
import { isTerminal } from './bindings/states.js'
import { type AgentClient, findCandidates, getTasks, ListingEnded, MAX_PAGE_SIZE, statusTime } from './find-tasks.js'

const DEFAULT_PAGE_SIZE = 50

interface Listing extends AgentClient {
  readonly exchange: Exchange
  readonly scope: Scope
}

/** A place in the order of the list: latest status first. */
type Position = readonly [time: number, id: string]

const positionOf = (task: JsonObject): Position => [statusTime(task), String(task.id)]
const compare = (a: Position, b: Position) => b[0] - a[0] || compareText(b[1], a[1])

// ProtoJSON allows a number to be written as text, and a query string has no other way.
const numberOf = (value: unknown, otherwise: number) =>
  value === undefined || value === null ? otherwise : Number(value instanceof LiteralNumber ? value.literal : value)

/** The agent's own counts and page tokens describe everyone's tasks, so the gateway makes its own. */
export function listTasks(listing: Listing, params: JsonObject): Promise<Answer | Refusal> {
  return buildPage(listing, params).then(
    (page) => (page instanceof Refusal ? page : listing.binding.answer(page)),
    (error: unknown) => {
      if (error instanceof ListingEnded) return error.outcome
      throw error
    },
  )
}

async function buildPage(listing: Listing, params: JsonObject): Promise<JsonObject | Refusal> {
  const { exchange, scope, ownership } = listing
  const keys = scope.keys.current
  const tokenBinding = `page/1 ${scope.target.name} ${scope.owner.key}`

  const pageSize = numberOf(params.pageSize, DEFAULT_PAGE_SIZE)
  if (!Number.isInteger(pageSize) || pageSize < 1 || pageSize > MAX_PAGE_SIZE) {
    return malformed('params', `pageSize must be from 1 to ${MAX_PAGE_SIZE}.`)
  }
  const historyLength = numberOf(params.historyLength, Number.MAX_SAFE_INTEGER)
  if (!Number.isInteger(historyLength) || historyLength < 0)
    return malformed('params', 'historyLength must be 0 or more.')
  const after = typeof params.pageToken === 'string' ? keys.open<Position>(tokenBinding, params.pageToken) : null
  if (after === undefined) return malformed('params', 'pageToken is not one that this list gave out.')

  const candidates = await findCandidates(listing, params)
  const positions = candidates.map(async (candidate) => {
    const task = isId(candidate.id) ? await ownership.task(candidate.id) : undefined
    if (task && isTerminal(candidate)) await ownership.tasks.end(task, 'finished')
    const mayRead = task && !(exchange.decide({ intent: 'observe', skill: task.record.skill }) instanceof Refusal)
    return mayRead ? [positionOf(candidate)] : []
  })
  const visible = (await Promise.all(positions)).flat().sort(compare)

  const remaining = after ? visible.filter((position) => compare(position, after) > 0) : visible
  const page = remaining.slice(0, pageSize)
  const ids = page.map(([, id]) => id)
  const tasks = await getTasks(listing, ids, params, candidates)
  for (const task of tasks) {
    if (String(params.includeArtifacts) !== 'true') delete task.artifacts
    const refusal = await ownership.release({ kind: 'task', object: task })
    if (refusal) return refusal
  }
  const nextPageToken = remaining.length > pageSize ? keys.seal(tokenBinding, page.at(-1), Date.now()) : ''
  return { tasks, nextPageToken, pageSize, totalSize: visible.length }
}
