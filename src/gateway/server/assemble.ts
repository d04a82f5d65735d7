import { AuditLog } from '../../audit/audit-log.js'
import { Metrics } from '../../audit/metrics.js'
import { openTracing } from '../../audit/tracing.js'
import { IdentityTokens } from '../../chain/identity-token.js'
import { Routes } from '../../config/routes.js'
import type { Config } from '../../config/schema.js'
import { RecentDecisions } from '../../console/recent-decisions.js'
import type { Log } from '../../core/log.js'
import { Authenticator } from '../../identity/authenticator.js'
import { openIdentity } from '../../identity/open.js'
import type { Trust } from '../../identity/spiffe/trust.js'
import { CardSigner } from '../../protocols/a2a/cards/signatures.js'
import { BufferBudget } from '../../protocols/http/buffer-budget.js'
import { sweepOldOwners } from '../../store/retention.js'
import type { Store } from '../../store/store.js'
import { Throttle } from '../admit/throttle.js'
import type { Parts } from '../parts.js'
import { OpenStreams } from '../relay/open-streams.js'
import { CardSource } from '../upstream/card-source.js'
import { openUpstreams } from '../upstream/upstream.js'
import { liveKeys, livePolicy, liveShadow } from './live-files.js'
import { reportMismatches } from './mismatches.js'
import { Reloads } from './reloads.js'
import { registerStateMetrics } from './state-metrics.js'

export interface Assembly {
  readonly parts: Parts
  readonly trust: Trust
  readonly reloads: Reloads
}

/** Builds the parts and joins them. Their background work ends when `signal` aborts. */
export async function assemble(config: Config, store: Store, log: Log, signal: AbortSignal): Promise<Assembly> {
  const metrics = new Metrics()
  const reloads = new Reloads(signal, log, metrics)
  let onPolicy = () => {}
  const policy = await livePolicy(config.policies, reloads, () => onPolicy())
  const { trust, tokens } = await openIdentity(config, reloads, log)
  const upstreams = await openUpstreams(config, trust, reloads)
  const useOnce = (name: string, expiresAt: number) => store.spend({ name, expiresAt }, 1)

  const parts: Parts = {
    config,
    policy,
    upstreams,
    store,
    metrics,
    log,
    shadow: config.shadowPolicies === undefined ? undefined : await liveShadow(config.shadowPolicies, reloads),
    keys: await liveKeys(config, reloads),
    tracing: await openTracing(log),
    recent: config.console && new RecentDecisions(),
    routes: new Routes(config.upstreams),
    authenticator: new Authenticator(config, trust.bundles, tokens, useOnce),
    buffers: new BufferBudget(config.limits.maxBufferedBytes),
    throttle: new Throttle(store),
    identityTokens: new IdentityTokens(config.publicUrl),
    cards: new CardSource(upstreams.values(), policy, log, signal),
    cardSigner: new CardSigner(`${config.publicUrl}/.well-known/jwks.json`),
    streams: new OpenStreams(config.limits.keepAliveInterval, signal),
    audit: new AuditLog(config.audit.file, log),
  }
  reportMismatches(config, policy.current, log)
  onPolicy = () => {
    log('info', 'policy in force', { policy: policy.current.hash })
    reportMismatches(config, policy.current, log)
    void parts.cards.refreshAll()
  }
  if (config.store.retention) sweepOldOwners(store, config.store.retention, signal, log)
  registerStateMetrics(parts, trust, reloads)
  return { parts, trust, reloads }
}
