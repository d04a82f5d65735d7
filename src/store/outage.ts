import { setTimeout as sleep } from 'node:timers/promises'
import { type Store, StoreError } from './store.js'

/** With their default settings, Sentinel takes about 32 s to replace a primary, and a Cluster about 20. */
const LONGEST_WAIT_MS = 45_000
const RETRY_MS = 200

/** For what must be stored because an agent has already done the work. `step` must be safe to repeat. */
export function throughOutage<T>(store: Store, step: () => Promise<T>): Promise<T> {
  return store.isShared ? retry(step) : step()
}

async function retry<T>(step: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + LONGEST_WAIT_MS
  for (;;) {
    try {
      return await step()
    } catch (error) {
      if (!(error instanceof StoreError) || performance.now() > deadline) throw error
    }
    await sleep(RETRY_MS, undefined, { ref: false })
  }
}
