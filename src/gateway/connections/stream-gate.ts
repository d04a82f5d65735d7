// A stream must not be reset while Node reads its connection: nghttp2 would go on to use what it has freed (nodejs/node#64113).
// A lowered limit on streams takes effect at once, and nghttp2 then refuses each new one itself, as safe to send again.
import type { ServerHttp2Session } from 'node:http2'

export const MAX_CONCURRENT_STREAMS = 1000

export class StreamGate {
  #isShut = false

  /** Node resets a stream that begins just after `close`, unless no other is open and the session ends at once. */
  constructor(private readonly session: ServerHttp2Session) {
    const close = session.close.bind(session)
    let open = 0
    let isClientLeaving = false
    let isAnsweringClient = false
    session.on('stream', (stream) => {
      open++
      stream.once('close', () => --open === 0 && isClientLeaving && close())
    })
    // Node calls `close` right after this event. The client opens no more streams, and so needs no GOAWAY yet.
    session.on('goaway', () => {
      isClientLeaving = isAnsweringClient = true
    })
    session.close = (callback) => {
      const canWait = isAnsweringClient && open > 0
      isAnsweringClient = false
      if (canWait) return
      // Under a limit of none, a client would hold back its next call for ever.
      if (open > 0 && !this.#isOver) this.#lower(1, () => !session.destroyed)
      close(callback)
    }
  }

  /** Refuses new streams until the client has heard of it. False if it does so already. */
  shut(): boolean {
    if (this.#isShut || this.#isOver) return false
    this.#isShut = true
    this.#lower(0, () => !this.#isOver)
    return true
  }

  /** Until the client has heard of it, but not within one turn, since a client can acknowledge what it has yet to see. */
  #lower(maxConcurrentStreams: number, mayRaise: () => boolean): void {
    const raise = () => {
      this.#isShut = false
      if (mayRaise()) this.session.settings({ maxConcurrentStreams: MAX_CONCURRENT_STREAMS })
    }
    this.session.settings({ maxConcurrentStreams }, () => setImmediate(raise))
  }

  get #isOver(): boolean {
    return this.session.closed || this.session.destroyed
  }
}
