import type { Metrics } from '../../audit/metrics.js'
import type { ReloadWatcher } from '../../core/files/reloading.js'
import type { Log } from '../../core/log.js'

/** Tells the log and the metrics how each reload went. */
export class Reloads implements ReloadWatcher {
  /** Why the latest reload of each thing failed; undefined when it did not. */
  readonly errors = new Map<string, string | undefined>([['policy', undefined]])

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
    if (error) this.log('error', 'reload failed', { what, error, inForce: 'the last good version' })
    else this.log('info', 'reloaded', { what })
  }
}
