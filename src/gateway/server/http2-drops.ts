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
  let isOver = false
  const end = (error?: NodeJS.ErrnoException) => {
    if (isOver) return
    isOver = true
    if (error?.errno === TOO_MANY_HEADER_FRAMES) unreadable.record(peer, HEADERS_TOO_LARGE)
    else if (error?.code === 'ERR_HTTP2_ERROR') unreadable.record(peer, notHttp2(error.message))
    else if ((session.state.lastProcStreamID ?? 0) > lastSeen) unreadable.record(peer, DROPPED)
  }
  session.on('stream', ({ id = 0 }) => {
    lastSeen = id
  })
  session.socket.prependListener('close', () => end())
  const destroy = session.destroy.bind(session)
  session.destroy = (error, code) => {
    end(error)
    destroy(error, code)
  }
}
