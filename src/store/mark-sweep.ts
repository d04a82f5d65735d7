import { setImmediate as breathe } from 'node:timers/promises'
import type { Log } from '../core/log.js'
import { repeat } from '../core/net/refresher.js'
import { mapInParallel } from '../core/parallel.js'
import { errorMessage } from '../core/text.js'
import { bearersOf, isContextBearer } from './bearer-names.js'
import { forgetChainSums } from './chain-sums.js'
import type { Bearer } from './marks.js'
import type { Store } from './store.js'

const PAUSE_MS = 3_600_000
/** How long a bearer that is still in use is left alone, at most. */
const RENEWAL_MS = 30 * 24 * 3_600_000
/** For one walk through the records. */
const MAX_DUE = 200_000
const BATCH = 500

/** Forgets, every hour, the marks and totals that nothing can use any more. */
export function sweepOldMarks(store: Store, retention: number | undefined, signal: AbortSignal, log: Log): void {
  let running = false
  repeat(PAUSE_MS, signal, async () => {
    if (running) return
    running = true
    await forgetMarks(store, Date.now(), retention).catch((error: unknown) => {
      if (!signal.aborted) log('warn', 'cannot forget old marks', { error: errorMessage(error) })
    })
    await forgetChainSums(store, Date.now(), retention).catch((error: unknown) => {
      if (!signal.aborted) log('warn', 'cannot forget old totals', { error: errorMessage(error) })
    })
    running = false
  })
}

/** A bearer whose time is up stays if a record names it, since that task or context can still be read. */
export async function forgetMarks(store: Store, now: number, retention: number | undefined): Promise<void> {
  const due = new Map<string, Bearer>()
  const settle = async () => {
    const named = await namedByRecords(store, due)
    await mapInParallel([...due.values()], BATCH, async (bearer) => {
      if (named.has(bearer.name))
        await store.bearers.renew({ ...bearer, until: now + Math.min(retention ?? RENEWAL_MS, RENEWAL_MS) })
      else await store.bearers.remove(bearer)
    })
    if (named.size < due.size) await dropFollowers(store, (name) => due.has(name) && !named.has(name))
    due.clear()
  }
  for await (const bearer of store.bearers.due(now)) {
    // The agent may remember a context for which it never gave an answer, and which so has no record.
    if (!isContextBearer(bearer.name) || (retention && bearer.until + retention < now)) due.set(bearer.name, bearer)
    else if (!retention) await store.bearers.renew({ ...bearer, until: now + RENEWAL_MS })
    if (due.size === MAX_DUE) await settle()
  }
  if (due.size > 0) await settle()
}

/** A conversation that is always in use never falls due, and would keep the name of every chain that has read it. */
async function dropFollowers(store: Store, isGone: (name: string) => boolean): Promise<void> {
  let seen = 0
  for await (const { name, until, followers } of store.bearers.entries()) {
    if (followers.some(isGone)) await store.bearers.renew({ name, until })
    if (++seen % BATCH === 0) await breathe()
  }
}

async function namedByRecords(store: Store, due: ReadonlyMap<string, Bearer>): Promise<Set<string>> {
  const named = new Set<string>()
  let seen = 0
  for await (const [owned, record] of store.entries()) {
    for (const name of bearersOf(owned, record)) if (due.has(name)) named.add(name)
    if (++seen % BATCH === 0) await breathe()
  }
  return named
}
