import type { OutgoingHttpHeaders } from 'node:http'
import type { Body } from '../../../core/body.js'
import { readingReply } from '../../../core/json/read.js'
import { encodeJson, writeJson } from '../../../core/json/write.js'
import { objectOr } from '../../../core/json.js'
import { Refusal, upstreamFailed } from '../../../core/refusal.js'
import { atOnce, type Sliced } from '../../../core/turns.js'
import type { EventSink, Heartbeat } from '../../http/binding.js'
import type { HttpReply } from '../../http/channel.js'
import type { EventReader, ReceivedEvent } from '../../http/event-reader.js'
import { isJsonType } from '../../http/hygiene.js'
import type { Outline } from '../../http/outline.js'
import { readInTurn } from '../../http/reading.js'
import { pastLimit, relayedHeaders, unusableStatus } from '../../http/replies.js'
import { openEventStream, type SseEvent } from '../../http/sse.js'
import type { Wire } from '../../http/wire.js'
import type { Answer, Reply } from './binding.js'
import type { Dialect } from './dialect.js'
import { hasPayload } from './dialect-1.0.js'
import { isStreaming, type Operation } from './operations.js'
import { type Respelling, respell, spellAsWritten } from './reply-spellings.js'
import { REPLY_VIEW } from './views.js'

export interface HttpAnswer extends Answer {
  readonly status: number
  /** The whole JSON, of which `result` is a part. */
  readonly body: unknown
  /** As the agent wrote it. */
  readonly bytes?: Buffer | undefined
  readonly respellings?: readonly Respelling[]
  readonly event?: SseEvent
  /** The agent's, where it is one for JSON. */
  contentType?: string | undefined
}

const RELAYED = ['a2a-extensions', 'x-a2a-extensions', 'a2a-version', 'retry-after']

/** The names under which a stream carries nothing but A2A. */
const A2A_EVENTS = [undefined, 'message', 'error']

function bodyOf({ edited, bytes, body, respellings = [] }: HttpAnswer): Promise<Body> | Body {
  if (!edited && bytes) return bytes
  spellAsWritten(respellings)
  return encodeJson(body)
}

const TWO_READINGS = "the agent's answer spells a field in two ways, with different values"

/** What JSON-RPC and REST share: JSON replies, and streams as server-sent events. */
export abstract class HttpBinding {
  #sink: EventSink<SseEvent> | undefined
  /** Once it is decoded. */
  protected operation: Operation | undefined

  constructor(protected readonly wire: Wire) {}

  abstract readonly dialect: Dialect
  /** For a result whose type the agent has not given. */
  protected abstract readonly contentType: string
  /** The name of an event that holds an error. */
  protected abstract readonly errorEvent: string | undefined
  protected abstract errorBody(refusal: Refusal): unknown
  /** Undefined when `body` is neither a result nor an error of this binding. */
  protected abstract classify(body: unknown, status: number, event?: string): Answer | undefined

  protected errorStatus(refusal: Refusal): number {
    return refusal.http
  }

  heartbeat(): Heartbeat | undefined {
    if (this.operation === undefined || !isStreaming(this.operation)) return undefined
    return { intervalMs: this.wire.limits.keepAliveInterval, beat: (headers) => this.openStream(headers).keepAlive() }
  }

  /** Whether the caller would read an answer with this status only as an event. */
  protected expectsEvents(_status: number): boolean {
    return this.wire.carriesEvents
  }

  refuse(refusal: Refusal, decisionId: string, headers: OutgoingHttpHeaders): void {
    if (this.expectsEvents(this.errorStatus(refusal))) {
      this.openStream(headers).fail(refusal, decisionId)
      return
    }
    // The only type under which Go's client reads an error.
    headers['content-type'] = 'application/json'
    this.wire.send(this.errorStatus(refusal), headers, writeJson(this.errorBody(refusal)))
  }

  async reply(answer: HttpAnswer, headers: OutgoingHttpHeaders): Promise<void> {
    if (this.wire.carriesEvents || (answer.taskNotFound && this.expectsEvents(answer.status))) {
      const sink = this.openStream(headers)
      await sink.write(answer)
      return sink.end()
    }
    headers['content-type'] = answer.contentType ?? (answer.failed ? 'application/json' : this.contentType)
    this.wire.send(answer.status, headers, await bodyOf(answer))
  }

