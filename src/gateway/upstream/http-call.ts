import type { IncomingHttpHeaders } from 'node:http'
import { Readable } from 'node:stream'
import type { Dispatcher } from 'undici'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import { errorMessage, joinChunks } from '../../core/text.js'

export type Headers = Record<string, string>

export interface HttpRequest {
  readonly method: string
  readonly path: string
  readonly headers: Headers
  readonly body?: string | undefined
}

export interface HttpReply {
  readonly status: number
  readonly headers: IncomingHttpHeaders
  /** An event stream is handed over as it starts; anything else, once it is whole. */
  readonly body: Buffer | Readable
}

/** Whoever waits for the reply. */
export interface Waiter {
  /** Calls `listener` when the caller leaves, at once if it already has. Returns how to stop listening. */
  onGone(listener: () => void): () => void
  /** A refusal when there is no room for a reply of this size. */
  hold(which: 'reply', size: number): Refusal | undefined
}

export interface CallLimits {
  readonly timeout: number
  readonly maxReplyBytes: number
}

const callerLeft = new Refusal('upstream_failed', { detail: 'the caller left before the agent answered' })

export const timedOut = (timeout: number) =>
  new Refusal('upstream_failed', {
    http: 504,
    message: 'The agent did not answer in time.',
    detail: `no answer within ${timeout} ms`,
  })

/** One call on undici's lowest level, which is several times cheaper than `fetch` and rewrites nothing. */
export function httpCall(
  dispatcher: Dispatcher,
  request: HttpRequest,
  { timeout, maxReplyBytes }: CallLimits,
  waiter: Waiter,
): Promise<HttpReply | Refusal> {
  return new Promise((resolve) => {
    let controller: Dispatcher.DispatchController | undefined
    let abandoned: Error | undefined
    let stream: Readable | undefined
    let stopListening: (() => void) | undefined
    let status = 0
    let headers: IncomingHttpHeaders = {}
    let size = 0
    const chunks: Buffer[] = []

    const settle = (outcome: HttpReply | Refusal) => {
      clearTimeout(timer)
      stopListening?.()
      resolve(outcome)
    }
    const abandon = (refusal: Refusal) => {
      abandoned = new Error(refusal.fields.detail)
      settle(refusal)
      controller?.abort(abandoned)
    }
    const timer = setTimeout(() => abandon(timedOut(timeout)), timeout)
    stopListening = waiter.onGone(() => abandon(callerLeft))
    if (abandoned) return

    dispatcher.dispatch(request, {
      onRequestStart(started) {
        controller = started
        if (abandoned) started.abort(abandoned)
      },
      onResponseStart(control, statusCode, replyHeaders) {
        status = statusCode
        headers = replyHeaders
        if (status !== 200 || !/^text\/event-stream\s*(?:;|$)/i.test(String(headers['content-type']))) return
        stream = new Readable({
          read: () => control.resume(),
          destroy(error, done) {
            if (!this.readableEnded) control.abort(error ?? new Error('the stream was closed'))
            done(error)
          },
        })
        // The error stays on the stream for whoever reads it, who may not have started yet.
        stream.on('error', () => {})
        settle({ status, headers, body: stream })
      },
      onResponseData(control, chunk) {
        if (stream) {
          if (!stream.push(chunk)) control.pause()
          return
        }
        size += chunk.length
        const refusal =
          size > maxReplyBytes
            ? upstreamFailed(`the reply is over maxReplyBytes (${maxReplyBytes})`)
            : waiter.hold('reply', size)
        if (refusal) abandon(refusal)
        else chunks.push(chunk)
      },
      onResponseEnd() {
        if (stream) stream.push(null)
        else settle({ status, headers, body: joinChunks(chunks) })
      },
      onResponseError(_, error) {
        if (stream) stream.destroy(error)
        else settle(upstreamFailed(errorMessage(error)))
      },
    })
  })
}
