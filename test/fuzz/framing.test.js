import { Readable } from 'node:stream'
import { createParser } from 'eventsource-parser'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Refusal } from '../../dist/core/refusal.js'
import { frame, readOnlyFrame } from '../../dist/protocols/a2a/bindings/grpc-frames.js'
import { BufferBudget } from '../../dist/protocols/http/buffer-budget.js'
import { EventReader } from '../../dist/protocols/http/event-reader.js'
import { formatEvent } from '../../dist/protocols/http/sse.js'
import { collect } from '../support/messages.js'
import { frame as referenceFrame } from '../support/raw-grpc.js'
import { byteEdits, editBytes, fuzz } from './fuzz.js'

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
  '\ufeff',
  '\nretry:',
  '7',
  'long'.repeat(20),
]
const NOT_UTF8 = Buffer.from([0xe2, 0x82])
// It ends in a comment, since the reference holds a last CR back until the next byte shows whether LF follows.
const stream = fc
  .tuple(
    fc.constantFrom('', '\ufeff', '\ufeff\ufeff'),
    fc.array(fc.constantFrom(...PIECES, NOT_UTF8), { maxLength: 30, size: 'max' }),
  )
  .map(([mark, pieces]) => Buffer.concat([mark, 'data:', ...pieces, '\n\n:\n'].map((piece) => Buffer.from(piece))))

function eventsOf(...chunks) {
  const room = new BufferBudget().lease({ tenant: 'a', caller: 'a/b' }, 1 << 24).room(1 << 20)
  return collect(new EventReader(Readable.from(chunks), { maxBytes: 1 << 20, timeout: 60_000, room }))
}

test('SSE events are those that eventsource-parser reads', () =>
  fuzz(stream, async (bytes) => {
    const expected = []
    createParser({
      onEvent: (event) => expected.push({ ...event, data: Buffer.from(event.data) }),
      onRetry: (retry) => expected.push({ retry, data: Buffer.alloc(0) }),
    }).feed(new TextDecoder().decode(bytes))
    expect(await eventsOf(bytes)).toEqual(expected)
    return expected.length > 1
  }))

test('SSE events are the same wherever the bytes are split', () =>
  fuzz(fc.tuple(stream, fc.array(fc.nat(200))), async ([bytes, places]) => {
    const cuts = [0, ...places.toSorted((a, b) => a - b)]
    const chunks = cuts.map((from, at) => bytes.subarray(from, cuts[at + 1]))
    expect(await eventsOf(...chunks)).toEqual(await eventsOf(bytes))
    return true
  }))

test('a caller reads the very SSE events that the gateway read', () =>
  fuzz(stream, async (bytes) => {
    const events = await eventsOf(bytes)
    expect(await eventsOf(...events.flatMap((event) => [...formatEvent(event)]))).toEqual(events)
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

test('an event of many lines is read whole, whatever their lengths and endings', () => {
  const line = fc.tuple(fc.constantFrom('data:', 'data: '), fc.nat(60), fc.constantFrom('\n', '\n', '\r\n', '\r'))
  return fuzz(fc.array(line, { minLength: 1, maxLength: 20, size: 'max' }), async (lines) => {
    const text = lines.map(([name, length, end]) => name + 'a'.repeat(length) + end).join('')
    const data = Buffer.from(lines.map(([, length]) => 'a'.repeat(length)).join('\n'))
    expect(await eventsOf(Buffer.from(`${text}\r\n`))).toEqual([{ data }])
    return true
  })
})

test('short lines of any characters are read as eventsource-parser reads them, and written so', () => {
  const value = fc.array(fc.constantFrom(...' \t\v\fa:€\u008a'), { maxLength: 9 }).map((text) => text.join(''))
  const line = fc.tuple(fc.constantFrom('data:', 'data: ', 'data'), value, fc.constantFrom('\n', '\n', '\n', '\r\n'))
  return fuzz(fc.array(line, { minLength: 20, maxLength: 40 }), async (lines) => {
    const text = `data:\n${lines.flat().join('')}\n`
    const dataIn = (stream) => {
      const found = []
      createParser({ onEvent: ({ data }) => found.push(data) }).feed(stream)
      return found
    }
    const [event] = await eventsOf(Buffer.from(text))
    expect([String(event.data)]).toEqual(dataIn(text))
    expect(dataIn(String(Buffer.concat([...formatEvent(event)])))).toEqual(dataIn(text))
    return true
  })
})
