import { randomUUID } from 'node:crypto'
import type { AuditRecord } from '../audit/audit-record.js'
import { entry } from '../core/collections.js'
import type { Decisions, Learnt, UpstreamStatus } from './api.js'

const KEPT_DECISIONS = 2000

/** `moment` is on the monotonic clock. */
export type Failure = NonNullable<UpstreamStatus['lastFailure']> & { readonly moment: number }

/** This replica's latest decisions, in a ring. Adding one costs an assignment and a count; viewers do the rest. */
export class RecentDecisions {
  /** A cursor from before a restart must not hide this run's first records. */
  readonly #run = randomUUID()
  readonly #ring: ({ record: AuditRecord; learnt: Learnt | undefined; changedAt: number } | undefined)[] =
    Array(KEPT_DECISIONS)
  readonly #used = new Map<string, Map<string, { calls: number }>>()
  readonly #failures = new Map<string, Failure>()
  #added = 0
  #clock = 0

  /** Returns how to add what is learnt of the call later. */
  add(record: AuditRecord): (more: Learnt) => void {
    const slot = { record, learnt: undefined as Learnt | undefined, changedAt: ++this.#clock }
    this.#ring[this.#added++ % KEPT_DECISIONS] = slot
    // Both maps stay small: only a call that was allowed gets this far, so its names are the policy's.
    const { caller, target, decision, reason, facts } = record
    if (caller !== null && target !== null && decision === 'allow' && facts?.intent === 'work') {
      entry(
        entry(this.#used, caller, () => new Map()),
        target,
        () => ({ calls: 0 }),
      ).calls++
    }
    if (target !== null && reason === 'upstream_failed' && !record.callerLeft)
      this.#failures.set(target, {
        at: Date.parse(record.time),
        detail: record.detail ?? '',
        moment: performance.now(),
      })
    return (more) => {
      slot.learnt = { ...slot.learnt, ...more }
      slot.changedAt = ++this.#clock
    }
  }

  since(cursor: string | undefined): Omit<Decisions, 'policy' | 'revision'> {
    const [run, seen] = cursor?.split(':') ?? []
    const after = run === this.#run ? Number(seen) || 0 : 0
    const oldest = this.#added % KEPT_DECISIONS
    return {
      records: [...this.#ring.slice(oldest), ...this.#ring.slice(0, oldest)].flatMap((slot) =>
        slot && slot.changedAt > after ? { ...slot.record, ...slot.learnt } : [],
      ),
      cursor: `${this.#run}:${this.#clock}`,
      capacity: KEPT_DECISIONS,
      used: [...this.#used].flatMap(([caller, targets]) =>
        [...targets].map(([target, { calls }]) => ({ caller, target, calls })),
      ),
    }
  }

  lastFailure(target: string): Failure | undefined {
    return this.#failures.get(target)
  }
}
