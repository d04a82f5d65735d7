// A stream must not be reset while Node reads its connection: nghttp2 would go on to use what it has freed (nodejs/node#64113).
// A lowered limit on streams takes effect at once, and nghttp2 then refuses each new one itself, as safe to send again.
import type { ServerHttp2Session } from 'node:http2'

export const MAX_CONCURRENT_STREAMS = 1000

export class StreamGate {
  #isShut = false

  constructor(private readonly session: ServerHttp2Session) {
    // Node resets a stream that begins just after `close`, which it calls too, on a GOAWAY from the client.
    const close = session.close.bind(session)
    session.close = (callback) => {
      this.shut()
      close(callback)
    }
  }

  /** Refuses new streams until the client has heard of it. False if it does so already. */
  shut(): boolean {
    const { session } = this
    const isOver = () => session.closed || session.destroyed
    if (this.#isShut || isOver()) return false
    this.#isShut = true
    session.settings({ maxConcurrentStreams: 0 }, () => {
      if (isOver()) return
      this.#isShut = false
      session.settings({ maxConcurrentStreams: MAX_CONCURRENT_STREAMS })
    })
    return true
  }
}
