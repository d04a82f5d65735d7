import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http'
import { Http2ServerRequest } from 'node:http2'
import type { Socket } from 'node:net'
import type { TLSSocket } from 'node:tls'
import type { Limits } from '../../config/schema.js'
import { type Body, piecesOf, sizeOf } from '../../core/body.js'
import { Countdown } from '../../core/countdown.js'
import type { Refusal } from '../../core/refusal.js'
import { COMMON, type TakesTurns } from '../../core/turns.js'
import type { Waiter } from './channel.js'
import { OVERDUE, TOO_MANY_UNREAD, unread } from './cuts.js'
import type { Lease } from './lease.js'
import type { Room } from './room.js'
import { slicesOf, TLS_WRITE_BYTES, WRITE_BYTES } from './slices.js'
import { Upload } from './upload.js'

/** For a request that has no known caller, and so reaches no upstream. */
const UNLIMITED: Room = { grow: () => undefined, hold: () => undefined, release() {} }

/** A stream whose caller takes nothing for this long counts among the calls that wait. */
const STALLED_AFTER_MS = 1000

/** One request and its response, on Node's own objects. Those of HTTP/2 mimic the ones named here. */
export class Wire {
  readonly method: string
  /** As it was sent: nothing has decoded or normalised it. */
  readonly path: string
  readonly query: string
  readonly headers: IncomingHttpHeaders
  readonly socket: Socket
  readonly peer: string | undefined
  /** The response has begun as an event stream, so whatever is still to be said must be an event. */
  carriesEvents = false
  /** Why the gateway has closed the response, if it has. */
  cutFor: Refusal | undefined
  /** Is told before anyone hears that the response is over. */
  onCut: ((why: Refusal) => void) | undefined
  #gone = false
  #lease: Lease | undefined
  #leasedAt = 0
  #upload: Upload | undefined
  #pouring: Promise<void> | undefined
  #ending = false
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

  /** Whether it is gone by the caller's own doing. */
  get hasLeft(): boolean {
    return this.#gone && !this.cutFor
  }

  header(name: string): string | undefined {
    const value = this.headers[name]
    return typeof value === 'string' ? value : undefined
  }

  isRepeated(name: string): boolean {
    return this.request.rawHeaders.filter((text, at) => at % 2 === 0 && text.toLowerCase() === name).length > 1
  }

