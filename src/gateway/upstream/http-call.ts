import type { IncomingHttpHeaders } from 'node:http'
import { Readable } from 'node:stream'
import { type Dispatcher, errors } from 'undici'
import { Countdown } from '../../core/countdown.js'
import { Refusal, replyTooLarge, upstreamFailed } from '../../core/refusal.js'
import { errorMessage } from '../../core/text.js'
import { nextBatch, nextTurn } from '../../core/turns.js'
import { Arriving } from '../../protocols/http/arriving.js'
import type { HttpReply, Tap, Waiter } from '../../protocols/http/channel.js'
import { EventReader } from '../../protocols/http/event-reader.js'
import { type BodyReader, type Flow, Inflater } from './inflate.js'
import { Outgoing, type UpstreamRequest } from './outgoing.js'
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

/** Is told how a call ended that was followed after its caller had left: with an answer, or with this failure. */
export type LateEnd = (failure?: Refusal) => void

/** Spares a small reply the promises that a large one needs. */
const after = <T>(value: Promise<T> | T, next: (value: T) => void) =>
  void (value instanceof Promise ? value.then(next) : next(value))

/** One call on undici's lowest level, which is several times cheaper than `fetch` and rewrites nothing. */
export function httpCall(
  dispatcher: Dispatcher,
  request: UpstreamRequest,
  { timeout, maxReplyBytes }: CallLimits,
  waiter: Waiter,
  tap?: Tap,
  onLateEnd?: LateEnd,
): Promise<HttpReply | Refusal> {
  return new Promise((resolve) => {
    let flow: Flow | undefined
    let abandoned: Error | undefined
    let tapped = false
    let over = false
    /** The caller has left, and the agent has the rest of its time to answer the tap. */
    let isLate = false
    let stream: Readable | undefined
    let stopListening: (() => void) | undefined
    let status = 0
    let headers: IncomingHttpHeaders = {}
    let waiting: Promise<void> | undefined
    const body = new Arriving(maxReplyBytes)
    const room = waiter.room()
    const outgoing = new Outgoing(request, waiter, () => clock.except(nextTurn(room.turns)))

    const settle = (outcome: HttpReply | Refusal) => {
      if (!isLate) clock.stop()
      stopListening?.()
      resolve(outcome)
    }
    const endLate = (failure?: Refusal) => {
      if (!isLate) return
      isLate = false
      clock.stop()
      // A proxy's error page is no sign of life.
      if (failure || (status >= 200 && status < 500)) onLateEnd?.(failure)
    }
    const hangUpIfUnread = () => {
      if (!abandoned || over) return
      // An agent that lacks part of the request has no work to follow, and the body would stay in memory uncounted.
      if (tapped && (status > 0 || outgoing.unsent === 0)) flow?.resume()
      else {
        endLate()
        flow?.abort(abandoned)
      }
    }
    const abandon = (refusal: Refusal) => {
      abandoned = new Error(refusal.fields.detail)
      body.drop()
      room.release()
      settle(refusal)
      hangUpIfUnread()
    }
    const clock = new Countdown(timeout, () => (isLate ? endLate : abandon)(timedOut(timeout)))
    stopListening = waiter.onGone(() => {
      isLate = tapped && !over
      abandon(callerLeft)
    })
    if (abandoned) return

    const deliver = (whole: Buffer) => void nextBatch().then(() => settle({ status, headers, body: whole, room }))
    const plain: BodyReader = {
      data(source, chunk) {
        tap?.data(chunk)
        if (abandoned) return
        if (stream) {
          if (!stream.push(chunk)) source.pause()
          return
        }
        if (body.size + chunk.length > maxReplyBytes) return abandon(replyTooLarge(maxReplyBytes))
        body.add(chunk)
        waiting = room.grow(body.size) ?? body.pace(room.turns)
        if (!waiting) return
        source.pause()
        void clock.except(waiting).then(() => source.resume())
      },
      end() {
        over = true
        endLate()
        clock.stop()
        tap?.end()
        if (stream) stream.push(null)
        else if (!abandoned)
          after(waiting, () => after(room.hold(body.size), () => after(body.take(room.turns), deliver)))
      },
      fail(error) {
        over = true
        // The gateway itself may have hung up, as it does when it stops.
        if (isLate)
          endLate(
            error === abandoned || error instanceof errors.ClientDestroyedError
              ? undefined
              : upstreamFailed(errorMessage(error)),
          )
        tap?.end()
        if (stream) stream.destroy(error)
        else abandon(upstreamFailed(errorMessage(error)))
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
        if (status === 401) request.onUnauthenticated?.()
        const path = redirected ? undefined : slashRedirect(request.origin, request.path, status, headers)
        if (path !== undefined && outgoing.redirected()) {
          redirected = true
          reader = { ...plain, data() {}, end: () => dispatch(path) }
          return
        }
        outgoing.answered()
        const encoding = String(headers['content-encoding'] || 'identity').toLowerCase()
        const inflater = encoding === 'identity' ? undefined : new Inflater(encoding, control, plain)
        reader = inflater ?? plain
        flow = inflater ?? control
        const isStream = status === 200 && /^text\/event-stream\s*(?:;|$)/i.test(String(headers['content-type']))
        tap?.head(status, isStream)
        if (isStream) endLate()
        if (!isStream || abandoned) return
        stream = new Readable({
          // What is read ahead is not counted.
          highWaterMark: 0,
          read: () => flow?.resume(),
          destroy(error, done) {
            abandoned ??= error ?? new Error('the stream was closed')
            hangUpIfUnread()
            done(error)
          },
        })
        // The error stays on the stream for whoever reads it, who may not have started yet.
        stream.on('error', () => {})
        const limits = { maxBytes: maxReplyBytes, timeout, room: inflater?.counting(room) ?? room }
        settle({ status, headers, body: new EventReader(stream, limits), room })
      },
      onResponseData: (control, chunk) => reader.data(control, chunk),
      onResponseEnd: () => reader.end(),
      onResponseError: (_, error) => reader.fail(error),
    }
    const dispatch = (path: string) => dispatcher.dispatch(outgoing.optionsFor(path), handler)
    dispatch(request.path)
  })
}
