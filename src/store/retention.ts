import { setImmediate as breathe } from 'node:timers/promises'
import type { Log } from '../core/log.js'
import { repeat } from '../core/net/refresher.js'
import { errorMessage } from '../core/text.js'
import type { Store } from './store.js'

const LONGEST_PAUSE_MS = 3_600_000
const BATCH = 500

/** Forgets owners older than `retention`. Their tasks then look missing to everyone. */
export function sweepOldOwners(store: Store, retention: number, signal: AbortSignal, log: Log): void {
  let running = false
  const sweep = async () => {
    if (running) return
    running = true
    try {
      const removed = await removeBefore(store, Date.now() - retention, signal)
      if (removed > 0) log('info', 'forgot owners past their retention', { removed })
    } catch (error) {
      if (!signal.aborted) log('warn', 'cannot apply the retention', { error: errorMessage(error) })
    }
    running = false
  }
  void sweep()
  repeat(Math.min(retention / 2, LONGEST_PAUSE_MS), signal, sweep)
}

async function removeBefore(store: Store, cutoff: number, signal: AbortSignal): Promise<number> {
  let seen = 0
  let removed = 0
  let batch: Parameters<Store['remove']>[] = []
  const flush = async () => {
    await Promise.all([breathe(), ...batch.map(([handle, holding]) => store.remove(handle, holding))])
    removed += batch.length
    batch = []
  }
  for await (const record of store.entries()) {
    if (signal.aborted) return removed
    if (record[1].createdAt < cutoff) batch.push(record)
    if (++seen % BATCH === 0) await flush()
  }
  await flush()
  return removed
}
