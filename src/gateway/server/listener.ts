import { constants } from 'node:crypto'
import { once } from 'node:events'
import {
  createServer as createHttpServer,
  IncomingMessage,
  type RequestListener,
  type Server,
  type ServerOptions,
  type ServerResponse,
} from 'node:http'
import type { Http2ServerRequest, Http2ServerResponse, ServerHttp2Session } from 'node:http2'
import { createServer as createHttpsServer } from 'node:https'
import type { AddressInfo } from 'node:net'
import type { SecureContextOptions } from 'node:tls'
import { getRequestListener, type HttpBindings } from '@hono/node-server'
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response'
import { Hono } from 'hono'
import { BY_NAME } from '../../config/routes.js'
import { type Config, type Limits, listensWithTls, takesCertificates } from '../../config/schema.js'
import type { Trust } from '../../identity/spiffe/trust.js'
import { Wire } from '../../protocols/http/wire.js'
import { METADATA_PATH, resourceAddress, resourceMetadata } from '../../protocols/mcp/resource-metadata.js'
import { servePage } from '../approvals/page/page.js'
import { isPagePath } from '../approvals/page/paths.js'
import { watchHttp1, watchHttp2 } from '../connections/arrivals.js'
import { MAX_HEADER_BYTES } from '../connections/connection.js'
import type { ConnectionTable } from '../connections/table.js'
import { corsHeaders, preflightHeaders } from '../cors.js'
import { adviceAt } from '../discovery.js'
import { handle } from '../pipeline.js'
import type { Assembly } from './assemble.js'
import type { ConnectionCaps } from './connection-caps.js'
import { acceptHttp2 } from './http2.js'
import { dropIfUnfinished, resetIfUnfinished } from './unfinished.js'
import { BAD_ADDRESS, Unreadable } from './unreadable.js'

export interface Listener {
  readonly server: Server
  readonly sessions: ReadonlySet<ServerHttp2Session>
  readonly connections: ConnectionTable
}

