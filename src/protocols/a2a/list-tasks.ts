import { readLate, usesMarks } from '../../chain/marks.js'
import { type JsonObject, LiteralNumber } from '../../core/json.js'
import { malformed, Refusal } from '../../core/refusal.js'
import type { Answer } from './bindings/binding.js'
import { fillPage } from './fill-page.js'
import { countOwn, findTasks, type Place } from './find-tasks.js'
import { type Listing, ListingEnded, MAX_PAGE_SIZE, TaskReader } from './task-reader.js'

const DEFAULT_PAGE_SIZE = 50
const MAX_CURSOR_BYTES = 256
const TOKEN_BLOCK_BYTES = 512

/** What a page token holds. */
interface Progress extends Place {
  /** How many tasks the earlier pages had. */
  readonly given: number
  readonly total?: number
}

/** The agent's token may name someone else's task, so the sealed one does not even show whether it holds one. */
function padded(progress: Progress) {
  const sizeOf = (value: unknown) => Buffer.byteLength(JSON.stringify(value))
  const kept = sizeOf(progress.cursor ?? '') <= MAX_CURSOR_BYTES ? progress : { ...progress, cursor: undefined }
  return { ...kept, padding: ' '.repeat(TOKEN_BLOCK_BYTES - (sizeOf(kept) % TOKEN_BLOCK_BYTES)) }
}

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
  const { scope, ownership } = listing
  const keys = scope.keys.current
  const tokenBinding = `page/2 ${scope.target.name} ${scope.owner.key}`

  const pageSize = numberOf(params.pageSize, DEFAULT_PAGE_SIZE)
  if (!Number.isInteger(pageSize) || pageSize < 1 || pageSize > MAX_PAGE_SIZE) {
    return malformed('params', `pageSize must be from 1 to ${MAX_PAGE_SIZE}.`)
  }
  const historyLength = numberOf(params.historyLength, Number.MAX_SAFE_INTEGER)
  if (!Number.isInteger(historyLength) || historyLength < 0)
    return malformed('params', 'historyLength must be 0 or more.')
  const { pageToken } = params
  const from: Progress | undefined = typeof pageToken === 'string' ? keys.open(tokenBinding, pageToken) : { given: 0 }
  if (!from) return malformed('params', 'pageToken is not one that this list gave out.')

  const reader = new TaskReader(listing, params)
  const { candidates, all } = await findTasks(reader, from, pageSize)
  const { tasks, next } = await fillPage(reader, candidates, pageSize)
  for (const task of tasks) {
    const refusal = await ownership.release({ kind: 'task', object: task })
    if (refusal) return refusal
  }

  if (usesMarks(scope.policy)) {
    const listed = await Promise.all(tasks.map(({ id }) => ownership.task(String(id))))
    await readLate(scope, ownership.conversations(listed)?.reads ?? [])
  }

  const given = from.given + tasks.length
  const estimate = async () => (from.total === undefined ? countOwn(reader) : from.total - reader.gone.size)
  const exact = all?.filter(({ id }) => !reader.gone.has(id)).length
  const total = exact ?? (next ? Math.max(await estimate(), given + 1) : given)
  const nextPageToken = next ? keys.seal(tokenBinding, padded({ ...next, given, total }), Date.now()) : ''
  return { tasks, nextPageToken, pageSize, totalSize: total }
}
