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
