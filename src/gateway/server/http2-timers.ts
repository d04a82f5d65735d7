import type { ServerHttp2Session } from 'node:http2'
import type { Limits } from '../../config/schema.js'
import { DEAD_CONNECTION } from '../../protocols/http/cuts.js'
import { noteCutCalls } from '../connections/table.js'

/** Ends a session that never brings a request, has been idle for too long, or takes nothing more. */
export function keepTime(session: ServerHttp2Session, limits: () => Limits): void {
  let open = 0
  let usedAt = performance.now()
  let written = { bytes: 0, at: 0 }
  const firstRequest = setTimeout(() => session.destroy(), limits().headersTimeout).unref()
  // A ping keeps quiet streams alive through load balancers, as a comment does for server-sent events.
  const ping = () => {
    const [bytes, at] = [session.socket.bytesWritten, performance.now()]
    if (bytes !== written.bytes) written = { bytes, at }
    // When nghttp2 gives a connection up, Node may say nothing, and then neither reads nor writes it again.
    if (at - written.at > limits().readerTimeout) {
      noteCutCalls(session.socket, DEAD_CONNECTION)
      session.destroy()
    } else if (session.closed) {
      // Node sends no more pings then, and a GOAWAY may be repeated.
      session.goaway()
    } else session.ping(() => {})
  }
  const review = () => {
    if (session.destroyed) return
    if (open > 0) ping()
    // Closing waits for a stream whose headers are half sent, and Node reports no such stream.
    else if (session.closed) session.destroy()
    else if (performance.now() - usedAt > limits().idleTimeout) session.close()
  }
  const timer = setInterval(review, Math.min(limits().keepAliveInterval, limits().idleTimeout)).unref()
  session.on('close', () => {
    clearInterval(timer)
    clearTimeout(firstRequest)
  })
  session.on('stream', (stream) => {
    open++
    clearTimeout(firstRequest)
    stream.once('close', () => {
      open--
      usedAt = performance.now()
    })
  })
}
