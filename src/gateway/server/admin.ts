import { createServer, type Server } from 'node:http'
import { getRequestListener } from '@hono/node-server'
import { Hono } from 'hono'
import type { Metrics } from '../../audit/metrics.js'
import type { Store } from '../../store/store.js'

/** Probes and metrics, on a listener of their own. */
export function createAdmin(
  { registry }: Metrics,
  store: Pick<Store, 'error' | 'full'>,
  isReady: () => boolean,
): Server {
  const app = new Hono()
  app.get('/healthz', (c) => c.text('ok\n'))
  app.get('/readyz', (c) => {
    const fault = store.error
      ? `the store is down: ${store.error}\n`
      : store.full
        ? `the store is full: ${store.full}\n`
        : ''
    return isReady() ? c.text(`ready\n${fault}`) : c.text(`not serving\n${fault}`, 503)
  })
  app.get('/metrics', async (c) => c.body(await registry.metrics(), 200, { 'content-type': registry.contentType }))
  return createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }))
}
