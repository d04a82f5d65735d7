import { Readable } from 'node:stream'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Refusal } from '../../dist/core/refusal.js'
import { frame, readOnlyFrame } from '../../dist/protocols/a2a/bindings/grpc-frames.js'
import { formatEvent, readEvents } from '../../dist/protocols/http/sse.js'
import { collect } from '../support/messages.js'
import { frame as referenceFrame } from '../support/raw-grpc.js'
import { byteEdits, editBytes, fuzz, textOf } from './fuzz.js'

const PIECES = [
  'data: ',
  '\ndata:',
  '\nevent: ',
  '\nid: ',
  'data',
  ':',
  ' ',
  '\n',
  '\n\n',
  '\r',
  '\r\n',
  'a',
  '€',
  '\0',
]
// It ends in a comment, since a last CR is held back until the next byte shows whether LF follows.
const stream = textOf(PIECES, 30).map((text) => Buffer.from(`data:${text}\n\n:\n`))
const eventsOf = (...chunks) => collect(readEvents(Readable.from(chunks), 1 << 20))

test('SSE events are the same wherever the bytes are split', () =>
  fuzz(fc.tuple(stream, fc.array(fc.nat(60))), async ([bytes, places]) => {
    const cuts = [0, ...places.toSorted((a, b) => a - b)]
    const chunks = cuts.map((from, at) => bytes.subarray(from, cuts[at + 1]))
    expect(await eventsOf(...chunks)).toEqual(await eventsOf(bytes))
    return true
  }))

test('a caller reads the very SSE events that the gateway read', () =>
  fuzz(stream, async (bytes) => {
    const events = await eventsOf(bytes)
    expect(await eventsOf(Buffer.from(events.map(formatEvent).join('')))).toEqual(events)
    return events.length > 1
  }))

test('a gRPC body is accepted only as exactly one plain frame', () =>
  fuzz(fc.tuple(fc.uint8Array({ maxLength: 20 }), byteEdits), ([message, changes]) => {
    expect(readOnlyFrame(frame([message]))).toEqual(Buffer.from(message))
    const body = editBytes(frame([message]), changes)
    const sound = referenceFrame(body.subarray(5)).equals(body)
    expect(readOnlyFrame(body)).toEqual(sound ? body.subarray(5) : expect.any(Refusal))
    return sound
  }))
