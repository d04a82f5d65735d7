import { setMaxListeners } from 'node:events'
import { Routes } from '../bindings/route.js'
import { CardSource } from '../cards/card-source.js'
import { CardSigner } from '../cards/signatures.js'
import { loadConfig } from '../config/load.js'
import type { Config } from '../config/schema.js'
import { type Log, logToStderr } from '../core/log.js'
import { IdentityTokens } from '../delegation/identity-token.js'
import { OpenStreams } from '../gateway/open-streams.js'
import type { Parts } from '../gateway/parts.js'
import { Authenticator } from '../identity/authenticator.js'
import { openIdentity } from '../identity/open.js'
import { EmbeddedStore } from '../store/embedded.js'
import { AuditLog } from '../telemetry/audit-log.js'
import { Metrics } from '../telemetry/metrics.js'
import { openUpstreams } from '../upstream/upstream.js'
import { createAdmin } from './admin.js'
import { createListener, drain, listen } from './listener.js'
import { liveKeys, livePolicy, liveShadow } from './live-files.js'
import { reportMismatches } from './mismatches.js'
import { Reloads } from './reloads.js'

const DRAIN_MS = 5000

export interface RunningGateway {
  readonly port: number
  readonly adminPort: number | undefined
  close(): Promise<void>
}

export async function startGateway(
  configFile: string,
  { log = logToStderr }: { log?: Log } = {},
): Promise<RunningGateway> {
  const config = await loadConfig(configFile)
  const lifetime = new AbortController()
  setMaxListeners(0, lifetime.signal)
  try {
    return await start(config, log, lifetime)
  } catch (error) {
    lifetime.abort()
    throw error
  }
}

async function start(config: Config, log: Log, lifetime: AbortController): Promise<RunningGateway> {
  const { signal } = lifetime
  const metrics = new Metrics()
  const reloads = new Reloads(signal, log, metrics)
  let onPolicy = () => {}

  const policy = await livePolicy(config.policies, reloads, () => onPolicy())
  const { trust, tokens } = await openIdentity(config, reloads, log)
  const upstreams = await openUpstreams(config, trust, reloads)
  const store = new EmbeddedStore(config.dataDir)
  const useOnce = (name: string, expiresAt: number) => store.spend({ name, expiresAt }, 1)
  const parts: Parts = {
    config,
    policy,
    shadow: config.shadowPolicies === undefined ? undefined : await liveShadow(config.shadowPolicies, reloads),
    upstreams,
    metrics,
    log,
    keys: await liveKeys(config, reloads),
    routes: new Routes(config.upstreams),
    authenticator: new Authenticator(config, trust.bundles, tokens, useOnce),
    identityTokens: new IdentityTokens(config.publicUrl),
    store,
    cards: new CardSource(upstreams.values(), policy, log, signal),
    cardSigner: new CardSigner(`${config.publicUrl}/.well-known/jwks.json`),
    streams: new OpenStreams(config.limits.keepAliveInterval, signal),
    audit: new AuditLog(config.audit.file, log),
  }
  reportMismatches(config, policy.current, log)
  onPolicy = () => {
    reportMismatches(config, policy.current, log)
    void parts.cards.refreshAll()
  }

  const listener = createListener(parts, trust)
  const { server } = listener
  const admin = createAdmin(parts, reloads, () => server.listening && (!config.workloadApi || trust.hasSvid))
  signal.addEventListener('abort', () => {
    for (const each of [server, admin]) each.close().closeAllConnections()
  })
  const port = await listen(server, config.listen)
  const adminPort = config.admin && (await listen(admin, config.admin))
  log('info', 'listening', { port, adminPort, publicUrl: config.publicUrl, policy: policy.current.hash })

  let closing: Promise<void> | undefined
  const close = async () => {
    parts.streams.stopAll()
    await drain(listener, DRAIN_MS)
    lifetime.abort()
    await parts.audit.close()
    await parts.store.close()
  }
  return { port, adminPort, close: () => (closing ??= close()) }
}