  openStream(headers: OutgoingHttpHeaders): EventSink<HttpAnswer> {
    const farewell = (refusal: Refusal) => ({ event: this.errorEvent, data: writeJson(this.errorBody(refusal)) })
    const sink = openEventStream(this.wire, headers, farewell)
    this.#sink = sink
    const nameOf = ({ failed, event }: HttpAnswer) => (failed ? this.errorEvent : event?.event)
    return {
      ...sink,
      write: async (answer) => sink.write({ ...answer.event, event: nameOf(answer), data: await bodyOf(answer) }),
    }
  }

  readOutline({ text, status }: Outline): Answer | undefined {
    const answer = atOnce(this.#parse(Buffer.from(text), status))
    return answer instanceof Refusal ? undefined : answer
  }

  protected async readReply(reply: HttpReply | Refusal): Promise<Reply<HttpAnswer> | Refusal> {
    if (reply instanceof Refusal) return reply
    const { status, body, room } = reply
    const headers = relayedHeaders(reply.headers, RELAYED)
    if (!Buffer.isBuffer(body)) {
      const events = { [Symbol.asyncIterator]: () => ({ next: () => this.#nextAnswer(body) }) }
      return { headers, content: { events, close: () => body.close() } }
    }
    const content = unusableStatus(status) ?? (await readInTurn(this.wire, body, this.#parse(body, status)))
    if (content instanceof Refusal) {
      room.release()
      return content
    }
    const contentType = String(reply.headers['content-type'])
    if (isJsonType(contentType)) content.contentType = contentType
    return { headers, content, release: room.release }
  }

  async #nextAnswer(events: EventReader): Promise<IteratorResult<HttpAnswer | Refusal>> {
    for (;;) {
      const next = await this.#readEvent(events)
      if (next) return next
    }
  }

  /** Undefined for an event that is passed over. As a call of its own, it leaves nothing of that event in memory. */
  async #readEvent(events: EventReader): Promise<IteratorResult<HttpAnswer | Refusal> | undefined> {
    const { done, value: event } = await events.next()
    if (done || this.wire.ended) return { done: true, value: undefined }
    const value = await this.#answerIn(event)
    if (value) return { value }
    if (event.retry !== undefined) await this.#sink?.write(event)
    // The official clients parse every event as A2A, whatever its name, so a ping goes on as a comment.
    else this.#sink?.keepAlive()
    return undefined
  }

  /** Undefined for an event that is no A2A message, such as a ping. */
  async #answerIn(event: ReceivedEvent): Promise<HttpAnswer | Refusal | undefined> {
    if (event.data.length === 0) return undefined
    const answer = await readInTurn(this.wire, event.data, this.#parse(event.data, 200, event))
    if (A2A_EVENTS.includes(event.event)) return answer
    if (answer instanceof Refusal)
      return answer.fields.detail === TWO_READINGS || answer.fields.oversize ? answer : undefined
    const result = objectOr(answer.result)
    return answer.failed || this.dialect.subject(result) || hasPayload(result) ? answer : undefined
  }

  *#parse(given: Buffer, status: number, event?: SseEvent): Sliced<HttpAnswer | Refusal> {
    const notA2a = (why: string) => upstreamFailed(`the agent's answer (HTTP ${status}) is not A2A: ${why}`)
    const json = given.length > 0 ? yield* readingReply(given, REPLY_VIEW) : { value: undefined, bytes: given }
    if (json instanceof Refusal) return pastLimit(json) ?? notA2a(json.message)
    const { value: body, bytes } = json
    const respellings = yield* respell(body, this.dialect.form)
    if (!respellings) return upstreamFailed(TWO_READINGS)
    const answer = this.classify(body, status, event?.event)
    if (!answer) return notA2a(given.length > 0 ? 'The JSON is neither a result nor an error.' : 'The body is empty.')
    const { failed, taskNotFound, code, result } = answer
    return {
      failed,
      taskNotFound,
      code,
      result,
      status,
      body,
      bytes,
      respellings,
      event,
      contentType: undefined,
      edited: false,
    }
  }
}
