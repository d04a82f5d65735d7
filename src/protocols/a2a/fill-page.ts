import { weigh } from '../../core/detach.js'
import type { JsonObject } from '../../core/json.js'
import { mapInParallel } from '../../core/parallel.js'
import { type Candidate, MAX_RECORDS, type Place } from './find-tasks.js'
import { PARALLEL_CALLS, type TaskReader } from './task-reader.js'
import { latestFirst, type Summary } from './task-summary.js'

/** A page ends before it passes this, which is also the most that gRPC clients take by default. Its first task may be larger. */
const MAX_PAGE_BYTES = 4 * 1024 * 1024
/** How many fetches may find a task purged or filtered out, before the page ends short. */
const MAX_MISSES = 100

interface Fetched {
  readonly object: JsonObject
  readonly summary: Summary
}

/** Fetches candidates until the page is full, large, or has cost enough. `next` is absent at the end of the list. */
export async function fillPage(
  reader: TaskReader,
  candidates: AsyncGenerator<Candidate>,
  pageSize: number,
): Promise<{ tasks: JsonObject[]; next: Place | undefined }> {
  const { historyLength, includeArtifacts } = reader.params
  const room = reader.listing.channel.room()
  const page: Fetched[] = []
  let bytes = 0
  let largest = 0
  let misses = 0
  let passedOver = 0
  let place: Place | undefined

  const fetch = async ({ task, belongs }: Candidate, isFirst: boolean) =>
    task &&
    reader.get(task, historyLength, async (object, summary) => {
      if (belongs && !belongs(summary)) return undefined
      if (String(includeArtifacts) !== 'true') delete object.artifacts
      const weight = await weigh(object)
      if (!isFirst && bytes + weight.bytes > MAX_PAGE_BYTES) return 'no room'
      bytes += weight.bytes
      largest = Math.max(largest, weight.bytes)
      await room.hold(bytes)
      weight.detach()
      return { object, summary }
    })
  const finish = (next?: Place) => ({
    tasks: page.sort((a, b) => latestFirst(a.summary, b.summary)).map(({ object }) => object),
    next,
  })

  /** The next candidate that has to be fetched, or the one at which enough have been passed over. */
  const pull = async () => {
    for (;;) {
      const { done, value } = await candidates.next()
      if (done) return undefined
      if (value.task || ++passedOver >= MAX_RECORDS) return value
    }
  }

  let coming = await pull()
  while (coming) {
    // The sizes so far say how many more are likely to fit, so that few are fetched in vain.
    const fitting = largest === 0 ? Math.max(misses, 1) : Math.floor((MAX_PAGE_BYTES - bytes) / largest)
    const width = Math.min(Math.max(fitting, 1), PARALLEL_CALLS, pageSize - page.length)
    const isSpent = misses >= MAX_MISSES || passedOver >= MAX_RECORDS || bytes >= MAX_PAGE_BYTES
    if (place && (width === 0 || isSpent)) return finish(place)

    const batch: Candidate[] = []
    for (; coming && batch.length < width; coming = await pull()) batch.push(coming)
    const isFirst = (candidate: Candidate) => page.length === 0 && candidate === batch[0]
    const results = await mapInParallel(batch, width, (candidate) => fetch(candidate, isFirst(candidate)))
    for (const [at, result] of results.entries()) {
      if (result === 'no room') return finish(place)
      if (result) page.push(result)
      else misses++
      place = batch[at]?.place
    }
  }
  return finish()
}
