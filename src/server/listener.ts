import { constants } from 'node:crypto'
import { once } from 'node:events'
import { createServer as createHttpServer, type Server, type ServerOptions } from 'node:http'
import type { ServerHttp2Session } from 'node:http2'
import { createServer as createHttpsServer } from 'node:https'
import type { AddressInfo } from 'node:net'
import type { SecureContextOptions } from 'node:tls'
import { getRequestListener, type HttpBindings } from '@hono/node-server'
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response'
import { Hono } from 'hono'
import { METADATA_PATH, resourceMetadata } from '../bindings/mcp/resource-metadata.js'
import { Wire } from '../bindings/wire.js'
import type { Current } from '../files/reloading.js'
import { handle } from '../gateway/handle.js'
import type { Parts } from '../gateway/parts.js'
import type { TrustBundles } from '../identity/trust-bundle.js'
import { acceptHttp2 } from './http2.js'
import type { KeyPair } from './live-files.js'

export const MAX_HEADER_BYTES = 64 * 1024
/** Longer than load balancers keep an idle connection, so that they close first. */
const IDLE_CONNECTION_MS = 75_000

export interface TlsMaterial {
  readonly pair: Current<KeyPair>
  readonly bundles: Current<TrustBundles>
}

export interface Listener {
  readonly server: Server
  readonly sessions: ReadonlySet<ServerHttp2Session>
  /** Applies changed certificates to new connections. */
  retls(): void
}

/** The listener that callers reach. */
export function createListener(parts: Parts, tls: TlsMaterial | undefined): Listener {
  const { limits, trustDomains } = parts.config
  const app = new Hono<{ Bindings: HttpBindings }>()
  app.get('/.well-known/jwks.json', (c) => c.json(parts.keys.current.jwks, 200, { 'cache-control': 'max-age=60' }))
  app.get(`${METADATA_PATH}/*`, (c) => {
    const metadata = resourceMetadata(parts.config, parts.routes, c.req.path.slice(METADATA_PATH.length))
    return metadata ? c.json(metadata, 200, { 'cache-control': 'max-age=60' }) : c.body(null, 404)
  })
  // Hono normalises paths and joins headers, so the pipeline reads Node's own request.
  app.notFound(async ({ env }) => {
    await handle(parts, new Wire(env.incoming, env.outgoing, limits))
    return RESPONSE_ALREADY_SENT
  })
  const edge = getRequestListener(
    // Hono would answer HEAD by rebuilding a response that has already been sent.
    (request, env) => app.fetch(request.method === 'HEAD' ? new Request(request.url) : request, env),
    { overrideGlobalObjects: false },
  )

  const options: ServerOptions = {
    maxHeaderSize: MAX_HEADER_BYTES,
    headersTimeout: limits.headersTimeout,
    requestTimeout: limits.headersTimeout + limits.bodyTimeout + 5000,
    keepAliveTimeout: IDLE_CONNECTION_MS,
    connectionsCheckingInterval: Math.min(1000, limits.headersTimeout),
  }
  const withHttp2 = (server: Server, retls = () => {}): Listener => ({
    server,
    retls,
    sessions: acceptHttp2(server, edge, {
      maxHeaderBytes: MAX_HEADER_BYTES,
      firstByteTimeout: limits.headersTimeout,
      idleTimeout: IDLE_CONNECTION_MS,
      pingInterval: limits.keepAliveInterval,
    }),
  })
  if (!tls) return withHttp2(createHttpServer(options, edge))

  const server = createHttpsServer(
    {
      ...options,
      ...secureContext(tls),
      handshakeTimeout: limits.headersTimeout,
      // Certificates are judged per request, so that a refusal can say why and public cards need none.
      requestCert: Object.keys(trustDomains).length > 0,
      rejectUnauthorized: false,
      // HTTP/1.1 is the faster one here, so only clients that need HTTP/2 get it.
      ALPNProtocols: ['http/1.1', 'h2'],
    },
    edge,
  )
  server.on('secureConnection', (socket) => socket.disableRenegotiation())
  return withHttp2(server, () => server.setSecureContext(secureContext(tls)))
}

const secureContext = ({ pair, bundles }: TlsMaterial): SecureContextOptions => ({
  ...pair.current,
  // Always a list: without one, Node trusts the system's CAs.
  ca: [...bundles.current.values()].flatMap(({ roots }) => roots.map(String)),
  minVersion: 'TLSv1.2',
  // A resumed session hides the chain, and can count as authorized with no certificate at all.
  secureOptions: constants.SSL_OP_NO_TICKET,
})

export async function listen(server: Server, { host, port }: { host: string; port: number }): Promise<number> {
  await once(server.listen({ host, port, backlog: 4096 }), 'listening')
  return (server.address() as AddressInfo).port
}

/** Stops listening and waits for calls to finish, but not longer than `timeout`. */
export async function drain({ server, sessions }: Listener, timeout: number): Promise<void> {
  const idleCloser = setInterval(() => server.closeIdleConnections(), 50)
  for (const session of sessions) session.close()
  await once(server.close(), 'close', { signal: AbortSignal.timeout(timeout) }).catch(() => {})
  clearInterval(idleCloser)
  for (const session of sessions) session.destroy()
}
