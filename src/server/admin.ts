import { createServer, type Server } from 'node:http'
import { getRequestListener } from '@hono/node-server'
import { Hono } from 'hono'
import type { Parts } from '../gateway/parts.js'
import type { Reloads } from './reloads.js'

/** Probes and metrics, on a listener of their own. */
export function createAdmin(parts: Parts, reloads: Reloads, isServing: () => boolean): Server {
  watchState(parts, reloads)
  const { registry } = parts.metrics
  const app = new Hono()
  app.get('/healthz', (c) => c.text('ok\n'))
  app.get('/readyz', (c) => (isServing() ? c.text('ready\n') : c.text('not serving\n', 503)))
  app.get('/metrics', async (c) => c.body(await registry.metrics(), 200, { 'content-type': registry.contentType }))
  return createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }))
}

function watchState({ metrics, policy, streams, cards, audit, authenticator }: Parts, reloads: Reloads): void {
  metrics.gauge('hopward_policy_info', 'The policy in force.', ['hash'], () => [[{ hash: policy.current.hash }, 1]])
  metrics.gauge('hopward_open_streams', 'Streams being relayed.', [], () => [[{}, streams.all.size]])
  metrics.gauge('hopward_audit_failing', '1 while the audit log cannot be written.', [], () => [
    [{}, audit.error ? 1 : 0],
  ])
  metrics.gauge('hopward_reload_failing', '1 while changed files are unusable and older ones hold.', ['what'], () =>
    [...reloads.errors].map(([what, error]) => [{ what }, error ? 1 : 0]),
  )
  metrics.gauge('hopward_issuer_up', '1 when the latest call to an issuer worked.', ['issuer'], () =>
    authenticator.tokens.issuers.map((one) => [{ issuer: one.name }, authenticator.tokens.errorOf(one) ? 0 : 1]),
  )
  metrics.gauge('hopward_card_drift', "Skills on an agent's card that the policy lacks.", ['target'], () =>
    [...cards.drift()].map(([target, { unlisted }]) => [{ target }, unlisted.length]),
  )
}
