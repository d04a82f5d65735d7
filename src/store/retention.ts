import { setImmediate as breathe } from 'node:timers/promises'
import type { Log } from '../core/log.js'
import { repeat } from '../core/net/refresher.js'
import { errorMessage } from '../core/text.js'
import type { Store } from './store.js'

const LONGEST_PAUSE_MS = 3_600_000
const BATCH = 500

export interface Retention {
  readonly retention: number
  /** The longest that a ticket may be live. */
  longestLifetime(): number
}

/** Forgets owners older than `retention`. Their tasks then look missing to everyone. */
export function sweepOldOwners(store: Store, { retention, longestLifetime }: Retention, signal: AbortSignal, log: Log) {
  let running = false
  const sweep = async () => {
    if (running) return
    running = true
    try {
      const cutoff = Date.now() - retention
      const removed = await removeWhere(store.entries(), signal, ([owned, record]) =>
        record.createdAt < cutoff ? store.remove(owned, record) : undefined,
      )
      if (removed > 0) log('info', 'forgot owners past their retention', { removed })
      // An end must outlast its task, and then the last ticket that a follow-up to it was given.
      const flagCutoff = cutoff - LONGEST_PAUSE_MS - longestLifetime()
      await removeWhere(store.flags(), signal, ([flag, at]) => (at < flagCutoff ? store.removeFlag(flag) : undefined))
    } catch (error) {
      if (!signal.aborted) log('warn', 'cannot apply the retention', { error: errorMessage(error) })
    }
    running = false
  }
  void sweep()
  repeat(Math.min(retention / 2, LONGEST_PAUSE_MS), signal, sweep)
}

/** `remove` gives nothing for an item that stays. Returns how many went. */
async function removeWhere<T>(
  items: AsyncIterable<T>,
  signal: AbortSignal,
  remove: (item: T) => Promise<void> | undefined,
): Promise<number> {
  let removed = 0
  const batch: T[] = []
  const flush = async () => {
    const removals = batch.splice(0).flatMap((item) => remove(item) ?? [])
    await Promise.all([breathe(), ...removals])
    removed += removals.length
  }
  for await (const item of items) {
    if (signal.aborted) return removed
    if (batch.push(item) === BATCH) await flush()
  }
  await flush()
  return removed
}
