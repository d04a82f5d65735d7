import { type ClientHttp2Stream, constants, type IncomingHttpHeaders, type OutgoingHttpHeaders } from 'node:http2'
import { unescape as percentDecode } from 'node:querystring'
import type { Body } from '../../core/body.js'
import { Countdown } from '../../core/countdown.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import { errorMessage } from '../../core/text.js'
import type { GrpcReply, GrpcRequest, GrpcStatus, Tap, Waiter } from '../../protocols/http/channel.js'
import { type Room, UNCOUNTED_BYTES } from '../../protocols/http/room.js'
import { slicesOf } from '../../protocols/http/slices.js'
import type { Rejectable } from './bearer.js'
import type { GrpcChannel } from './grpc-channel.js'
import type { GrpcConnection } from './grpc-connection.js'
import { GrpcMessages } from './grpc-messages.js'
import { type CallLimits, timedOut } from './http-call.js'

const [OK, CANCELLED, DEADLINE_EXCEEDED, UNAUTHENTICATED] = [0, 1, 4, 16]
/** These tell of the gateway's way to the agent, which is not the caller's business. */
const WITHHELD: Record<number, string> = { 14: 'UNAVAILABLE', 16: 'UNAUTHENTICATED' }
const LONGEST_TIMER_MS = 2 ** 31 - 1

const cancelled = upstreamFailed('the call was cancelled')
const pastDeadline = new Refusal('upstream_failed', { ...timedOut(0).fields, detail: "the caller's deadline passed" })
const agentsDeadline = new Refusal('upstream_failed', {
  ...timedOut(0).fields,
  detail: 'the agent answered DEADLINE_EXCEEDED',
})

/** Is told what followed the headers of a plain call: an answer, or this failure. */
type OnAnswer = (failure?: Refusal) => void

/** Resolves once the agent has begun to answer. It is sent once, on a connection of `account`'s own. */
export async function grpcCall(
  channel: GrpcChannel,
  account: string,
  request: GrpcRequest & Rejectable,
  limits: CallLimits,
  waiter: Waiter,
  tap?: Tap,
  onAnswer?: OnAnswer,
): Promise<GrpcReply | Refusal> {
  if (request.deadline <= performance.now()) return pastDeadline
  const call = new GrpcCall(request, limits, waiter, tap, onAnswer)
  while (!call.abandoned) {
    const connection = channel.join(account)
    if (connection.isOpening) await Promise.race([connection.opened, call.begun])
    if (connection.isLost) call.abandon(upstreamFailed(connection.failure ?? 'the agent closed the connection'))
    if (!call.abandoned && !connection.isOverbooked) {
      call.send(connection, request)
      break
    }
    connection.leave()
  }
  return call.begun
}

/** Written without generators, which would keep a stream's last message alive while they wait for the next. */
class GrpcCall implements AsyncIterableIterator<Buffer | GrpcStatus | Refusal> {
  readonly begun: Promise<GrpcReply | Refusal>
  /** Why the gateway has given up. */
  abandoned: Refusal | undefined
  #begin: (outcome: GrpcReply | Refusal) => void = () => {}
  readonly #streaming: boolean
  readonly #onUnauthenticated: Rejectable['onUnauthenticated']
  /** For the whole of a plain call. In a stream, for its start and for each message that takes room. */
  #clock: Countdown | undefined
  readonly #deadline: NodeJS.Timeout | undefined
  readonly #room: Room
  readonly #stopListening: (() => void) | undefined
  #stream: ClientHttp2Stream | undefined
  #messages: GrpcMessages | undefined
  #trailers: IncomingHttpHeaders | undefined
  /** Why there are no trailers. */
  #loss = 'the agent ended the stream without a status'
  /** Until the stream has closed. After that its connection may end for other reasons. */
  #connection: GrpcConnection | undefined
  #hasAnswered = false
  #wasReset = false
  #isOver = false

