import { compareText } from '../../core/collections.js'
import { type JsonObject, LiteralNumber } from '../../core/json.js'
import { malformed, Refusal } from '../../core/refusal.js'
import { decide } from '../../policy/decide.js'
import type { A2aCall } from '../../protocols/a2a/call.js'
import { isId } from '../../protocols/http/shape.js'
import { factsFor } from '../admit/admit.js'
import type { Exchange } from '../exchange.js'
import type { Asker } from '../receive/asker.js'
import { findCandidates, getTasks, type Line, ListingEnded, MAX_PAGE_SIZE, statusTime } from './find-tasks.js'

const DEFAULT_PAGE_SIZE = 50

interface Listing extends Line {
  readonly exchange: Exchange
  readonly asker: Asker
}

/** A place in the order of the list: latest status first. */
type Position = readonly [time: number, id: string]

const positionOf = (task: JsonObject): Position => [statusTime(task), String(task.id)]
const compare = (a: Position, b: Position) => b[0] - a[0] || compareText(b[1], a[1])

// ProtoJSON allows a number to be written as text, and a query string has no other way.
const numberOf = (value: unknown, otherwise: number) =>
  value === undefined || value === null ? otherwise : Number(value instanceof LiteralNumber ? value.literal : value)

/** The agent's own counts and page tokens describe everyone's tasks, so the gateway makes its own. */
export async function listTasks(listing: Listing, call: A2aCall): Promise<Refusal | undefined> {
  const { exchange, binding } = listing
  const outcome = await buildPage(listing, call.params).then(
    (page) => (page instanceof Refusal ? page : binding.answer(page)),
    (error: unknown) => {
      if (error instanceof ListingEnded) return error.outcome
      throw error
    },
  )
  return outcome instanceof Refusal ? outcome : void binding.reply(outcome, exchange.headers())
}

async function buildPage(listing: Listing, params: JsonObject): Promise<JsonObject | Refusal> {
  const { exchange, asker, upstream, ownership } = listing
  const keys = exchange.parts.keys.current
  const tokenBinding = `page/1 ${upstream.name} ${asker.owner}`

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
  const holdings = await Promise.all(candidates.map(({ id }) => (isId(id) ? ownership.task(id) : undefined)))
  const mayRead = (skill: string | undefined) =>
    !(decide(exchange.policy, factsFor(asker, { intent: 'observe', target: upstream.name, skill })) instanceof Refusal)
  const visible = candidates
    .filter((_, at) => holdings[at] && mayRead(holdings[at].skill))
    .map(positionOf)
    .sort(compare)

  const remaining = after ? visible.filter((position) => compare(position, after) > 0) : visible
  const page = remaining.slice(0, pageSize)
  const ids = page.map(([, id]) => id)
  const tasks = await getTasks(listing, ids, params)
  for (const task of tasks) {
    if (String(params.includeArtifacts) !== 'true') delete task.artifacts
    const refusal = await ownership.release({ kind: 'task', object: task })
    if (refusal) return refusal
  }
  const nextPageToken = remaining.length > pageSize ? keys.seal(tokenBinding, page.at(-1), asker.now) : ''
  return { tasks, nextPageToken, pageSize, totalSize: visible.length }
}
