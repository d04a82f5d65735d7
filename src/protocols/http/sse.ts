import type { OutgoingHttpHeaders } from 'node:http'
import type { Readable } from 'node:stream'
import { createParser } from 'eventsource-parser'
import { type Body, textOf } from '../../core/body.js'
import type { Refusal } from '../../core/refusal.js'
import type { EventSink } from './binding.js'
import type { Wire } from './wire.js'

/** `retry` comes as an event of its own, with no data. */
export interface SseEvent {
  readonly event?: string | undefined
  readonly id?: string | undefined
  readonly retry?: number
  readonly data: Body
}

export interface ReceivedEvent extends SseEvent {
  readonly data: Buffer
}

/** Reads only as fast as it is consumed. Throws when the stream breaks or an event is over `maxSize`. */
export async function* readEvents(stream: Readable, maxSize: number): AsyncGenerator<ReceivedEvent> {
  const events: ReceivedEvent[] = []
  let overflow = false
  const parser = createParser({
    maxBufferSize: maxSize,
    // The parser's own limit counts characters, and only those of an unfinished event.
    onEvent(event) {
      overflow ||= Buffer.byteLength(event.data) > maxSize
      if (!overflow) events.push({ ...event, data: Buffer.from(event.data) })
    },
    onRetry(retry) {
      if (!overflow && Number.isSafeInteger(retry)) events.push({ data: Buffer.alloc(0), retry })
    },
    onError(error) {
      overflow ||= error.type === 'max-buffer-size-exceeded'
    },
  })
  const decoder = new TextDecoder()
  for await (const chunk of stream) {
    parser.feed(decoder.decode(chunk, { stream: true }))
    yield* events.splice(0)
    if (overflow) throw new Error(`an event is over maxReplyBytes (${maxSize})`)
  }
}

export function formatEvent({ event, id, data, retry }: SseEvent): string {
  if (retry !== undefined) return `retry: ${retry}\n\n`
  const head = (event === undefined ? '' : `event: ${event}\n`) + (id === undefined ? '' : `id: ${id}\n`)
  return `${head}data: ${textOf(data).replaceAll('\n', '\ndata: ')}\n\n`
}

export function openEventStream(
  wire: Wire,
  headers: OutgoingHttpHeaders,
  farewell: (refusal: Refusal, decisionId: string) => SseEvent,
): EventSink<SseEvent> {
  wire.response.writeHead(200, {
    ...headers,
    'content-type': 'text/event-stream',
    'cache-control': 'no-store, no-transform',
    // Tells an nginx in front not to hold events back.
    'x-accel-buffering': 'no',
  })
  wire.response.flushHeaders()
  return {
    write: (event) => wire.write(formatEvent(event)),
    keepAlive() {
      if (wire.response.writableLength === 0) void wire.write(': keep-alive\n\n')
    },
    end: () => wire.end(),
    fail: (refusal, decisionId) => wire.end(formatEvent(farewell(refusal, decisionId))),
  }
}
