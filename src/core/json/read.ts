import { isUtf8 } from 'node:buffer'
import { malformed, type Refusal } from '../refusal.js'
import { inTurns, type Sliced } from '../turns.js'
import { Builder } from './builder.js'
import { JsonRefused, Scanner } from './scanner.js'
import type { View } from './view.js'

const SLICE_BYTES = 64 * 1024

// Limits on the values that a view opens. Data, arguments, metadata and artifacts are not opened, and do not count.
const MAX_VALUES = 30_000
const MAX_REPLY_VALUES = 1_000_000
/** A value takes several times this in memory. */
const BYTES_PER_REPLY_VALUE = 16

export interface Json {
  readonly value: unknown
  /** Without a byte order mark. */
  readonly bytes: Buffer
}

/** Checks that every parser would read `body` the same way, and reads what `view` asks for. */
function* reading(body: Buffer, view: View, maxValues: number): Sliced<Json | Refusal> {
  if (!isUtf8(body)) return malformed('syntax', 'The body is not UTF-8.')
  const bytes = body[0] === 0xef && body[1] === 0xbb && body[2] === 0xbf ? body.subarray(3) : body
  const builder = new Builder(bytes, view, maxValues)
  const scanner = new Scanner(bytes, builder)
  try {
    while (!scanner.advance(SLICE_BYTES)) yield
    return { value: builder.result, bytes }
  } catch (error) {
    if (error instanceof JsonRefused) return error.refusal
    if (error instanceof SyntaxError) return malformed('syntax', 'The body is not valid JSON.')
    throw error
  }
}

/** A reply may hold a long history or list. */
export const readingReply = (body: Buffer, view: View) =>
  reading(body, view, Math.min(MAX_VALUES + Math.floor(body.length / BYTES_PER_REPLY_VALUE), MAX_REPLY_VALUES))

export const readJson = (body: Buffer, view: View) => inTurns(reading(body, view, MAX_VALUES))

export const readReplyJson = (body: Buffer, view: View) => inTurns(readingReply(body, view))
