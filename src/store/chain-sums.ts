// A total per chain must last while one of the chain's tasks can be continued, and no clock can tell how long that is.
// So its sum is stored with an expiry that never comes, and a sweep removes it.
import { setImmediate as breathe } from 'node:timers/promises'
import { entry } from '../core/collections.js'
import { mapInParallel } from '../core/parallel.js'
import type { Store } from './store.js'
import type { StoredSum } from './sums.js'

const DAY_MS = 24 * 3_600_000
/** Taken off a sum's expiry, it gives the time from which only a task can still need the sum. */
const NEVER_MS = 36_500 * DAY_MS
/** How long a sum that a task still needs is left alone, at most. */
const RENEWAL_MS = 30 * DAY_MS
/** A follow-up's ticket may outlast its task's record, and an agent may answer after the ticket has expired. */
const GRACE_MS = DAY_MS
/** Chains, for one walk through the records. */
const MAX_DUE = 200_000
const BATCH = 500

export const chainSum = (chainId: string, key: string, until: number) => ({
  name: `chain ${chainId} ${key}`,
  expiresAt: until + GRACE_MS + NEVER_MS,
})

/** Forgets the sums of chains that have neither a live ticket nor a stored task. */
export async function forgetChainSums(store: Store, now: number, retention = RENEWAL_MS): Promise<void> {
  const due = new Map<string, StoredSum[]>()
  const settle = async () => {
    const needed: StoredSum[] = []
    let seen = 0
    for await (const [, { chainId = '' }] of store.entries('task')) {
      needed.push(...(due.get(chainId) ?? []))
      due.delete(chainId)
      if (++seen % BATCH === 0) await breathe()
    }
    const expiresAt = now + Math.min(retention, RENEWAL_MS) + GRACE_MS + NEVER_MS
    await mapInParallel(needed, BATCH, (sum) => store.sums.merge({ ...sum, expiresAt }))
    await mapInParallel([...due.values()].flat(), BATCH, ({ name }) => store.sums.remove(name))
    due.clear()
  }
  let seen = 0
  for await (const sum of store.sums.entries()) {
    const [per, chainId = ''] = sum.name.split(' ')
    if (per === 'chain' && sum.expiresAt - NEVER_MS < now) entry(due, chainId, () => []).push(sum)
    if (due.size === MAX_DUE) await settle()
    if (++seen % BATCH === 0) await breathe()
  }
  if (due.size > 0) await settle()
}
