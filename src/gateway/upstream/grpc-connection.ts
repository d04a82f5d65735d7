import { type ClientHttp2Session, type ClientHttp2Stream, connect, type OutgoingHttpHeaders } from 'node:http2'
import type { TLSSocket } from 'node:tls'
import { errorMessage } from '../../core/text.js'
import { claimDescriptor, giveBack, isAwaited, onShortage } from './descriptors.js'
import type { TlsIdentity } from './tls-identity.js'

const CONNECT_TIMEOUT_MS = 5000
const IDLE_MS = 30_000
const WINDOW_BYTES = 1024 * 1024
// Servers close a connection that resets many streams: nghttp2 after 1,000 at once, Netty after 200. These two add up
// to no more than that.
const MAX_CALLS = 100
const MAX_RESETS = 100

/** Of all agents together. */
const MAX_IDLE = 1024

/** Those without calls, oldest first. */
const idle = new Set<GrpcConnection>()

function closeOldestIdle(): boolean {
  const [oldest] = idle
  oldest?.retire()
  return oldest !== undefined
}
onShortage(closeOldestIdle)

/** One HTTP/2 connection to an agent. */
export class GrpcConnection {
  /** Resolves once the agent has said how many streams it takes, or the connection has failed. */
  readonly opened: Promise<void>
  readonly closed: Promise<void>
  isOpening = true
  /** Why it was lost. */
  failure: string | undefined
  /** The calls that run on it, or wait for it to open. */
  #calls = 0
  #capacity = MAX_CALLS
  #resets = 0
  #retired = false
  readonly #session: ClientHttp2Session

  constructor(origin: string, tls: TlsIdentity | undefined) {
    const session = connect(origin, {
      settings: { enablePush: false },
      // It would count requests that are being sent, for which the budget has made room already.
      maxSessionMemory: 2 ** 20,
      ...(tls && { secureContext: tls.context, checkServerIdentity: tls.verify }),
    })
    this.#session = session
    claimDescriptor(this)
    session.once('close', () => this.#release())
    const timer = setTimeout(() => this.destroy(`no connection within ${CONNECT_TIMEOUT_MS} ms`), CONNECT_TIMEOUT_MS)
    this.closed = new Promise((resolve) => session.once('close', resolve))
    this.opened = new Promise((resolve) => {
      const settle = () => {
        clearTimeout(timer)
        this.isOpening = false
        resolve()
      }
      session.once('remoteSettings', settle).once('close', settle)
    })
    session.on('error', (error) => {
      this.failure ??= errorMessage(error)
    })
    session.on('goaway', (code) => {
      if (code !== 0) this.failure ??= `the agent closed the connection with HTTP/2 error ${code}`
    })
    session.on('remoteSettings', ({ maxConcurrentStreams = MAX_CALLS }) => {
      this.#capacity = Math.max(1, Math.min(maxConcurrentStreams, MAX_CALLS))
    })
    session.once('connect', (_, socket) => {
      if (session.destroyed) return
      session.setLocalWindowSize(WINDOW_BYTES)
      const cut = () => this.destroy("the agent's certificate has expired or lost its trust")
      if (tls) session.once('close', tls.watch((socket as TLSSocket).getPeerCertificate(true), cut))
    })
    session.setTimeout(IDLE_MS)
    session.on('timeout', () => this.#calls === 0 && this.retire())
  }

  get isLost(): boolean {
    return this.#session.destroyed
  }

  get hasRoom(): boolean {
    return !this.#retired && !this.#session.closed && !this.isLost && this.#calls < this.#capacity
  }

  /** More calls have waited for it than the agent takes. */
  get isOverbooked(): boolean {
    return this.#calls > this.#capacity
  }

  join(): void {
    this.#calls++
    idle.delete(this)
  }

  leave(wasReset = false): void {
    this.#calls--
    if (wasReset) this.#resets++
    if (this.#retired || this.#resets >= MAX_RESETS) this.retire()
    else if (this.#calls === 0 && !this.isLost) {
      if (isAwaited()) this.retire()
      else if (idle.add(this).size > MAX_IDLE) closeOldestIdle()
    }
  }

  request(headers: OutgoingHttpHeaders): ClientHttp2Stream {
    return this.#session.request(headers)
  }

  /** It takes no more calls, and closes after its last. */
  retire(): void {
    this.#retired = true
    if (this.#calls > 0) return
    this.#session.destroy()
    this.#release()
  }

  destroy(why: string): void {
    this.failure ??= why
    this.#session.destroy()
  }

  #release(): void {
    idle.delete(this)
    giveBack(this)
  }
}
