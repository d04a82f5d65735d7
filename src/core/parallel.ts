/** Maps with at most `width` calls under way, and starts no more once one has thrown. */
export async function mapInParallel<T, R>(items: readonly T[], width: number, task: (item: T) => Promise<R>) {
  const results: R[] = []
  const queue = items.entries()
  let failed = false
  const worker = async () => {
    for (const [at, item] of queue) {
      if (failed) return
      results[at] = await task(item).catch((error: unknown) => {
        failed = true
        throw error
      })
    }
  }
  await Promise.all(Array.from({ length: Math.min(width, items.length) }, worker))
  return results
}
