import { setImmediate as breathe } from 'node:timers/promises'
import type { Log } from '../core/log.js'
import { repeat } from '../core/net/refresher.js'
import { errorMessage } from '../core/text.js'
import { isCutoff } from './cutoffs.js'
import { lastUseOf } from './last-use.js'
import {
  chainOfOldTask,
  LONGEST_USE_INTERVAL_MS,
  type OwnedId,
  type OwnerRecord,
  PAUSE_WHEN_FULL_MS,
  type Store,
} from './store.js'

const LONGEST_PAUSE_MS = 3_600_000
const BATCH = 500

export interface Retention {
  readonly retention: number
  /** The longest that a ticket may be live. */
  longestLifetime(): number
}

/** Forgets owners that have not been used for `retention`. Their tasks then look missing to everyone. */
export function sweepOldOwners(store: Store, settings: Retention, signal: AbortSignal, log: Log) {
  store.useInterval = Math.min(settings.retention / 10, LONGEST_USE_INTERVAL_MS)
  const pause = Math.min(settings.retention / 2, LONGEST_PAUSE_MS)
  let running = false
  const run = async () => {
    if (running) return
    running = true
    try {
      const removed = await sweep(store, settings, signal)
      if (removed > 0) log('info', 'forgot owners past their retention', { removed })
    } catch (error) {
      if (!signal.aborted) log('warn', 'cannot apply the retention', { error: errorMessage(error) })
    }
    running = false
  }
  void run()
  repeat(pause, signal, run)
  if (pause > PAUSE_WHEN_FULL_MS) repeat(PAUSE_WHEN_FULL_MS, signal, () => (store.full ? run() : undefined))
}

async function sweep(store: Store, { retention, longestLifetime }: Retention, signal: AbortSignal): Promise<number> {
  const now = Date.now()
  // A record may have been used for one interval after its last stored use.
  const cutoff = now - retention - store.useInterval
  /** The work and chains of tasks that use has kept for longer than their flags would last. */
  const inUse = new Set<string>()
  const keepFlags = (owned: OwnedId, record: OwnerRecord | undefined) => {
    if ((owned.kind === 'task' || record?.task) && record?.usedAt !== undefined && record.createdAt < cutoff)
      for (const id of idsIn(owned, record)) inUse.add(id)
  }
  let kept = 0
  const forget = async (owned: OwnedId, record: OwnerRecord) => {
    if (owned.kind === 'session-use' && !(await forgetSession(store, owned, cutoff))) return
    // A webhook lasts as long as its task.
    const { task } = record
    if (task && (await store.get({ ...owned, kind: 'task', id: task }))) {
      // Its chain's revocation must last as long.
      for (const id of idsIn(owned, record)) inUse.add(id)
      kept++
      return
    }
    // A direct one gets another period, in which it can be deleted at its agent.
    for (const { kind, id } of record.webhooks ?? []) {
      if (kind === 'direct-push') await store.update({ ...owned, kind, id }, (one) => ({ ...one, usedAt: now }))
    }
    await store.remove(owned, record)
    // A use since it was read has kept it.
    if (owned.kind === 'task') keepFlags(owned, await store.get(owned))
  }
  const removed = await changeWhere(store.entries(), signal, ([owned, record]) => {
    keepFlags(owned, record)
    return lastUseOf(record) < cutoff ? forget(owned, record) : undefined
  })
  // An end must outlast its task, and then the last ticket that a follow-up to it was given.
  const flagCutoff = cutoff - LONGEST_PAUSE_MS - longestLifetime()
  await changeWhere(store.flags(), signal, ([flag, at, expiresAt]) => {
    if (at >= cutoff || expiresAt !== undefined || isCutoff(flag)) return undefined
    if (flag.split(' ').some((id) => inUse.has(id))) return store.renewFlag(flag, now)
    return at < flagCutoff ? store.removeFlag(flag) : undefined
  })
  return removed - kept
}

/** Resolves to whether it is gone. A session that outlived the record of its use would be free for another origin. */
async function forgetSession(store: Store, use: OwnedId, cutoff: number): Promise<boolean> {
  const session = { ...use, kind: 'session' } as const
  const record = await store.get(session)
  if (record && lastUseOf(record) < cutoff) await store.remove(session, record)
  return !record || !(await store.get(session))
}

function idsIn(owned: OwnedId, { chainId = chainOfOldTask(owned), work, joined = [], above }: OwnerRecord): string[] {
  return [
    chainId,
    work ?? chainId,
    ...joined.map((send) => send.work),
    ...(above?.work ?? []),
    ...(above?.chains ?? []),
  ]
}

/** `change` gives nothing for an item that stays as it is. Returns how many did not. */
async function changeWhere<T>(
  items: AsyncIterable<T>,
  signal: AbortSignal,
  change: (item: T) => Promise<void> | undefined,
): Promise<number> {
  let changed = 0
  const batch: T[] = []
  const flush = async () => {
    const changes = batch.splice(0).flatMap((item) => change(item) ?? [])
    await Promise.all([breathe(), ...changes])
    changed += changes.length
  }
  for await (const item of items) {
    if (signal.aborted) return changed
    if (batch.push(item) === BATCH) await flush()
  }
  await flush()
  return changed
}
