import type { IncomingHttpHeaders } from 'node:http'
import { Readable } from 'node:stream'
import type { Dispatcher } from 'undici'
import { Refusal, replyTooLarge, upstreamFailed } from '../../core/refusal.js'
import { errorMessage, joinChunks } from '../../core/text.js'
import type { HttpReply, HttpRequest, Tap, Waiter } from '../../protocols/http/channel.js'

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
  tap?: Tap,
): Promise<HttpReply | Refusal> {
  return new Promise((resolve) => {
    let controller: Dispatcher.DispatchController | undefined
    let abandoned: Error | undefined
    let tapped = false
    let over = false
    let stream: Readable | undefined
    let stopListening: (() => void) | undefined
    let status = 0
    let headers: IncomingHttpHeaders = {}
    let size = 0
    let chunks: Buffer[] = []

    const settle = (outcome: HttpReply | Refusal) => {
      clearTimeout(timer)
      stopListening?.()
      resolve(outcome)
    }
    const hangUpIfUnread = () => {
      if (!abandoned || over) return
      if (tapped) controller?.resume()
      else controller?.abort(abandoned)
    }
    const abandon = (refusal: Refusal) => {
      abandoned = new Error(refusal.fields.detail)
      chunks = []
      settle(refusal)
      hangUpIfUnread()
    }
    const timer = setTimeout(() => abandon(timedOut(timeout)), timeout)
    stopListening = waiter.onGone(() => abandon(callerLeft))
    if (abandoned) return

    dispatcher.dispatch(request, {
      onRequestStart(started) {
        controller = started
        if (abandoned) return started.abort(abandoned)
        tapped = tap !== undefined
        tap?.sent(() => {
          tapped = false
          hangUpIfUnread()
        })
      },
      onResponseStart(control, statusCode, replyHeaders) {
        status = statusCode
        headers = replyHeaders
        const isStream = status === 200 && /^text\/event-stream\s*(?:;|$)/i.test(String(headers['content-type']))
        tap?.head(status, isStream)
        if (!isStream || abandoned) return
        stream = new Readable({
          read: () => control.resume(),
          destroy(error, done) {
            abandoned ??= error ?? new Error('the stream was closed')
            hangUpIfUnread()
            done(error)
          },
        })
        // The error stays on the stream for whoever reads it, who may not have started yet.
        stream.on('error', () => {})
        settle({ status, headers, body: stream })
      },
      onResponseData(control, chunk) {
        tap?.data(chunk)
        if (abandoned) return
        if (stream) {
          if (!stream.push(chunk)) control.pause()
          return
        }
        size += chunk.length
        const refusal = size > maxReplyBytes ? replyTooLarge(maxReplyBytes) : waiter.hold('reply', size)
        if (refusal) abandon(refusal)
        else chunks.push(chunk)
      },
      onResponseEnd() {
        over = true
        tap?.end()
        if (stream) stream.push(null)
        else settle({ status, headers, body: joinChunks(chunks) })
      },
      onResponseError(_, error) {
        over = true
        tap?.end()
        if (stream) stream.destroy(error)
        else settle(upstreamFailed(errorMessage(error)))
      },
    })
  })
}
