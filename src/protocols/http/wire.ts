import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http'
import { Http2ServerRequest } from 'node:http2'
import type { Socket } from 'node:net'
import type { Limits } from '../../config/schema.js'
import { type Body, piecesOf, sizeOf } from '../../core/body.js'
import type { Lease, Room } from './buffer-budget.js'
import type { Waiter } from './channel.js'

/** For a request that has no known caller, and so reaches no upstream. */
const UNLIMITED: Room = { grow: () => undefined, hold: () => undefined, release() {} }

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
  #requestRoom: Room | undefined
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
      this.#lease?.end()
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
    if (this.#gone) lease.end()
  }

  get isCrowded(): boolean {
    return this.#lease?.isCrowded ?? false
  }

  requestRoom(limit: number): Room {
    this.#requestRoom = this.#lease?.room(limit)
    return this.#requestRoom ?? UNLIMITED
  }

  /** The request's body is with the upstream, so its room can go to others, such as the next hop of its chain. */
  requestSent(): void {
    this.#requestRoom?.release()
  }

  room(): Room {
    return this.#lease?.room(this.limits.maxReplyBytes) ?? UNLIMITED
  }

  /** A waiter for calls that are paid for like this one, and go on until `signal` aborts. */
  until(signal: AbortSignal): Waiter {
    const lease = this.#lease?.another()
    const onGone = (listener: () => void) => {
      if (signal.aborted) listener()
      signal.addEventListener('abort', listener)
      return () => signal.removeEventListener('abort', listener)
    }
    onGone(() => lease?.end())
    return { onGone, room: () => lease?.room(this.limits.maxReplyBytes) ?? UNLIMITED, requestSent() {} }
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
    this.#lease?.trim()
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
    this.#lease?.trim()
    const timer = this.#dropIfUnread()
    this.onGone(() => clearTimeout(timer))
  }

  #dropIfUnread(): NodeJS.Timeout {
    return setTimeout(() => this.response.destroy(), this.limits.readerTimeout).unref()
  }
}
