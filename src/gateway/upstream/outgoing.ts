import { LRUCache } from 'lru-cache'
import type { Dispatcher } from 'undici'
import { type Body, sizeOf } from '../../core/body.js'
import { countSpent } from '../../core/garbage.js'
import { nextTurn } from '../../core/turns.js'
import type { HttpRequest, Waiter } from '../../protocols/http/channel.js'
import { slicesOf, TLS_WRITE_BYTES, WRITE_BYTES } from '../../protocols/http/slices.js'
import type { Rejectable } from './bearer.js'

/** A redirect takes the server no work, so it comes soon or not at all. */
const REDIRECT_WAIT_MS = 1000

/** Whether an address redirected when it was last called. */
const redirects = new LRUCache<string, boolean>({ max: 1000 })

export interface UpstreamRequest extends HttpRequest, Rejectable {
  readonly origin: string
  /** It only reads, and so may be sent again if its connection closes. */
  readonly idempotent: true | undefined
}

/** Sends a request, and lets go of a large body as soon as no redirect can ask for it again. */
export class Outgoing {
  /** Of a large body, the bytes that the socket has yet to take. */
  unsent = 0
  #address = ''
  #sends = 0
  #isCopied = false
  #isAnswered = false
  #isDropped = false
  #timer: NodeJS.Timeout | undefined

  constructor(
    private readonly request: UpstreamRequest,
    private readonly waiter: Waiter,
    private readonly awaitTurn: () => Promise<void> = nextTurn,
  ) {}

  optionsFor(path: string): Dispatcher.DispatchOptions {
    const { method, body, headers, origin, idempotent } = this.request
    this.#address = origin + path
    this.#isCopied = false
    if (body === undefined || typeof body === 'string') {
      this.waiter.requestCopied?.(body ?? '')
      return { origin, method, path, headers, body, idempotent }
    }
    this.unsent = sizeOf(body)
    // undici takes any iterable, although its types name only streams.
    const copies = this.#copies(body, ++this.#sends) as unknown as Dispatcher.DispatchOptions['body']
    return { origin, method, path, headers: { ...headers, 'content-length': String(this.unsent) }, body: copies }
  }

  /** Whether the request can be sent again. */
  redirected(): boolean {
    clearTimeout(this.#timer)
    redirects.set(this.#address, true)
    this.#sends++
    return !this.#isDropped
  }

  answered(): void {
    this.#isAnswered = true
    if (this.#isCopied) this.#drop()
  }

  /** The socket gets copies, so that no write can still point into the body once it is dropped. */
  async *#copies(body: Body, send: number): AsyncGenerator<Buffer> {
    const size = this.request.origin.startsWith('https:') ? TLS_WRITE_BYTES : WRITE_BYTES
    for (const slice of slicesOf(body, size)) {
      if (send === this.#sends) this.unsent -= slice.length
      yield Buffer.from(slice)
      if (slice.length === size) countSpent(slice.length)
      await this.awaitTurn()
    }
    if (send !== this.#sends) return
    this.#isCopied = true
    const known = redirects.get(this.#address)
    if (this.#isAnswered || send > 1 || known === false) this.#drop()
    else this.#timer = setTimeout(() => this.#drop(), REDIRECT_WAIT_MS * (known ? 5 : 1)).unref()
  }

  #drop(): void {
    if (this.#isDropped) return
    this.#isDropped = true
    clearTimeout(this.#timer)
    redirects.set(this.#address, false)
    this.waiter.requestCopied?.(this.request.body ?? '')
  }
}
