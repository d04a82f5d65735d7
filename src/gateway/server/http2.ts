import type { Server } from 'node:http'
import { createServer, type Http2ServerRequest, type Http2ServerResponse, type ServerHttp2Session } from 'node:http2'
import type { Socket } from 'node:net'
import { type TLSSocket, Server as TlsServer } from 'node:tls'
import type { Limits } from '../../config/schema.js'
import { mergePieces } from '../../core/net/pieces.js'
import { MAX_HEADER_BYTES, sizeOfHead } from '../connections/connection.js'
import { MAX_CONCURRENT_STREAMS } from '../connections/stream-gate.js'
import { recordDropped } from './http2-drops.js'
import { keepTime } from './http2-timers.js'
import { BAD_EXPECTATION, HEADERS_TOO_LARGE, NO_TUNNELS, type Unreadable } from './unreadable.js'

const PREFACE = 'PRI'
const MAX_HEADERS = 128
const MAX_SESSION_MEGABYTES = 256

/**
 * Adds HTTP/2, which gRPC needs, to an HTTP/1 server's port: by ALPN under TLS, and by its preface without.
 * Returns the open sessions.
 */
export function acceptHttp2(
  server: Server,
  listener: (request: Http2ServerRequest, response: Http2ServerResponse) => unknown,
  unreadable: Unreadable,
  limits: () => Limits,
  onSession: (session: ServerHttp2Session) => void,
): ReadonlySet<ServerHttp2Session> {
  // Past its own limits Node resets a stream and tells nobody, so they leave room for a refusal that has a record.
  const settings = { maxConcurrentStreams: MAX_CONCURRENT_STREAMS, maxHeaderListSize: 4 * MAX_HEADER_BYTES }
  const options = { settings, maxHeaderListPairs: 8 * MAX_HEADERS, maxSessionMemory: MAX_SESSION_MEGABYTES }
  const http2 = createServer(options, (request, response) => {
    // It takes from its stream, and so holds pieces of its own.
    if (!request.stream.endAfterHeaders) mergePieces(request)
    const isOver = sizeOfHead(request.rawHeaders) > MAX_HEADER_BYTES || request.rawHeaders.length > 2 * MAX_HEADERS
    return isOver ? unreadable.refuse(request, response, HEADERS_TOO_LARGE) : listener(request, response)
  })
  http2.on('checkExpectation', (request, response) => unreadable.refuse(request, response, BAD_EXPECTATION))
  http2.on('connect', (request, response) => unreadable.refuse(request, response, NO_TUNNELS))
  const sessions = new Set<ServerHttp2Session>()
  http2.on('session', (session) => {
    sessions.add(session)
    session.on('close', () => sessions.delete(session))
    onSession(session)
    recordDropped(session, unreadable)
    keepTime(session, limits)
  })

  const secure = server instanceof TlsServer
  const event = secure ? 'secureConnection' : 'connection'
  const http1 = server.listeners(event)
  const route = (socket: Socket, isHttp2: boolean) => {
    if (isHttp2) http2.emit('connection', socket)
    else for (const handler of http1) handler.call(server, socket)
  }
  server.removeAllListeners(event)
  server.on(event, (socket: TLSSocket) => {
    if (secure) return route(socket, socket.alpnProtocol === 'h2')
    const drop = () => socket.destroy()
    const timer = setTimeout(drop, limits().headersTimeout).unref()
    socket.on('error', drop).on('end', drop)
    socket.once('data', (first: Buffer) => {
      clearTimeout(timer)
      socket.off('end', drop)
      if (first.toString('latin1', 0, PREFACE.length) === PREFACE) {
        // HTTP/1's parser hears of a client's end by itself. A session hears only of the socket's close.
        socket.allowHalfOpen = false
        socket.pause().unshift(first)
        return route(socket, true)
      }
      // The stream asks for its next read now. Later, that would undo the server's pause, and no other would take effect.
      socket.read(0)
      route(socket, false)
      socket.emit('data', first)
    })
  })
  return sessions
}
