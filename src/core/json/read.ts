import { isUtf8 } from 'node:buffer'
import { countSpent } from '../garbage.js'
import { malformed, type Refusal } from '../refusal.js'
import { replyTally, Tally } from '../tally.js'
import { inTurns, type Sliced } from '../turns.js'
import { checkingUtf8, isOneSlice } from '../utf8.js'
import { Builder } from './builder.js'
import { JsonRefused, Scanner } from './scanner.js'
import type { View } from './view.js'

const SLICE_BYTES = 32 * 1024
/** A young collection copies the values that have been read. Left to V8, it would copy 16 MB in one pause. */
const SURVIVOR_COST = 4

export interface Json {
  readonly value: unknown
  /** Without a byte order mark. */
  readonly bytes: Buffer
}

/** Checks that every parser would read `body` the same way, and reads what `view` asks for. */
export function* readingJson(body: Buffer, view: View, tally: Tally): Sliced<Json | Refusal> {
  if (!(isOneSlice(body) ? isUtf8(body) : yield* checkingUtf8(body)))
    return malformed('syntax', 'The body is not UTF-8.')
  const bytes = body[0] === 0xef && body[1] === 0xbb && body[2] === 0xbf ? body.subarray(3) : body
  const builder = new Builder(bytes, view, tally)
  const scanner = new Scanner(bytes, builder)
  try {
    for (let counted = 0; !scanner.advance(SLICE_BYTES); counted = tally.weight) {
      countSpent((tally.weight - counted) * SURVIVOR_COST)
      yield
    }
    return { value: builder.result, bytes }
  } catch (error) {
    if (error instanceof JsonRefused) return error.refusal
    if (error instanceof SyntaxError) return malformed('syntax', 'The body is not valid JSON.')
    throw error
  }
}

export const readingReply = (body: Buffer, view: View) => readingJson(body, view, replyTally(body.length))

export const readJson = (body: Buffer, view: View) => inTurns(readingJson(body, view, new Tally()))

export const readReplyJson = (body: Buffer, view: View) => inTurns(readingReply(body, view))
