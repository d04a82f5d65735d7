import type { IncomingHttpHeaders } from 'node:http'
import { Readable } from 'node:stream'
import type { Dispatcher } from 'undici'
import { sizeOf } from '../../core/body.js'
import { Refusal, replyTooLarge, upstreamFailed } from '../../core/refusal.js'
import { errorMessage, joinChunks } from '../../core/text.js'
import type { HttpReply, HttpRequest, Tap, Waiter } from '../../protocols/http/channel.js'
import { type BodyReader, type Flow, Inflater } from './inflate.js'
import { slashRedirect } from './trailing-slash.js'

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
  request: HttpRequest & { readonly origin: string },
  { timeout, maxReplyBytes }: CallLimits,
  waiter: Waiter,
  tap?: Tap,
): Promise<HttpReply | Refusal> {
  return new Promise((resolve) => {
    let flow: Flow | undefined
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
      if (tapped) flow?.resume()
      else flow?.abort(abandoned)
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

    const plain: BodyReader = {
      data(source, chunk) {
        tap?.data(chunk)
        if (abandoned) return
        if (stream) {
          if (!stream.push(chunk)) source.pause()
          return
        }
        size += chunk.length
        const refusal = size > maxReplyBytes ? replyTooLarge(maxReplyBytes) : waiter.hold('reply', size)
        if (refusal) abandon(refusal)
        else chunks.push(chunk)
      },
      end() {
        over = true
        tap?.end()
        if (stream) stream.push(null)
        else settle({ status, headers, body: joinChunks(chunks) })
      },
      fail(error) {
        over = true
        tap?.end()
        if (stream) stream.destroy(error)
        else settle(upstreamFailed(errorMessage(error)))
      },
    }
    let reader = plain
    let redirected = false

    const handler: Dispatcher.DispatchHandler = {
      onRequestStart(started) {
        flow = started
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
        const path = redirected ? undefined : slashRedirect(request.origin, request.path, status, headers)
        if (path !== undefined) {
          redirected = true
          reader = { ...plain, data() {}, end: () => dispatch(path) }
          return
        }
        const encoding = String(headers['content-encoding'] || 'identity').toLowerCase()
        const inflater = encoding === 'identity' ? undefined : new Inflater(encoding, control, plain)
        reader = inflater ?? plain
        flow = inflater ?? control
        const isStream = status === 200 && /^text\/event-stream\s*(?:;|$)/i.test(String(headers['content-type']))
        tap?.head(status, isStream)
        if (!isStream || abandoned) return
        stream = new Readable({
          read: () => flow?.resume(),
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
      onResponseData: (control, chunk) => reader.data(control, chunk),
      onResponseEnd: () => reader.end(),
      onResponseError: (_, error) => reader.fail(error),
    }
    const dispatch = (path: string) => dispatcher.dispatch(optionsFor(request, path), handler)
    dispatch(request.path)
  })
}

function optionsFor(request: HttpRequest, path: string): Dispatcher.DispatchOptions {
  const { body, headers } = request
  if (body === undefined || typeof body === 'string' || Buffer.isBuffer(body)) return { ...request, path, body }
  const length = { 'content-length': String(sizeOf(body)) }
  return { ...request, path, headers: { ...headers, ...length }, body: Readable.from(body) }
}
