import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http'
import { Http2ServerRequest } from 'node:http2'
import type { Socket } from 'node:net'
import type { Limits } from '../../config/schema.js'
import { type Body, piecesOf, sizeOf } from '../../core/body.js'
import { Refusal } from '../../core/refusal.js'
import { type Lease, SMALL_BODY_BYTES } from './buffer-budget.js'

/** One request and its response, on Node's own objects. Those of HTTP/2 mimic the ones named here. */
export class Wire {
  readonly method: string
  /** As it was sent: nothing has decoded or normalised it. */
  readonly path: string
  readonly query: string
  readonly headers: IncomingHttpHeaders
  readonly socket: Socket
  readonly peer: string | undefined
  #gone = false
  #lease: Lease | undefined
  readonly #held = { request: 0, reply: 0 }
  #listeners: (() => void)[] = []

  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    readonly limits: Limits,
  ) {
    const target = request.url ?? ''
    const cut = target.indexOf('?')
    this.method = request.method ?? ''
    this.path = cut === -1 ? target : target.slice(0, cut)
    this.query = cut === -1 ? '' : target.slice(cut + 1)
    this.headers = request.headers
    // Each HTTP/2 request has its own stand-in for the socket; the session's is the same for all of them.
    this.socket = (request instanceof Http2ServerRequest && request.stream.session?.socket) || request.socket
    this.peer = this.socket.remoteAddress
    const close = () => {
      if (this.#gone) return
      this.#gone = true
      this.#lease?.release()
      for (const listener of this.#listeners) listener()
    }
    response.on('close', close)
    // A pipelined response that is still waiting for its turn is never told that the connection has gone.
    if (response.socket === null) {
      this.socket.setMaxListeners(0).once('close', close)
      this.onGone(() => this.socket.off('close', close))
    }
  }

  get gone(): boolean {
    return this.#gone
  }

  header(name: string): string | undefined {
    const value = this.headers[name]
    return typeof value === 'string' ? value : undefined
  }

  isRepeated(name: string): boolean {
    return this.request.rawHeaders.filter((text, at) => at % 2 === 0 && text.toLowerCase() === name).length > 1
  }

  retireConnection(): void {
    if (this.request instanceof Http2ServerRequest) this.request.stream.session?.close()
    else this.response.shouldKeepAlive = false
  }

  /** Calls `listener` once the response is over, for whatever reason. Returns how to stop listening. */
  onGone(listener: () => void): () => void {
    if (this.#gone) listener()
    else this.#listeners.push(listener)
    return () => {
      this.#listeners = this.#listeners.filter((other) => other !== listener)
    }
  }

  /** From here on, large bodies count against this lease. */
  chargeTo(lease: Lease): void {
    this.#lease = lease
  }

  /** Makes room for the request's or the reply's body to be `size` bytes, until the response is over. */
  hold(which: 'request' | 'reply', size: number): Refusal | undefined {
    const more = size - this.#held[which]
    if (size <= SMALL_BODY_BYTES || more <= 0 || !this.#lease || this.#gone) return undefined
    if (!this.#lease.take(more)) {
      return new Refusal('unavailable', {
        retryAfter: 1,
        detail: `no room for a large ${which} within maxBufferedBytes`,
      })
    }
    this.#held[which] = size
    return undefined
  }

  send(status: number, headers: OutgoingHttpHeaders, body: Body = ''): void {
    if (this.#gone) return
    if (status !== 204 && status !== 304) headers['content-length'] = sizeOf(body)
    this.response.writeHead(status, headers)
    this.end(body)
  }

  /** Resolves when there is room for more, or the caller is gone. */
  write(body: Body): Promise<void> | undefined {
    if (this.#gone || this.response.writableEnded) return undefined
    let hasRoom = true
    for (const piece of piecesOf(body)) hasRoom = this.response.write(piece)
    if (hasRoom) return undefined
    return new Promise((resolve) => {
      const timer = this.#dropIfUnread()
      const resume = () => {
        clearTimeout(timer)
        this.response.off('drain', resume).off('close', resume)
        resolve()
      }
      this.response.on('drain', resume).on('close', resume)
    })
  }

  end(body: Body = ''): void {
    if (this.#gone || this.response.writableEnded) return
    const pieces = piecesOf(body)
    for (const piece of pieces.slice(0, -1)) this.response.write(piece)
    this.response.end(pieces.at(-1))
    if (this.response.writableLength === 0) return
    const timer = this.#dropIfUnread()
    this.onGone(() => clearTimeout(timer))
  }

  #dropIfUnread(): NodeJS.Timeout {
    return setTimeout(() => this.response.destroy(), this.limits.readerTimeout).unref()
  }
}
