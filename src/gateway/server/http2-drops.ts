import type { ServerHttp2Session } from 'node:http2'
import { DROPPED, HEADERS_TOO_LARGE, notHttp2, type Unreadable } from './unreadable.js'

/** NGHTTP2_ERR_TOO_MANY_CONTINUATIONS */
const TOO_MANY_HEADER_FRAMES = -905

/**
 * Gives a session one record as it ends, if nghttp2 ended it or dropped its last request. Node has no event for a
 * dropped request. It shows only in the session's state, which is gone by the time of `close`.
 */
export function recordDropped(session: ServerHttp2Session, unreadable: Unreadable): void {
  const peer = session.socket.remoteAddress
  let lastSeen = 0
  /** Fixed once the session is closing, since sound requests that cross a GOAWAY are dropped too. */
  let lastBeforeClosing: number | undefined
  let isOver = false
  const lastBegun = () => lastBeforeClosing ?? session.state.lastProcStreamID ?? 0
  const end = (error?: NodeJS.ErrnoException) => {
    if (isOver) return
    isOver = true
    if (error?.errno === TOO_MANY_HEADER_FRAMES) unreadable.record(peer, HEADERS_TOO_LARGE)
    else if (error?.code === 'ERR_HTTP2_ERROR') unreadable.record(peer, notHttp2(error.message))
    else {
      const last = lastBegun()
      // Node reports a stream a tick after it has read its headers.
      process.nextTick(() => last > lastSeen && unreadable.record(peer, DROPPED))
    }
  }
  session.on('stream', ({ id = 0 }) => {
    lastSeen = id
  })
  session.socket.prependListener('close', () => end())
  // Node calls this too, on a GOAWAY from the client.
  const close = session.close.bind(session)
  session.close = (callback) => {
    lastBeforeClosing = lastBegun()
    close(callback)
  }
  const destroy = session.destroy.bind(session)
  session.destroy = (error, code) => {
    end(error)
    destroy(error, code)
  }
}
