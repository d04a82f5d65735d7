// Requests that are refused before the pipeline can read them. Each is in the audit log all the same.
import { randomUUID } from 'node:crypto'
import { type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from 'node:http'
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2'
import type { Socket } from 'node:net'
import { Server as TlsServer } from 'node:tls'
import type { AuditRecord } from '../../audit/audit-record.js'
import { traceOf } from '../../audit/trace.js'
import { Refusal } from '../../core/refusal.js'
import type { Services } from '../services.js'
import { RecordCap } from './record-cap.js'

const badRequest = (http: number, detail: string) => new Refusal('bad_request', { http, detail })

export const HEADERS_TOO_LARGE = new Refusal('too_large', { http: 431, detail: 'the headers are over the limit' })
export const BAD_EXPECTATION = badRequest(417, 'the Expect header is not 100-continue')
export const NO_TUNNELS = badRequest(405, 'the method is CONNECT')
export const BAD_ADDRESS = badRequest(400, 'the Host header and the path do not make a URL')
export const DROPPED = badRequest(400, 'HTTP/2 dropped a request whose headers were too large, malformed or unfinished')
export const notHttp2 = (why: string) => badRequest(400, `the connection is not valid HTTP/2 (${why})`)
const NO_HOST = badRequest(400, 'the Host header is missing')
const TOO_SLOW = badRequest(408, 'the request did not arrive in time')

/** OpenSSL's errors for an alert that it has received, and for a peer that hung up. */
const CLIENT_GAVE_UP = /_ALERT_|UNEXPECTED_EOF/

type Request = IncomingMessage | Http2ServerRequest
type Particulars = Pick<AuditRecord, 'id' | 'reason' | 'status' | 'detail' | 'binding' | 'peer' | 'count'>

export class Unreadable {
  readonly #cap: RecordCap

  /** `where` begins each record's `detail`. */
  constructor(
    private readonly services: Services,
    stopping: AbortSignal,
    private readonly where = '',
  ) {
    this.#cap = new RecordCap(stopping, (summary) =>
      this.#write({ ...summary, reason: 'bad_request', status: 400, binding: 'HTTP' }),
    )
  }

  /** Takes over what Node would answer by itself. The server needs `requireHostHeader: false`, and `refusesHostless`. */
  watch(server: Server): void {
    server.on('clientError', (error, socket) => this.#onParserError(error, socket as Socket))
    if (server instanceof TlsServer) this.#watchHandshakes(server)
    server.on('checkExpectation', (request, response) => this.refuse(request, response, BAD_EXPECTATION))
    server.on('connect', ({ socket }) => {
      // Node has taken its own listeners off this socket.
      socket.on('error', () => socket.destroy())
      hangUp(socket, NO_TUNNELS.http, this.record(socket.remoteAddress, NO_TUNNELS))
    })
  }

  refusesHostless(request: IncomingMessage, response: ServerResponse): boolean {
    const isHostless = request.headers.host === undefined && request.httpVersion === '1.1'
    if (isHostless) this.refuse(request, response, NO_HOST)
    return isHostless
  }

  refuse(request: Request, response: ServerResponse | Http2ServerResponse, refusal: Refusal): void {
    const peer = request.socket.remoteAddress
    // One HTTP/2 connection can bring any number of these, so they are held back as failed logins are.
    const isHttp2 = request.httpVersionMajor === 2
    const headers = isHttp2 ? this.#count(peer, refusal, 'HTTP') : this.record(peer, refusal)
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value)
    if (!isHttp2) response.setHeader('connection', 'close')
    response.statusCode = refusal.http
    const held = this.services.throttle.holdBackFailure(peer)
    if (held && isHttp2) void held.then(() => response.end())
    else response.end()
  }

  /** Gives the headers that name the record, or the summary that counts it. It holds nothing that the caller wrote. */
  record(peer: string | undefined, refusal: Refusal, binding = 'HTTP'): Record<string, string> {
    return this.#count(peer, refusal, binding, this.#cap.take(peer, refusal.fields.detail))
  }

  #count(peer: string | undefined, { reason, http, fields }: Refusal, binding: string, summary?: string) {
    const id = summary ?? randomUUID()
    this.services.metrics.decisions.inc({ target: 'unknown', operation: 'unknown', decision: 'deny', reason })
    if (!summary) this.#write({ id, reason, status: http, detail: fields.detail, binding, peer })
    return { 'hopward-decision': id, 'hopward-reason': reason }
  }

  #write({ id, reason, status, detail, binding, peer, count }: Particulars): void {
    const { audit, recent, snapshot } = this.services
    const record: AuditRecord = {
      time: new Date().toISOString(),
      id,
      decision: 'deny',
      reason,
      status,
      rule: null,
      detail: `${this.where}${detail}`,
      caller: null,
      chain: [],
      target: null,
      operation: null,
      binding,
      traceId: traceOf(undefined, 'caller').traceId,
      policy: snapshot.current.policy.hash,
      peer,
      count,
    }
    recent?.add(record)
    void audit.write(record)
  }

  #watchHandshakes(server: TlsServer): void {
    // Before Node's own listener, which closes the socket and so forgets its address.
    server.prependListener('tlsClientError', ({ code = '' }: NodeJS.ErrnoException, socket) => {
      if (!code.startsWith('ERR_SSL_') || CLIENT_GAVE_UP.test(code)) return
      this.record(socket.remoteAddress, badRequest(400, `the gateway refused the TLS handshake (${code})`), 'TLS')
    })
  }

  /** Node's own answer is lost under TLS, because it hangs up at once. A connection gets one record at most. */
  #onParserError({ code = '' }: NodeJS.ErrnoException, socket: Socket): void {
    const { _httpMessage: response } = socket as { _httpMessage?: ServerResponse }
    if (socket.writableEnded || socket.destroyed) return
    const refusal = refusalFor(code)
    // An answer would wait for a late handshake to end, and a request could come in behind it.
    if (!refusal) return void socket.destroy()
    // A silent connection is no request, and the pipeline records a body that it is reading.
    const isRequest = refusal !== TOO_SLOW || socket.bytesRead > 0
    const headers = isRequest && response?.req.complete !== false ? this.record(socket.remoteAddress, refusal) : {}
    if (!socket.writable || socket.writableLength > 0 || response?.headersSent) socket.destroy()
    else hangUp(socket, refusal.http, headers)
  }
}

/** Undefined for an error of the connection, or of its TLS. */
function refusalFor(code: string): Refusal | undefined {
  if (code === 'HPE_HEADER_OVERFLOW') return HEADERS_TOO_LARGE
  if (code === 'ERR_HTTP_REQUEST_TIMEOUT') return TOO_SLOW
  return code.startsWith('HPE_') ? badRequest(400, `the request is not valid HTTP (${code})`) : undefined
}

function hangUp(socket: Socket, status: number, headers: Record<string, string>): void {
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`)
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n${lines.join('')}\r\n`
  socket.end(head, () => socket.destroy())
  // A peer that has stopped reading would otherwise keep the socket.
  setTimeout(() => socket.destroy(), 1000).unref()
}
