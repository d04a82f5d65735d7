import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client'
import { LOAD_LIMITS } from '../core/refusal.js'

type Sample = readonly [labels: Record<string, string>, value: number]

/** Every label value comes from the configuration or a fixed list, never from a caller. */
export class Metrics {
  readonly registry = new Registry()

  readonly decisions = new Counter({
    name: 'hopward_decisions_total',
    help: 'Calls allowed and refused.',
    labelNames: ['target', 'operation', 'decision', 'reason'],
    registers: [this.registry],
  })

  readonly busyRefusals = new Counter({
    name: 'hopward_busy_refusals_total',
    help: "Calls refused at one of the gateway's own limits.",
    labelNames: ['limit'],
    registers: [this.registry],
  })

  readonly duration = new Histogram({
    name: 'hopward_request_duration_seconds',
    help: "Time until the reply or the start of its stream, the agent's time included.",
    labelNames: ['operation'],
    buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60],
    registers: [this.registry],
  })

  readonly shadowDisagreements = new Counter({
    name: 'hopward_shadow_disagreements_total',
    help: 'Calls that the shadow policy would have decided otherwise.',
    labelNames: ['target', 'live', 'shadow'],
    registers: [this.registry],
  })

  readonly observed = new Counter({
    name: 'hopward_observed_total',
    help: 'Calls that passed only because of unsafeObserve.',
    labelNames: ['target', 'reason'],
    registers: [this.registry],
  })

  readonly engineAnswers = new Counter({
    name: 'hopward_engine_answers_total',
    help: 'Questions to outside engines, by what came of them.',
    labelNames: ['engine', 'answer'],
    registers: [this.registry],
  })

  readonly engineDuration = new Histogram({
    name: 'hopward_engine_duration_seconds',
    help: 'Time that calls waited for an outside engine.',
    labelNames: ['engine'],
    buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10],
    registers: [this.registry],
  })

  readonly approvals = new Counter({
    name: 'hopward_approvals_total',
    help: 'Approval requests that were opened, approved, rejected and used.',
    labelNames: ['target', 'event'],
    registers: [this.registry],
  })

  readonly approvalNotifications = new Counter({
    name: 'hopward_approval_notifications_total',
    help: 'Posts to approvals.notify.',
    labelNames: ['outcome'],
    registers: [this.registry],
  })

  readonly reloads = new Counter({
    name: 'hopward_reloads_total',
    help: 'Attempts to load changed files.',
    labelNames: ['what', 'outcome'],
    registers: [this.registry],
  })

  constructor() {
    for (const limit of LOAD_LIMITS) this.busyRefusals.inc({ limit }, 0)
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 50 })
    // These are gauges with a counter's name, which Prometheus's linter refuses. Others hold the same numbers.
    for (const kind of ['handles', 'requests', 'resources'])
      this.registry.removeSingleMetric(`nodejs_active_${kind}_total`)
  }

  /** A count that is kept elsewhere, and read when it is scraped. */
  counter(name: string, help: string, read: () => number): void {
    new Counter({
      name,
      help,
      registers: [this.registry],
      collect() {
        this.reset()
        this.inc(read())
      },
    })
  }

  /** A gauge that is read when it is scraped. */
  gauge(name: string, help: string, labelNames: string[], read: () => Iterable<Sample>): void {
    new Gauge({
      name,
      help,
      labelNames,
      registers: [this.registry],
      collect() {
        this.reset()
        for (const [labels, value] of read()) this.set(labels, value)
      },
    })
  }
}
