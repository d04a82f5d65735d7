// Pieces arrive while a reader pauses, resumes and reads in any order. The model is the bytes, one after another.
import { Readable } from 'node:stream'
import { setImmediate as nextTurn } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { mergePieces } from '../../dist/core/net/pieces.js'

const size = fc.oneof(fc.integer({ min: 1, max: 9 }), fc.constantFrom(1000, 4095, 4096, 4097, 20_000))
const move = fc.oneof(size, size, size, fc.constantFrom('pause', 'resume', 'read', 'turn'))

test('a reader gets every byte in order, and the end', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(move, { maxLength: 80 }), async (moves) => {
      const stream = new Readable({ read() {} })
      mergePieces(stream)
      const [sent, received] = [[], []]
      stream.on('data', (piece) => received.push(piece)).pause()
      for (const one of moves) {
        if (one === 'turn') await nextTurn()
        else if (typeof one === 'string') stream[one]()
        else {
          sent.push(Buffer.alloc(one, sent.length))
          stream.push(sent.at(-1))
        }
      }
      stream.resume()
      await nextTurn()
      expect(Buffer.concat(received).equals(Buffer.concat(sent))).toBe(true)
      stream.push(null)
      await nextTurn()
      expect(stream.readableEnded).toBe(true)
    }),
    { seed: 14, numRuns: 500 },
  )
})

test('what came before a failure can still be read', () => {
  const stream = new Readable({ read() {} }).on('error', () => {})
  mergePieces(stream)
  for (const text of ['one', 'two', 'three']) stream.push(Buffer.from(text))
  stream.destroy(new Error('reset'))
  expect(stream.readableLength).toBe('onetwothree'.length)
})

test('unread bytes take a few pieces, keep no large buffer alive, and still stop their source', async () => {
  const stream = new Readable({ read() {}, highWaterMark: 16 * 1024 })
  mergePieces(stream)
  const socketRead = Buffer.alloc(64 * 1024)
  let pushed = 0
  while (stream.push(socketRead.subarray(pushed, ++pushed))) await Promise.resolve()
  expect(pushed).toBeLessThanOrEqual(20 * 1024)
  const pieces = []
  stream.on('data', (piece) => pieces.push(piece))
  await nextTurn()
  expect(Buffer.concat(pieces)).toHaveLength(pushed)
  expect(pieces.length).toBeLessThan(10)
  expect(pieces.filter(({ buffer }) => buffer === socketRead.buffer)).toEqual([])
})
