import { createServer, type Server } from 'node:http'
import { getRequestListener } from '@hono/node-server'
import { Hono } from 'hono'
import type { Metrics } from '../../audit/metrics.js'

/** Probes and metrics, on a listener of their own. */
export function createAdmin({ registry }: Metrics, isReady: () => boolean): Server {
  const app = new Hono()
  app.get('/healthz', (c) => c.text('ok\n'))
  app.get('/readyz', (c) => (isReady() ? c.text('ready\n') : c.text('not serving\n', 503)))
  app.get('/metrics', async (c) => c.body(await registry.metrics(), 200, { 'content-type': registry.contentType }))
  return createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }))
}
