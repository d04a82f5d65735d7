import type { OutgoingHttpHeaders } from 'node:http'
import { readJson, writeJson } from '../../../core/json.js'
import { Refusal, upstreamFailed } from '../../../core/refusal.js'
import { decodeUtf8 } from '../../../core/text.js'
import type { EventSink } from '../../http/binding.js'
import type { HttpReply } from '../../http/channel.js'
import type { Outline } from '../../http/outline.js'
import { relayedHeaders, unusableStatus } from '../../http/replies.js'
import { openEventStream, readEvents, type SseEvent } from '../../http/sse.js'
import type { Wire } from '../../http/wire.js'
import type { Answer, Reply } from './binding.js'

export interface HttpAnswer extends Answer {
  readonly status: number
  /** The whole JSON, of which `result` is a part. */
  readonly body: unknown
  /** As the agent wrote it. */
  readonly text?: string
  readonly event?: SseEvent
}

const RELAYED = ['a2a-extensions', 'x-a2a-extensions', 'a2a-version', 'retry-after']

const textOf = ({ edited, text, body }: HttpAnswer) => (edited || text === undefined ? writeJson(body) : text)

/** What JSON-RPC and REST share: JSON replies, and streams as server-sent events. */
export abstract class HttpBinding {
  constructor(protected readonly wire: Wire) {}

  protected abstract readonly contentType: string
  protected abstract errorBody(refusal: Refusal): unknown
  /** Undefined when `body` is neither a result nor an error of this binding. */
  protected abstract classify(body: unknown, status: number, event?: string): Answer | undefined

  protected errorStatus(refusal: Refusal): number {
    return refusal.http
  }

  refuse(refusal: Refusal, _decisionId: string, headers: OutgoingHttpHeaders): void {
    headers['content-type'] = this.contentType
    this.wire.send(this.errorStatus(refusal), headers, writeJson(this.errorBody(refusal)))
  }

  reply(answer: HttpAnswer, headers: OutgoingHttpHeaders): void {
    headers['content-type'] = this.contentType
    this.wire.send(answer.status, headers, textOf(answer))
  }

  openStream(headers: OutgoingHttpHeaders): EventSink<HttpAnswer> {
    const farewell = (refusal: Refusal) => ({ event: 'error', data: writeJson(this.errorBody(refusal)) })
    const sink = openEventStream(this.wire, headers, farewell)
    return { ...sink, write: (answer) => sink.write({ ...answer.event, data: textOf(answer) }) }
  }

  readOutline({ text, status }: Outline): Answer | undefined {
    const answer = this.#parse(text, status)
    return answer instanceof Refusal ? undefined : answer
  }

  protected readReply(reply: HttpReply | Refusal): Reply<HttpAnswer> | Refusal {
    if (reply instanceof Refusal) return reply
    const { status, body } = reply
    const headers = relayedHeaders(reply.headers, RELAYED)
    if (!Buffer.isBuffer(body)) {
      const events = this.#answers(readEvents(body, this.wire.limits.maxReplyBytes))
      return { headers, content: { events, close: () => body.destroy() } }
    }
    const content = unusableStatus(status) ?? this.#parse(decodeUtf8(body), status)
    return content instanceof Refusal ? content : { headers, content }
  }

  async *#answers(events: AsyncIterable<SseEvent>): AsyncGenerator<HttpAnswer | Refusal> {
    for await (const event of events) {
      // Some servers keep a stream alive with empty events.
      if (event.data !== '') yield this.#parse(event.data, 200, event)
    }
  }

  #parse(text: string | undefined, status: number, event?: SseEvent): HttpAnswer | Refusal {
    const json = text ? readJson(text) : { value: undefined }
    const answer =
      text === undefined || json instanceof Refusal ? undefined : this.classify(json.value, status, event?.event)
    if (!answer || json instanceof Refusal) return upstreamFailed(`the agent's answer (HTTP ${status}) is not A2A`)
    const { failed, taskNotFound, result } = answer
    return { failed, taskNotFound, result, status, body: json.value, text, event }
  }
}
