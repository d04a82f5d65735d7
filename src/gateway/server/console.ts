import { createServer, type Server } from 'node:http'
import { createServer as createHttpsServer } from 'node:https'
import { getRequestListener } from '@hono/node-server'
import type { Config } from '../../config/schema.js'
import type { Status } from '../../console/api.js'
import { createConsoleApp } from '../../console/app.js'
import type { RecentDecisions } from '../../console/recent-decisions.js'
import { liveKeyPair } from '../../identity/spiffe/key-pair.js'
import type { Assembly } from './assemble.js'
import { certificatesInUse } from './state-metrics.js'

/** The console's own listener. */
export async function createConsole(
  { token: tokens, tls }: NonNullable<Config['console']>,
  assembly: Assembly,
  decisions: RecentDecisions,
): Promise<Server> {
  const startedAt = Date.now()
  const app = createConsoleApp({
    tokens,
    decisions,
    policy: assembly.parts.policy,
    status: () => statusOf(assembly, decisions, startedAt),
  })
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false })
  if (!tls) return createServer(listener)
  const pair = await liveKeyPair('console certificate', tls, assembly.reloads, () =>
    server.setSecureContext(pair.current),
  )
  const server = createHttpsServer(pair.current, listener)
  return server
}

function statusOf({ parts, trust, reloads }: Assembly, decisions: RecentDecisions, startedAt: number): Status {
  const { config, policy, shadow, cards, store, audit, streams } = parts
  const { tokens } = parts.authenticator
  const drifts = cards.drift()
  return {
    publicUrl: config.publicUrl,
    startedAt,
    policy: { hash: policy.current.hash, shadowHash: shadow?.current?.hash },
    reloads: [...reloads.errors].map(([what, error]) => ({ what, error })),
    certificates: certificatesInUse(trust),
    issuers: tokens.issuers.map((one) => ({ name: one.name, issuer: one.config.issuer, error: tokens.errorOf(one) })),
    upstreams: [...parts.upstreams.values()].map(({ name, url }) => ({
      name,
      kind: policy.current.parties.get(name)?.kind,
      origin: url.origin,
      title: cards.peek(name)?.about.name,
      error: cards.errorOf(name),
      lastFailure: decisions.lastFailure(name),
      ...(drifts.get(name) ?? { unlisted: [], unoffered: [] }),
    })),
    store: { kind: config.store.url ? 'shared' : 'embedded', error: store.error },
    audit: { error: audit.error },
    openStreams: streams.all.size,
  }
}