  constructor(
    { streaming, deadline, onUnauthenticated }: GrpcRequest & Rejectable,
    private readonly limits: CallLimits,
    private readonly waiter: Waiter,
    private readonly tap: Tap | undefined,
    private readonly onAnswer: OnAnswer | undefined,
  ) {
    this.begun = new Promise((resolve) => {
      this.#begin = resolve
    })
    this.#streaming = streaming
    this.#onUnauthenticated = onUnauthenticated
    this.#startClock()
    const left = Math.max(0, deadline - performance.now())
    if (left < LONGEST_TIMER_MS) this.#deadline = setTimeout(() => this.abandon(pastDeadline), left)
    const room = waiter.room()
    const excused = (wait: Promise<void> | undefined) => wait && (this.#clock?.except(wait) ?? wait)
    this.#room = {
      grow: (size) => {
        if (size > UNCOUNTED_BYTES) this.#startClock()
        return excused(room.grow(size))
      },
      hold: (size) => excused(room.hold(size)),
      release: () => room.release(),
      turns: room.turns,
    }
    this.#stopListening = waiter.onGone(() => this.abandon(cancelled))
  }

  send(connection: GrpcConnection, request: GrpcRequest): void {
    try {
      this.#stream = connection.request(headersOf(request))
    } catch (error) {
      connection.leave()
      this.abandon(upstreamFailed(errorMessage(error)))
      return
    }
    this.#follow(this.#stream, connection)
    this.tap?.sent(() => {})
    void this.#write(this.#stream, request.message)
  }

