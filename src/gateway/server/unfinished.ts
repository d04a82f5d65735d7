// A caller that was refused in mid-body has a moment to read why, and may not hold the connection by sending on.
import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2'

const DRAIN_MS = 500

export function dropIfUnfinished(request: IncomingMessage, response: ServerResponse): void {
  if (request.complete) return
  const drop = () => setTimeout(() => request.complete || request.socket.destroySoon(), DRAIN_MS).unref()
  // A pipelined refusal waits for the replies before it.
  if (response.socket === null && !response.writableFinished) response.once('finish', drop)
  else drop()
}

/** Closing waits for what has yet to be sent, for as long as `readerTimeout` allows. */
export function resetIfUnfinished({ complete, stream }: Http2ServerRequest, response: Http2ServerResponse): void {
  if (complete || stream.endAfterHeaders || !response.writableEnded) return
  setTimeout(() => stream.close(), DRAIN_MS).unref()
}