  /** For whoever is about to close the response, or its connection. */
  noteCut(why: Refusal): void {
    if (this.#gone || this.cutFor) return
    this.cutFor = why
    this.onCut?.(why)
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
    this.#leasedAt = performance.now()
    lease.onOverdue = () => this.#cut(OVERDUE)
    if (this.#gone) lease.end()
  }

  get turns(): TakesTurns {
    return this.#lease ?? COMMON
  }

  get isCrowded(): boolean {
    return this.#lease?.isCrowded ?? false
  }

  charge(size: number): boolean {
    return this.#lease?.charge(size) ?? true
  }

  /** False if it cannot wait, or there was no room within what the body has left of `bodyTimeout`. */
  chargeLater(size: number): Promise<boolean> {
    return new Promise((resolve) => {
      const charged = this.#lease?.chargeLater(size)
      if (!charged) return resolve(false)
      const left = this.#leasedAt + this.limits.bodyTimeout - performance.now()
      const timer = setTimeout(resolve, Math.max(1, Math.ceil(left)), false)
      void charged.then(() => {
        clearTimeout(timer)
        resolve(!this.#gone)
      })
    })
  }

  keepRoomUntil(over: Promise<void>): void {
    this.#lease?.keepUntil(over)
  }

  /** Where the request's body is collected. */
  receive(limit: number): Upload {
    this.#upload = new Upload(limit, this.#lease?.room(limit, 'requests') ?? UNLIMITED)
    return this.#upload
  }

  /** For a call that reads its request again after sending it. The body then stays until the response is over. */
  keepRequest(): void {
    this.#upload = undefined
  }

  requestCopied(sent: Body): void {
    this.#upload?.discard(sent)
    this.#upload = undefined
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
    return { onGone, room: () => lease?.room(this.limits.maxReplyBytes) ?? UNLIMITED }
  }

  send(status: number, headers: OutgoingHttpHeaders, body: Body = ''): void {
    if (this.#gone) return
    if (status !== 204 && status !== 304) headers['content-length'] = sizeOf(body)
    this.response.writeHead(status, headers)
    this.end(body)
  }

  /** Whether something that was written has yet to leave. */
  get isBehind(): boolean {
    return this.#pouring !== undefined || this.response.writableLength > 0
  }

  /** Whether nothing more can be written. */
  get ended(): boolean {
    return this.#gone || this.#ending || this.response.writableEnded
  }

  /** Resolves when there is room for more, or the caller is gone. */
  write(body: Body): Promise<void> | undefined {
    if (this.ended) return undefined
    if (this.#pouring || this.#isLarge(body)) return this.pour(slicesOf(body))
    let hasRoom = true
    for (const piece of piecesOf(body)) hasRoom = this.response.write(piece)
    if (hasRoom) return undefined
    this.#lease?.trim()
    const clock = this.#cutIfUnread()
    return this.#drained().then(() => clock.stop())
  }

  /** Like `write`, for what is large: a slice in each turn, and only as fast as the caller reads. */
  pour(slices: Iterable<Buffer>): Promise<void> | undefined {
    if (this.ended) return undefined
    this.#lease?.trim()
    const pouring = this.#pourAfter(this.#pouring, slices).then(() => {
      if (this.#pouring === pouring) this.#pouring = undefined
    })
    this.#pouring = pouring
    return pouring
  }

  end(body: Body = ''): void {
    if (this.ended) return
    const pouring = (this.#pouring || this.#isLarge(body)) && this.pour(slicesOf(body))
    this.#ending = true
    if (pouring) void pouring.then(() => this.#gone || this.#finish(''))
    else this.#finish(body)
  }

  get #sliceBytes(): number {
    return (this.socket as TLSSocket).encrypted ? TLS_WRITE_BYTES : WRITE_BYTES
  }

  #isLarge(body: Body): boolean {
    const size = sizeOf(body)
    return size > TLS_WRITE_BYTES && size > this.#sliceBytes
  }

  #finish(body: Body): void {
    const pieces = piecesOf(body)
    for (const piece of pieces.slice(0, -1)) this.response.write(piece)
    this.response.end(pieces.at(-1))
    if (this.response.writableLength === 0) return
    this.#lease?.trim()
    const clock = this.#cutIfUnread()
    this.onGone(() => clock.stop())
  }

  async #pourAfter(earlier: Promise<void> | undefined, slices: Iterable<Buffer>): Promise<void> {
    await earlier
    const clock = this.#cutIfUnread()
    for (const slice of slices) {
      if (this.#gone) break
      for (const part of slicesOf(slice, this.#sliceBytes)) {
        if (!this.#gone && !this.response.write(part)) await this.#drained()
      }
      await clock.except(this.turns.next())
    }
    clock.stop()
  }

  #drained(): Promise<void> {
    if (this.#gone) return Promise.resolve()
    return new Promise((resolve) => {
      const stall = this.#ending ? undefined : this.#watchStall()
      const resume = () => {
        stall?.()
        stopListening()
        this.response.off('drain', resume)
        resolve()
      }
      const stopListening = this.onGone(resume)
      this.response.on('drain', resume)
    })
  }

  /** A stalled stream keeps what its upstream's socket has read, so a caller may have only so many. Gives how to stop. */
  #watchStall(): () => void {
    let counted: Lease | undefined
    const timer = setTimeout(() => {
      if (this.#lease?.isBackedUp) return this.#cut(TOO_MANY_UNREAD)
      counted = this.#lease
      counted?.countWaiting('replies', 1)
    }, STALLED_AFTER_MS).unref()
    return () => {
      clearTimeout(timer)
      counted?.countWaiting('replies', -1)
      counted = undefined
    }
  }

  #cutIfUnread(): Countdown {
    const { readerTimeout } = this.limits
    return new Countdown(readerTimeout, () => this.#cut(unread(readerTimeout)))
  }

  #cut(why: Refusal): void {
    if (this.#gone || this.cutFor) return
    this.noteCut(why)
    this.response.destroy()
  }
}
