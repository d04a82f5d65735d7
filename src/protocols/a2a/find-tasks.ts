// Which of the caller's tasks come next in a list. The agent lists everyone's, so there are three ways to tell:
// read all of the agent's list or all of the caller's tasks, if either is short; read the agent's list until the page is
// full; and, for tasks too far down for that, take the caller's own in the order of their creation.
import type { OwnedTask } from '../../chain/tasks.js'
import { mapInParallel } from '../../core/parallel.js'
import type { ListedTask } from '../../store/store.js'
import { type AgentPage, MAX_PAGE_SIZE, PARALLEL_CALLS, type TaskReader } from './task-reader.js'
import { filtersByStatus, follows, latestFirst, type Position, passes, type Summary } from './task-summary.js'

/** The most pages of the agent's list that one walk reads. */
const MAX_AGENT_PAGES = 20
/** How many more tasks than a page holds are worth fetching, for an exact order and count. */
const EXTRA_TASKS = 40
/** The most of the caller's records that one step of a list reads from the store. */
export const MAX_RECORDS = 1000

/** Where a list goes on. */
export interface Place {
  /** Every task up to here has been given. */
  readonly after?: Position | undefined
  /** The agent's token for the page that holds what follows. */
  readonly cursor?: string | undefined
  /** Set once the list goes by creation: the last record that was looked at. */
  readonly record?: ListedTask | undefined
}

export interface Candidate {
  /** Undefined for a record that is passed over. */
  readonly task: OwnedTask | undefined
  /** Says whether a task belongs on the page, where only fetching it can tell. */
  readonly belongs?: (summary: Summary) => boolean
  readonly place: Place
}

export interface Found {
  readonly candidates: AsyncGenerator<Candidate>
  /** Every task of the whole list, if they could all be found. */
  readonly all?: readonly Summary[]
}

export async function findTasks(reader: TaskReader, from: Place, pageSize: number): Promise<Found> {
  const { after, cursor, record } = from
  if (record) return { candidates: byCreation(reader, after, record) }
  const resumed = cursor && after ? await resume(reader, cursor, after) : undefined
  const first = resumed ?? (await reader.page())
  const exactly = (all: Summary[]) => ({ all, candidates: inOrder(reader, all, after, [], true) })
  if (first && !resumed && !first.next) return exactly(ownIn([first]))

  const pageCount = first ? Math.ceil(first.total / Math.max(first.times.length, 1)) : 0
  const isShort = !resumed && pageCount <= MAX_AGENT_PAGES
  const own = resumed ? undefined : await readOwn(reader, isShort && pageCount ? pageCount : pageSize + EXTRA_TASKS)
  // The agent's page may show a task that was taken for purged and has come back.
  if (own) return exactly(distinct([...own, ...(first?.own ?? [])]))

  const pages = first ? [first] : []
  const isFull = () => !isShort && settledIn(pages).filter((one) => follows(one, after)).length > pageSize
  for (let page = first; page?.next && pages.length < MAX_AGENT_PAGES && !isFull(); ) {
    const { total } = page
    page = await reader.page(page.next)
    // A token may be an offset, which a purge has just moved past some tasks.
    if (page && page.total < total) break
    if (page) pages.push(page)
  }
  const ended = pages.length > 0 && !pages.at(-1)?.next
  if (ended && !resumed) return exactly(ownIn(pages))
  return { candidates: inOrder(reader, ended ? ownIn(pages) : settledIn(pages), after, pages, ended) }
}

/** A token may be an offset, which a purge moves past the caller's next tasks. So its page must start before them. */
async function resume(reader: TaskReader, cursor: string, { time }: Position): Promise<AgentPage | undefined> {
  const page = await reader.page(cursor)
  return page && startsBefore(page, time) ? page : undefined
}

const startsBefore = ({ times: [latest = 0] }: AgentPage, time: number) => latest > time

const distinct = (tasks: readonly Summary[]) =>
  [...new Map(tasks.map((task) => [task.id, task])).values()].sort(latestFirst)

const ownIn = (pages: readonly AgentPage[]) => distinct(pages.flatMap(({ own }) => own))

/** The caller's tasks before which no unread page can hold another. None, if the agent does not list latest first. */
function settledIn(pages: readonly AgentPage[]): Summary[] {
  if (pages.some(({ times }) => times.some((time, at) => time > (times[at - 1] ?? time)))) return []
  const reached = Math.min(...pages.map(({ times }) => times.at(-1) ?? Number.POSITIVE_INFINITY))
  return ownIn(pages).filter(({ time }) => time > reached)
}

async function* inOrder(
  reader: TaskReader,
  tasks: readonly Summary[],
  from: Position | undefined,
  pages: readonly AgentPage[],
  isAll: boolean,
): AsyncGenerator<Candidate> {
  let after = from
  for (const { time, id } of tasks.filter((task) => follows(task, from))) {
    after = { time, id }
    const cursor = pages.findLast((page) => startsBefore(page, time))?.token
    yield { task: await reader.visible(id), place: { after, cursor } }
  }
  if (!isAll) yield* byCreation(reader, after)
}

async function* byCreation(reader: TaskReader, after?: Position, from?: ListedTask): AsyncGenerator<Candidate> {
  const belongs = (summary: Summary) => follows(summary, after) && passes(summary, reader.params)
  let record = from
  for (let more = true; more; ) {
    const records = await reader.listing.ownership.tasks.page(MAX_PAGE_SIZE, record)
    const tasks = await Promise.all(records.map(({ id }) => mayPass(reader, id)))
    for (const [at, task] of tasks.entries()) {
      record = records[at]
      const known = task && reader.known(task)
      yield { task: known && !belongs(known) ? undefined : task, belongs, place: { after, record } }
    }
    more = records.length === MAX_PAGE_SIZE
  }
}

/** The task, unless its record alone keeps it off this list. */
async function mayPass(reader: TaskReader, id: string): Promise<OwnedTask | undefined> {
  const task = await reader.visible(id)
  const [wanted, context] = [reader.params.contextId, task?.record.context]
  return wanted && context !== undefined && context !== wanted ? undefined : task
}

/** All the caller's tasks that may pass, if they are few enough to read. */
async function ownTasks(reader: TaskReader): Promise<OwnedTask[] | undefined> {
  const { tasks } = reader.listing.ownership
  if ((await tasks.count()) > MAX_RECORDS) return undefined
  const found = await Promise.all((await tasks.page(MAX_RECORDS)).map(({ id }) => mayPass(reader, id)))
  return found.filter((task) => task !== undefined)
}

/** All the caller's tasks that pass, if at most `maxCalls` of them have to be fetched. */
async function readOwn(reader: TaskReader, maxCalls: number): Promise<Summary[] | undefined> {
  const tasks = await ownTasks(reader)
  if (!tasks || tasks.filter((task) => !reader.known(task)).length > maxCalls) return undefined
  const read = async (task: OwnedTask) => reader.known(task) ?? reader.get(task, 0, (_, summary) => summary)
  const summaries = await mapInParallel(tasks, PARALLEL_CALLS, read)
  return summaries.filter((summary) => summary !== undefined).filter((summary) => passes(summary, reader.params))
}

/** The size of the list by the gateway's own records, or 0 where those cannot tell. */
export async function countOwn(reader: TaskReader): Promise<number> {
  if (filtersByStatus(reader.params)) return 0
  return (await ownTasks(reader))?.length ?? (reader.params.contextId ? 0 : reader.listing.ownership.tasks.count())
}
