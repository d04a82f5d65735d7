// Long work is cut into slices, and each turn of the event loop runs one slice, however many jobs there are.
const waiting: (() => void)[] = []

function release(): void {
  waiting.shift()?.()
  if (waiting.length > 0) setImmediate(release)
}

/** Resolves when the next slice may run. A slice should take about a millisecond. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => {
    if (waiting.push(resolve) === 1) setImmediate(release)
  })
}

let batch: Promise<void> | undefined

/**
 * Resolves when all that has arrived in this turn has been taken in. Calls then go through each step together, while the
 * processor's caches hold that step's code.
 */
export function nextBatch(): Promise<void> {
  batch ??= new Promise((resolve) => {
    setImmediate(() => {
      batch = undefined
      resolve()
    })
  })
  return batch
}

/** Work that yields after each slice. */
export type Sliced<T> = Generator<void, T>

/** Gives a promise only if there is more than one slice. */
export function inTurns<T>(work: Sliced<T>): T | Promise<T> {
  const step = work.next()
  return step.done ? step.value : finish(work)
}

async function finish<T>(work: Sliced<T>): Promise<T> {
  for (;;) {
    await nextTurn()
    const step = work.next()
    if (step.done) return step.value
  }
}

/** For work that is known to be short. */
export function atOnce<T>(work: Sliced<T>): T {
  for (;;) {
    const step = work.next()
    if (step.done) return step.value
  }
}

const ITEMS_PER_SLICE = 256

/** For a loop over what an outsider may have made long. */
export const isSliceOver = (done: number) => done > 0 && done % ITEMS_PER_SLICE === 0

/** Like `filter`, for a list that an outsider may have made long. */
export async function filterInTurns<T>(items: readonly T[], keeps: (item: T) => unknown): Promise<T[]> {
  const kept: T[] = []
  for (let at = 0; at < items.length; at += ITEMS_PER_SLICE) {
    if (at > 0) await nextTurn()
    kept.push(...items.slice(at, at + ITEMS_PER_SLICE).filter(keeps))
  }
  return kept
}
