import { createServer, type Server } from 'node:http'
import { createServer as createHttpsServer } from 'node:https'
import { getRequestListener } from '@hono/node-server'
import type { Config } from '../../config/schema.js'
import type { Status } from '../../console/api.js'
import { createConsoleApp } from '../../console/app.js'
import type { RecentDecisions } from '../../console/recent-decisions.js'
import { liveKeyPair } from '../../identity/spiffe/key-pair.js'
import type { Assembly } from './assemble.js'
import { driftOf } from './card-drift.js'
import type { ConnectionCaps } from './connection-caps.js'
import { healthOf } from './upstream-health.js'

/** The error quotes gateway.yaml, which may hold secrets. */
const WITHHELD =
  "The edited gateway.yaml cannot be used. The gateway's log says why, and so does `hopward serve --dry-run`."

/** The console's own listener. */
export async function createConsole(
  { token: tokens, tls }: NonNullable<Config['console']>,
  assembly: Assembly,
  decisions: RecentDecisions,
  caps: ConnectionCaps,
): Promise<Server> {
  const startedAt = Date.now()
  const app = createConsoleApp({
    tokens,
    decisions,
    policy: {
      get current() {
        return assembly.snapshots.current.policy
      },
    },
    status: () => statusOf(assembly, decisions, startedAt),
  })
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false })
  if (!tls) return capped(createServer(listener), caps)
  const pair = await liveKeyPair('console certificate', tls, assembly.reloads, () =>
    server.setSecureContext(pair.current),
  )
  assembly.certificates.add('console', () => pair.current.cert)
  const server = createHttpsServer(pair.current, listener)
  return capped(server, caps)
}

/** A connection that has shown a token outlasts strangers' ones. */
function capped(server: Server, caps: ConnectionCaps): Server {
  const connections = caps.side('console', server)
  return server.on('request', ({ socket, url }, response) => {
    const connection = connections.begin(socket)
    if (!connection) return
    response.once('close', () => {
      if (url?.startsWith('/api/') && response.headersSent && response.statusCode === 200)
        connections.assign(connection, 'console')
      connections.end(connection)
    })
  })
}

function statusOf(
  { services, certificates, reloads }: Assembly,
  decisions: RecentDecisions,
  startedAt: number,
): Status {
  const { store, audit, streams } = services
  const snapshot = services.snapshot.current
  const { config, policy, shadow, upstreams } = snapshot
  const { tokens } = snapshot.authenticator
  return {
    publicUrl: config.publicUrl,
    startedAt,
    policy: { hash: policy.hash, shadowHash: shadow?.hash, fallback: policy.fallback },
    reloads: [...reloads.errors].map(([what, error]) => ({
      what,
      error: what === 'configuration' ? error && WITHHELD : error,
    })),
    restartNeeded: reloads.restartNeeded,
    certificates: certificates.all,
    issuers: tokens.issuers.map((one) => ({ name: one.name, issuer: one.config.issuer, error: tokens.errorOf(one) })),
    upstreams: [...upstreams].map(([name, upstream]) => ({
      name,
      kind: policy.parties.get(name)?.kind,
      origin: upstream.url.origin,
      title: upstream.card.value?.about.name,
      ...healthOf(upstream, decisions.lastFailure(name)),
      ...(driftOf(snapshot, name) ?? { unlisted: [], unoffered: [] }),
    })),
    store: { kind: config.store.url ? 'shared' : 'embedded', error: store.error },
    audit: { error: audit.error },
    openStreams: streams.all.size,
  }
}
