import { join } from 'node:path'
import { AuditLog } from '../../audit/audit-log.js'
import { Metrics } from '../../audit/metrics.js'
import { openTracing } from '../../audit/tracing.js'
import { IdentityTokens } from '../../chain/identity-token.js'
import { RecentDecisions } from '../../console/recent-decisions.js'
import { Trust } from '../../identity/spiffe/trust.js'
import type { Policy } from '../../policy/model.js'
import { BufferBudget } from '../../protocols/http/buffer-budget.js'
import { sweepOldMarks } from '../../store/mark-sweep.js'
import { sweepOldOwners } from '../../store/retention.js'
import { Approvals } from '../approval-queue/approvals.js'
import { LateReplies } from '../late-replies.js'
import { OpenStreams } from '../open-streams.js'
import { WebhookWatch } from '../push/watch.js'
import type { Services } from '../services.js'
import type { Snapshot } from '../snapshot.js'
import { Throttle } from '../throttle.js'
import { Push } from '../webhooks/push.js'
import { followCards } from './card-drift.js'
import { Certificates } from './certificates.js'
import { liveKeys } from './live-files.js'
import { reportMismatches } from './mismatches.js'
import { Reloads } from './reloads.js'
import { followSnapshots, type Snapshots, type Sources } from './snapshots.js'
import { registerStateMetrics } from './state-metrics.js'

export interface Assembly {
  readonly services: Services
  readonly snapshots: Snapshots
  readonly trust: Trust
  readonly certificates: Certificates
  readonly reloads: Reloads
}

/** Builds the services and joins them. Their background work ends when `signal` aborts. */
export async function assemble(given: Omit<Sources, 'trust' | 'reloads'>, signal: AbortSignal): Promise<Assembly> {
  const { config, store, log } = given
  const metrics = new Metrics()
  const reloads = new Reloads(signal, log, metrics)
  const trust = await Trust.open(config, reloads)
  const snapshots = await followSnapshots({ ...given, trust, reloads })

  const keys = await liveKeys(config, reloads)
  let sawForeignStore = false
  const headFile = join(config.dataDir, 'audit-head.json')
  const audit = new AuditLog({ file: config.audit.file, headFile, key: () => keys.current.active(Date.now()) }, log)
  const services: Services = {
    snapshot: snapshots,
    store,
    metrics,
    log,
    keys,
    push: new Push(snapshots, store, keys, signal),
    tracing: await openTracing(log),
    recent: config.console && new RecentDecisions(),
    buffers: new BufferBudget(),
    throttle: new Throttle(store),
    identityTokens: new IdentityTokens(config.publicUrl),
    streams: new OpenStreams(store, config.limits.keepAliveInterval, signal),
    lateReplies: new LateReplies(log, signal),
    audit,
    approvals: new Approvals({ snapshot: snapshots, store, keys, audit, metrics, log }, signal),
    onForeignStore() {
      if (!sawForeignStore) log('warn', FOREIGN_STORE, { fix: 'give the gateways one store' })
      sawForeignStore = true
    },
  }

  const refreshCards = followCards(snapshots, log, signal)
  let longestLifetime = 0
  const takeUp = (now: Snapshot) => {
    longestLifetime = Math.max(longestLifetime, longestLifetimeIn(now.policy))
    reportMismatches(now.config, now.policy, log)
    refreshCards()
  }
  takeUp(snapshots.current)
  snapshots.onSwap((now, before) => {
    const { hash, fallback } = now.policy
    if (now.policy !== before.policy) log(fallback ? 'warn' : 'info', 'policy in force', { policy: hash, ...fallback })
    if (now.shadow === before.shadow) takeUp(now)
  })
  const { retention } = config.store
  if (retention) sweepOldOwners(store, { retention, longestLifetime: () => longestLifetime }, signal, log)
  sweepOldMarks(store, retention, signal, log)
  new WebhookWatch(services, signal).start()
  const certificates = new Certificates(trust, snapshots)
  registerStateMetrics(services, snapshots, certificates, reloads)
  return { services, snapshots, trust, certificates, reloads }
}

const FOREIGN_STORE = 'a ticket names another store, so this gateway cannot see the ends and revocations of such chains'

const longestLifetimeIn = ({ parties, limits }: Policy) =>
  [...parties.values()]
    .flatMap(({ skills }) => [...skills.values()])
    .reduce((longest, { chainLifetime = 0 }) => Math.max(longest, chainLifetime), limits.chainLifetime)