/** The listener that callers reach. */
export function createListener({ services, snapshots, trust, reloads }: Assembly, caps: ConnectionCaps): Listener {
  const { config: started } = snapshots.current
  const limits = () => snapshots.current.config.limits
  const unreadable = new Unreadable(services, reloads.signal)
  const app = new Hono<{ Bindings: HttpBindings }>()
  const published = ({ incoming }: HttpBindings) => {
    connections.answered(incoming.socket)
    return { 'cache-control': 'max-age=60', ...corsHeaders(snapshots.current.config, incoming.headers) }
  }
  // Another origin's preflight goes on to the pipeline, which refuses and audits it.
  app.options('*', (c, next) => {
    const headers = preflightHeaders(snapshots.current.config, c.env.incoming.headers)
    return headers ? c.body(null, 204, headers) : next()
  })
  app.get('/.well-known/jwks.json', (c) => c.json(services.keys.current.jwks, 200, published(c.env)))
  app.get(`${METADATA_PATH}/*`, (c) => {
    const { current } = snapshots
    const address = resourceAddress(c.env.incoming.url ?? '')
    const advice = address && adviceAt(current, services.keys.current, address.path, Date.now())
    if (!advice) return c.body(null, 404, published(c.env))
    return c.json(resourceMetadata(current.config.publicUrl, address, advice), 200, published(c.env))
  })
  // Hono normalises paths and joins headers, so the pipeline reads Node's own request.
  const serve = async (incoming: IncomingMessage, outgoing: ServerResponse) => {
    if (incoming.headers[BY_NAME]) {
      const { routes, policy } = snapshots.current
      incoming.url = routes.followMove(incoming.url ?? '', (name) => policy.parties.get(name)?.kind === 'server')
    }
    const wire = new Wire(incoming, outgoing, limits())
    // The caller may have left by the time that its call's turn comes.
    snapshots.current.authenticator.readCertificate(wire)
    const connection = incoming.httpVersionMajor === 1 ? connections.begin(wire.socket) : undefined
    try {
      if (isPagePath(wire.path) && snapshots.current.config.approvals) await servePage(services, wire)
      else await handle(services, wire)
    } finally {
      if (connection) connections.end(connection)
    }
  }
  app.all('*', ({ env }) => serve(env.incoming, env.outgoing).then(() => RESPONSE_ALREADY_SENT))
  // Hono would answer HEAD by rebuilding a response that has already been sent.
  const fetch: Parameters<typeof getRequestListener>[0] = (request, env) =>
    app.fetch(request.method === 'HEAD' ? new Request(request.url) : request, env)
  // One for each request, since Hono does not tell its error handler whose request it was.
  const routed: ReturnType<typeof getRequestListener> = (incoming, outgoing) => {
    const errorHandler = () =>
      new Response(null, { status: 400, headers: unreadable.record(incoming.socket.remoteAddress, BAD_ADDRESS) })
    // Hono would reset an HTTP/2 stream at once, and with it a refusal's body that has yet to leave.
    const autoCleanupIncoming = incoming instanceof IncomingMessage
    const options = { overrideGlobalObjects: false, autoCleanupIncoming, errorHandler }
    return getRequestListener(fetch, options)(incoming, outgoing)
  }
  const edge: RequestListener = (incoming, outgoing) => {
    if (outgoing.socket === null && incoming.socket.destroyed) return Promise.resolve()
    if (unreadable.refusesHostless(incoming, outgoing)) return Promise.resolve()
    // No route above takes a POST, and nearly every call is one.
    if (incoming.method !== 'POST') {
      outgoing.once('finish', () => dropIfUnfinished(incoming, outgoing))
      return routed(incoming, outgoing)
    }
    return serve(incoming, outgoing).then(
      () => dropIfUnfinished(incoming, outgoing),
      () => void outgoing.destroy(),
    )
  }

  const overHttp2 = (request: Http2ServerRequest, response: Http2ServerResponse) =>
    routed(request, response).then(() => resetIfUnfinished(request, response))

  const options: ServerOptions = {
    maxHeaderSize: MAX_HEADER_BYTES,
    requireHostHeader: false,
    ...timeouts(started.limits),
    connectionsCheckingInterval: Math.min(1000, started.limits.headersTimeout),
  }
  const server = listensWithTls(started)
    ? createTlsServer(options, edge, started, trust)
    : createHttpServer(options, edge)
  snapshots.onSwap(({ config }) => Object.assign(server, timeouts(config.limits)))
  unreadable.watch(server)
  const sessions = acceptHttp2(server, overHttp2, unreadable, limits, (session) => watchHttp2(session, connections))
  const connections = caps.main(server)
  watchHttp1(server, connections)
  return { server, sessions, connections }
}

function createTlsServer(options: ServerOptions, edge: RequestListener, started: Config, trust: Trust): Server {
  const server = createHttpsServer(
    {
      ...options,
      ...secureContext(trust),
      handshakeTimeout: started.limits.headersTimeout,
      // Certificates are judged per request, so that a refusal can say why and public cards need none.
      requestCert: takesCertificates(started),
      rejectUnauthorized: false,
      // HTTP/1.1 is the faster one here, so only clients that need HTTP/2 get it.
      ALPNProtocols: ['http/1.1', 'h2'],
    },
    edge,
  )
  server.on('secureConnection', (socket) => socket.disableRenegotiation())
  trust.onChange(() => server.setSecureContext(secureContext(trust)))
  return server
}

export const timeouts = ({ headersTimeout, bodyTimeout, idleTimeout }: Limits) => ({
  headersTimeout,
  requestTimeout: headersTimeout + bodyTimeout + 5000,
  keepAliveTimeout: idleTimeout,
})

const secureContext = ({ serverPair, bundles }: Trust): SecureContextOptions => ({
  ...serverPair,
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
}
