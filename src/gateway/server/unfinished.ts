// A caller that was refused in mid-body has a moment to read why, and may not hold the connection by sending on.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { constants, type Http2ServerRequest, type Http2ServerResponse } from 'node:http2'

const DRAIN_MS = 500
/** How much longer a refusal may wait for HTTP/2's flow control. */
const UNREAD_MS = 2000

export function dropIfUnfinished(request: IncomingMessage, response: ServerResponse): void {
  if (request.complete) return
  const drop = () => setTimeout(() => request.complete || request.socket.destroySoon(), DRAIN_MS).unref()
  // A pipelined refusal waits for the replies before it.
  if (response.socket === null && !response.writableFinished) response.once('finish', drop)
  else drop()
}

export function resetIfUnfinished(request: Http2ServerRequest, response: Http2ServerResponse): void {
  const { stream } = request
  if (request.complete || stream.endAfterHeaders || !response.writableEnded) return
  request.resume()
  const reset = (mayWait: boolean) => {
    if (request.complete) return
    if (stream.writableFinished) stream.close()
    else if (mayWait) timer = setTimeout(reset, UNREAD_MS, false).unref()
    else stream.close(constants.NGHTTP2_CANCEL)
  }
  let timer = setTimeout(reset, DRAIN_MS, true).unref()
  stream.once('close', () => clearTimeout(timer))
}
