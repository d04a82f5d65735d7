// V8 notices a spent buffer only after 32 MB of them, and meanwhile takes them for growth of the heap. A large body would
// set off a full collection, of some 40 ms, for every dozen megabytes. A collection of the young objects takes under one.
import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { MessageChannel } from 'node:worker_threads'
import { ownMemory } from './own-memory.js'

const MIB = 1024 * 1024
const COLLECTED_AT = 4 * MIB
/** From here on, memory matters more than time. */
const TIGHT_FROM = 224 * MIB
/** With less in the heap and the buffers, a full collection would free too little. */
const LEAST_USED = 192 * MIB
/** A larger heap means raised limits, and a full collection would stop the process for too long. */
const LARGEST_HEAP = 320 * MIB
/** How far buffers may grow between full collections when memory is tight. */
const GROWTH = 24 * MIB
/** Node 20 stops the young generation at 32 MiB, and Node 24 at four times that. */
const LARGEST_YOUNG = 30 * MIB
/** Two replies of the default limit. */
const TWO_LARGEST = 128 * MIB

type Collect = (options?: { type: 'minor' }) => void
let collect: Collect | undefined
let spent = 0
let kept = 0
/** Since the last full collection. */
let carried = 0
/** The least that buffers have taken since the last full collection. */
let least = 0

function collector(): Collect {
  setFlagsFromString('--expose-gc')
  return runInNewContext('gc')
}

/** Counts a short-lived buffer that carries part of a large body. */
export function countSpent(bytes: number): void {
  spent += bytes
  if (spent < COLLECTED_AT) return
  carried += spent
  spent = 0
  collect ??= collector()
  collect({ type: 'minor' })
  collectIfTight(0)
}

/** Counts a buffer for a body before it is made. It may grow old, and V8 lets over 100 MB of those lie dead. */
export function countKept(bytes: number): void {
  kept += bytes
  if (kept < COLLECTED_AT) return
  kept = 0
  collectIfTight(bytes)
}

export const isTight = () => ownMemory() > TIGHT_FROM

function collectIfTight(coming: number): void {
  const { total_physical_size: heap, external_memory: buffers } = getHeapStatistics()
  least = Math.min(least, buffers)
  // A body fills pages that were counted when it began, and an earlier one may have died since.
  const hasGrown = buffers + coming - least > GROWTH || (carried > GROWTH && buffers > TWO_LARGEST)
  const isWorthIt = hasGrown && heap + buffers + coming > LEAST_USED && heap < LARGEST_HEAP
  if (!isWorthIt || !isTight()) return
  collect ??= collector()
  collect()
  // Dead buffers are swept in the background, until the next collection insists.
  collect({ type: 'minor' })
  carried = 0
  least = getHeapStatistics().external_memory + coming
}

/** V8 takes a body for growth of the heap. A small heap gets room for the largest request, to spare it a full collection. */
function growthPercent(): number {
  const isSmall = getHeapStatistics().used_heap_size < LEAST_USED / 3
  if (isTight()) return isSmall ? 50 : 10
  return isSmall ? 150 : 50
}

/**
 * V8 would let the heap grow to four times what is in use before it collects. Open calls make a large heap. No timer
 * runs while the program loads, so the young generation keeps its size until that is `over`.
 */
export function limitHeapGrowth(): { over(): void } {
  let flags = ''
  let isLoading = true
  const review = () => {
    const percent = growthPercent()
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space')?.space_size ?? 0
    const factor = isLoading || young >= LARGEST_YOUNG ? 1 : 2
    const wanted = `--heap-growing-percent=${percent} --semi-space-growth-factor=${factor}`
    if (wanted !== flags) setFlagsFromString(wanted)
    flags = wanted
  }
  review()
  setInterval(review, 250).unref()
  return {
    over() {
      isLoading = false
    },
  }
}

const nowhere = new MessageChannel().port1
nowhere.close()

/** Empties buffers and gives their memory back at once, by handing them to a port that is closed. */
export const free = (buffers: ArrayBuffer[]) => nowhere.postMessage(undefined, buffers)
