import { Readable } from 'node:stream'
import type { Dispatcher } from 'undici'

type Handler = Dispatcher.DispatchHandler
type Arguments<Name extends keyof Handler> = Parameters<NonNullable<Handler[Name]>>

const CLOSED = ['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE']

/**
 * Watches a request on a connection that has been idle. If the server closes it without a word of an answer, the
 * request is sent again, but only if none of it was written or it is a pure read.
 */
export class RetryOnce implements Handler {
  #started = false
  #answered = false

  constructor(
    private readonly options: Dispatcher.DispatchOptions,
    private readonly handler: Handler,
    private readonly pool: { onClosed(): void; again(): void },
  ) {}

  onRequestStart(...all: Arguments<'onRequestStart'>): void {
    this.#started = true
    this.handler.onRequestStart?.(...all)
  }

  onResponseStart(...all: Arguments<'onResponseStart'>): void {
    this.#answered = true
    this.handler.onResponseStart?.(...all)
  }

  onResponseData(...all: Arguments<'onResponseData'>): void {
    this.handler.onResponseData?.(...all)
  }

  onResponseEnd(...all: Arguments<'onResponseEnd'>): void {
    this.handler.onResponseEnd?.(...all)
  }

  onResponseError(control: Dispatcher.DispatchController, error: NodeJS.ErrnoException): void {
    const wasClosed = !this.#answered && CLOSED.includes(error.code ?? '')
    if (wasClosed) this.pool.onClosed()
    const { method, idempotent = method === 'GET', body } = this.options
    // undici destroys a body that is a stream.
    if (wasClosed && (!this.#started || idempotent) && !(body instanceof Readable)) this.pool.again()
    else this.handler.onResponseError?.(control, error)
  }
}