  /** A large message goes in copied slices, so that the caller's request can be freed while the call goes on. */
  async #write(stream: ClientHttp2Stream, message: Body): Promise<void> {
    if (Buffer.isBuffer(message)) stream.end(message)
    else {
      for (const slice of slicesOf(message)) {
        if (!stream.writable) break
        if (!stream.write(Buffer.from(slice))) await drained(stream)
      }
      stream.end()
    }
    this.waiter.requestCopied?.(message)
  }

  #follow(stream: ClientHttp2Stream, connection: GrpcConnection): void {
    const messages = new GrpcMessages(stream, this.limits.maxReplyBytes, this.#room)
    this.#messages = messages
    this.#connection = connection
    const begin = (headers: IncomingHttpHeaders) =>
      this.#begin({ headers, items: this, cancel: () => this.abandon(cancelled) })
    // Node has handed over all the data by then, though it may not have been read.
    const conclude = (trailers: IncomingHttpHeaders) => {
      this.#trailers = trailers
      if (Number(trailers['grpc-status']) === UNAUTHENTICATED) this.#onUnauthenticated?.()
      this.#stopClocks()
      messages.complete()
    }
    stream.on('response', (headers) => {
      const status = headers[':status']
      if (status === 401) this.#onUnauthenticated?.()
      if (headers['grpc-status'] !== undefined) conclude(headers)
      else if (status !== 200) return this.abandon(upstreamFailed(`the agent answered with HTTP ${status}`))
      if (this.#streaming) this.#stopClock()
      messages.encoding = headers['grpc-encoding']
      begin(this.#trailers ? {} : headers)
    })
    stream.on('trailers', conclude)
    stream.on('end', () => messages.complete())
    stream.on('error', (error) => {
      this.#loss = errorMessage(error)
    })
    stream.on('close', () => {
      this.#noteLoss()
      this.#connection = undefined
      connection.leave(this.#wasReset)
      this.#stopClocks()
      messages.complete()
      begin({})
    })
  }

  [Symbol.asyncIterator]() {
    return this
  }

  async next(): Promise<IteratorResult<Buffer | GrpcStatus | Refusal, undefined>> {
    if (this.#isOver) return { done: true, value: undefined }
    // The message before has been passed on. A plain call's keeps its room until it is cancelled or the caller has it.
    if (this.#streaming) this.#room.release()
    const message = await this.#messages?.next(this.#hasAnswered && !this.#streaming)
    if (this.#streaming) this.#stopClock()
    if (message instanceof Refusal) this.abandon(message)
    else if (message && !this.abandoned) {
      this.#tell()
      this.#hasAnswered = true
      return { done: false, value: message }
    }
    // Node ends a stream that is reset or lost a moment before it says why.
    if (!this.abandoned && !this.#trailers) {
      await new Promise(setImmediate)
      this.#noteLoss()
    }
    this.#isOver = true
    const value = this.abandoned ?? this.#status()
    this.#tell(value instanceof Refusal ? value : undefined)
    const code = Number(this.#trailers?.['grpc-status'])
    this.#close(this.abandoned !== undefined || code === CANCELLED || code === DEADLINE_EXCEEDED)
    return value ? { done: false, value } : { done: true, value }
  }

  abandon(why: Refusal): void {
    if (!this.#isOver && !this.abandoned) {
      this.abandoned = why
      this.#begin(why)
      this.#close(true)
    }
    this.#room.release()
  }

  #noteLoss(): void {
    if (!this.#connection) return
    const code = this.#stream?.rstCode
    if (this.#connection.isLost) this.#loss = this.#connection.failure ?? 'the connection to the agent was lost'
    else if (code) this.#loss = `the agent reset the stream with HTTP/2 error ${code}`
  }

  #tell(failure?: Refusal): void {
    if (!this.#streaming && !this.#hasAnswered) this.onAnswer?.(failure)
  }

  #close(cut: boolean): void {
    this.#stopClocks()
    this.#stopListening?.()
    this.#messages?.stop()
    const stream = this.#stream
    this.#stream = undefined
    if (!stream) return
    this.tap?.end(cut)
    if (stream.closed) stream.destroy()
    else if (this.#trailers && stream.writableFinished) stream.removeAllListeners('readable').resume()
    else {
      this.#wasReset = true
      stream.close(constants.NGHTTP2_CANCEL)
    }
  }

  #startClock(): void {
    const { timeout } = this.limits
    this.#clock ??= new Countdown(timeout, () => this.abandon(timedOut(timeout)))
  }

  #stopClock(): void {
    this.#clock?.stop()
    this.#clock = undefined
  }

  #stopClocks(): void {
    this.#stopClock()
    clearTimeout(this.#deadline)
  }

  /** Undefined if it is OK. */
  #status(): GrpcStatus | Refusal | undefined {
    const { 'grpc-status': written, 'grpc-message': text, 'grpc-status-details-bin': details } = this.#trailers ?? {}
    if (!/^\d{1,9}$/.test(String(written))) return upstreamFailed(this.#loss)
    const code = Number(written)
    if (code === OK) return this.#messages?.isCutShort ? upstreamFailed('the reply ends within a message') : undefined
    // The agent's own words may quote an input, so they stay out of the audit log.
    if (code === DEADLINE_EXCEEDED) return agentsDeadline
    if (WITHHELD[code]) return upstreamFailed(`the agent answered ${WITHHELD[code]}`)
    const message = percentDecode(String(text ?? ''))
    return { code, message, details: details === undefined ? undefined : Buffer.from(String(details), 'base64') }
  }
}

const drained = (stream: ClientHttp2Stream) =>
  new Promise<void>((resolve) => {
    const resume = () => {
      stream.off('drain', resume).off('close', resume)
      resolve()
    }
    stream.on('drain', resume).on('close', resume)
  })

function headersOf({ path, headers, deadline }: GrpcRequest): OutgoingHttpHeaders {
  const sent: OutgoingHttpHeaders = { ':method': 'POST', ':path': path }
  for (const [name, value] of Object.entries(headers)) if (/^[ -~]*$/.test(value)) sent[name.toLowerCase()] = value
  sent['content-type'] = 'application/grpc'
  sent['grpc-accept-encoding'] = 'identity,deflate,gzip'
  sent.te = 'trailers'
  // The gateway's own timeout is not passed on, since it stands still while a reply waits for room.
  if (Number.isFinite(deadline)) sent['grpc-timeout'] = formatTimeout(Math.max(1, deadline - performance.now()))
  return sent
}

/** In at most eight digits. */
function formatTimeout(ms: number): string {
  if (ms < 1e7) return `${Math.ceil(ms)}m`
  return ms < 1e10 ? `${Math.ceil(ms / 1000)}S` : `${Math.floor(ms / 3_600_000)}H`
}
