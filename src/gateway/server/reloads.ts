import { setMaxListeners } from 'node:events'
import type { Metrics } from '../../audit/metrics.js'
import type { ReloadWatcher } from '../../core/files/reloading.js'
import type { Log } from '../../core/log.js'

/** A watcher for something that a reload may replace. */
export interface ScopedWatcher extends ReloadWatcher {
  /** Stops its reports at once, and its background work once `unused` has settled. */
  retire(unused?: Promise<unknown>): void
}

/** Tells the log and the metrics how each reload went. */
export class Reloads implements ReloadWatcher {
  /** Why the latest reload of each thing failed; undefined when it did not. */
  readonly errors = new Map<string, string | undefined>([
    ['policy', undefined],
    ['configuration', undefined],
  ])
  /** The keys of gateway.yaml whose edits are not in force. */
  restartNeeded: readonly string[] = []

  constructor(
    readonly signal: AbortSignal,
    private readonly log: Log,
    private readonly metrics: Metrics,
  ) {}

  report(what: string, error?: string): void {
    const repeated = error !== undefined && error === this.errors.get(what)
    this.errors.set(what, error)
    this.metrics.reloads.inc({ what, outcome: error ? 'failure' : 'success' })
    if (repeated) return
    const added = what === 'policy' && { added: 'any new deny rule that could be read' }
    if (error) this.log('error', 'reload failed', { what, error, inForce: 'the last good version', ...added })
    else this.log('info', 'reloaded', { what })
  }

  scope(): ScopedWatcher {
    const lifetime = new AbortController()
    setMaxListeners(0, lifetime.signal)
    const end = () => lifetime.abort()
    this.signal.addEventListener('abort', end, { signal: lifetime.signal })
    const reported = new Set<string>()
    let retired = false
    return {
      signal: lifetime.signal,
      report: (what, error) => {
        if (retired) return
        reported.add(what)
        this.report(what, error)
      },
      retire: (unused) => {
        retired = true
        for (const what of reported) this.errors.delete(what)
        void Promise.resolve(unused).then(end)
      },
    }
  }
}
