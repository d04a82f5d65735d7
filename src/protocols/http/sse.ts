import type { OutgoingHttpHeaders } from 'node:http'
import { type Body, sizeOf } from '../../core/body.js'
import { countSpent } from '../../core/garbage.js'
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
/** Its seven bytes and a spare one, so that one store writes them. */
const NEXT_LINE_WORD = Buffer.from(`${NEXT_LINE} `).readDoubleLE()
const PART_BYTES = WRITE_BYTES / 4
const scratch = Buffer.allocUnsafeSlow(PART_BYTES * NEXT_LINE.length + 1)
const scratchWords = new DataView(scratch.buffer)

/** Slices are made as they are written, since data of many lines grows several times. */
export function* formatEvent({ event, id, data, retry }: SseEvent): Generator<Buffer> {
  if (retry !== undefined) return yield Buffer.from(`retry: ${retry}\n\n`)
  const head = (event === undefined ? '' : `event: ${event}\n`) + (id === undefined ? '' : `id: ${id}\n`)
  yield Buffer.from(`${head}data: `)
  for (const slice of slicesOf(data)) {
    if (!slice.includes(LF)) yield slice
    else for (const part of slicesOf(slice, PART_BYTES)) yield asLines(part)
  }
  yield Buffer.from('\n\n')
}

function asLines(data: Buffer): Buffer {
  const [out, { length }, line] = [scratchWords, data, NEXT_LINE_WORD]
  let size = 0
  for (let at = 0; at < length; at++) {
    const byte = data[at] as number
    if (byte === LF) {
      out.setFloat64(size, line, true)
      size = (size + 7) | 0
    } else {
      out.setUint8(size, byte)
      size = (size + 1) | 0
    }
  }
  if (data.length === PART_BYTES) countSpent(size)
  return Buffer.from(scratch.subarray(0, size))
}

const joined = (event: SseEvent) => Buffer.concat([...formatEvent(event)])

function beginEvents(wire: Wire, headers: OutgoingHttpHeaders): void {
  wire.carriesEvents = true
  wire.response.writeHead(200, {
    ...headers,
    'content-type': 'text/event-stream',
    'cache-control': 'no-store, no-transform',
    // Tells an nginx in front not to hold events back.
    'x-accel-buffering': 'no',
  })
  wire.response.flushHeaders()
}

/** A held call's stream may have begun already, and keeps the headers that it began with. */
export function openEventStream(
  wire: Wire,
  headers: OutgoingHttpHeaders,
  farewell: (refusal: Refusal, decisionId: string) => SseEvent,
): EventSink<SseEvent> {
  if (!wire.carriesEvents) beginEvents(wire, headers)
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
