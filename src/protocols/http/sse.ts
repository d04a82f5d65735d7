import type { OutgoingHttpHeaders } from 'node:http'
import { type Body, sizeOf } from '../../core/body.js'
import type { Refusal } from '../../core/refusal.js'
import type { EventSink } from './binding.js'
import { slicesOf, WRITE_BYTES } from './slices.js'
import type { Wire } from './wire.js'

/** `retry` comes as an event of its own, with no data. */
export interface SseEvent {
  readonly event?: string | undefined
  readonly id?: string | undefined
  readonly retry?: number
  readonly data: Body
}

const LF = 0x0a
const NEXT_LINE = Buffer.from('\ndata: ')

/** Slices are made as they are written, since data of many lines grows several times. */
export function* formatEvent({ event, id, data, retry }: SseEvent): Generator<Buffer> {
  if (retry !== undefined) return yield Buffer.from(`retry: ${retry}\n\n`)
  const head = (event === undefined ? '' : `event: ${event}\n`) + (id === undefined ? '' : `id: ${id}\n`)
  yield Buffer.from(`${head}data: `)
  for (const slice of slicesOf(data)) {
    if (!slice.includes(LF)) yield slice
    else for (const part of slicesOf(slice, WRITE_BYTES / 8)) yield asLines(part)
  }
  yield Buffer.from('\n\n')
}

function asLines(data: Buffer): Buffer {
  let size = data.length
  for (let at = 0; at < data.length; at++) if (data[at] === LF) size += NEXT_LINE.length - 1
  const lines = Buffer.allocUnsafe(size)
  for (let at = 0, to = 0; at < data.length; at++) {
    if (data[at] !== LF) lines[to++] = data[at] as number
    else for (let next = 0; next < NEXT_LINE.length; next++) lines[to++] = NEXT_LINE[next] as number
  }
  return lines
}

const joined = (event: SseEvent) => Buffer.concat([...formatEvent(event)])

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
    write: (event) =>
      sizeOf(event.data) > WRITE_BYTES / 8 ? wire.pour(formatEvent(event)) : wire.write(joined(event)),
    keepAlive() {
      if (!wire.isBehind) void wire.write(': keep-alive\n\n')
    },
    end: () => wire.end(),
    fail: (refusal, decisionId) => wire.end(joined(farewell(refusal, decisionId))),
  }
}
