import type { RawJson } from '../json.js'
import { characterStart } from '../utf8.js'
import { skipText } from './tokens.js'

const SLICE_BYTES = 64 * 1024

/** What a raw text says, in pieces that split no character. */
export function* piecesOfText({ bytes }: RawJson): Generator<string> {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
  const quote = bytes.length - 1
  let half = ''
  for (let at = 1; at < quote; ) {
    const end = characterStart(bytes, skipText(bytes, words, at, Math.min(at + SLICE_BYTES, quote)))
    const piece: string = half + JSON.parse(`"${bytes.toString('utf8', at, end)}"`)
    // The other half of a surrogate pair may be the next escape.
    half = end < quote && (piece.charCodeAt(piece.length - 1) & 0xfc00) === 0xd800 ? piece.slice(-1) : ''
    yield half ? piece.slice(0, -1) : piece
    at = end
  }
}
