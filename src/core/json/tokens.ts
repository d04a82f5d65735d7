// Each function takes the place of a token's first byte, gives the place after it, and throws if it is not JSON.
const QUOTE = 0x22
const BACKSLASH = 0x5c

const setOf = (characters: string) => {
  const set = new Uint8Array(256)
  for (const byte of Buffer.from(characters)) set[byte] = 1
  return set
}
const HEX = setOf('0123456789abcdefABCDEF')
const SPACE = setOf(' \t\n\r')
const SHORT_ESCAPE = setOf('"\\/bfnrt')

/** For two bytes at a time. */
function pairsOf(set: Uint8Array): Uint8Array {
  const pairs = new Uint8Array(256 * 256)
  for (let byte = 0; byte < 256; byte++) if (set[byte]) pairs.set(set, byte * 256)
  return pairs
}
const HEX_PAIR = pairsOf(HEX)
const SPACE_PAIR = pairsOf(SPACE)

export function notJson(): never {
  throw new SyntaxError('not JSON')
}

/** Has the top bit of some byte set if one of the four is a quote, a backslash or a control character. */
function specialsIn(word: number): number {
  // The flipped bit makes the quote the next byte after the control characters.
  return (((word ^ 0x02020202) - 0x21212121) | 0 | (((word ^ 0x5c5c5c5c) - 0x01010101) | 0)) & ~word
}

/** Goes eight bytes at a time, to some place before the next that is special. */
function skipOrdinary(words: DataView, from: number, stop: number): number {
  let at = from
  for (const last = stop - 8; at <= last; at += 8) {
    if ((specialsIn(words.getInt32(at, true)) | specialsIn(words.getInt32(at + 4, true))) & 0x80808080) break
  }
  return at
}

/** Goes through a string's content, to its closing quote or to the first place from `stop` on that is in no escape. */
export function skipText(bytes: Buffer, words: DataView, from: number, stop: number): number {
  let at = from
  let ordinary = 0
  while (at < stop) {
    const byte = bytes[at] as number
    if (byte === BACKSLASH) {
      const kind = bytes[at + 1] as number
      if (SHORT_ESCAPE[kind] === 1) at += 2
      else if (kind === 0x75 && at + 6 <= bytes.length && isAll(HEX_PAIR, words.getInt32(at + 2, true))) at += 6
      else notJson()
      ordinary = 0
    } else if (byte === QUOTE) break
    else if (byte < 0x20) notJson()
    else if (++ordinary === 8) at = skipOrdinary(words, at + 1, stop)
    else at++
  }
  return at
}

const isAll = (pairs: Uint8Array, word: number) => pairs[word & 0xffff] === 1 && pairs[word >>> 16] === 1

/** Goes eight bytes at a time. Indentation repeats itself, and a word that has just passed needs no second look. */
function skipSpaceWords(words: DataView, from: number, stop: number): number {
  let at = from
  let passed = 0x20202020
  for (const last = stop - 8; at <= last; at = (at + 8) | 0) {
    const first = words.getInt32(at, true)
    const second = words.getInt32((at + 4) | 0, true)
    if (first === passed && second === passed) continue
    if (!isAll(SPACE_PAIR, first) || !isAll(SPACE_PAIR, second)) break
    passed = second
  }
  return at
}

export function skipSpace(bytes: Buffer, words: DataView, from: number, stop: number): number {
  let at = from
  if (at + 1 < stop && (bytes[at + 1] as number) <= 0x20) at = skipSpaceWords(words, at, stop)
  while (at < stop && SPACE[bytes[at] as number] === 1) at++
  return at > from ? at : notJson()
}

function skipDigits(bytes: Buffer, from: number, stop: number): number {
  let at = from
  while (at < stop && ((bytes[at] as number) - 0x30) >>> 0 < 10) at++
  return at > from || (at === stop && stop < bytes.length) ? at : notJson()
}

/** Ends at `stop` at the latest. */
export function skipNumber(bytes: Buffer, from: number, stop: number): number {
  let at = bytes[from] === 0x2d ? from + 1 : from
  at = at < stop && bytes[at] === 0x30 ? at + 1 : skipDigits(bytes, at, stop)
  if (at < stop && bytes[at] === 0x2e) at = skipDigits(bytes, at + 1, stop)
  if (at < stop && ((bytes[at] as number) | 0x20) === 0x65) {
    const isSigned = at + 1 < stop && (bytes[at + 1] === 0x2b || bytes[at + 1] === 0x2d)
    at = skipDigits(bytes, at + (isSigned ? 2 : 1), stop)
  }
  return at
}

export function skipWord(bytes: Buffer, from: number, word: string): number {
  for (let at = 1; at < word.length; at++) if (bytes[from + at] !== word.charCodeAt(at)) notJson()
  return from + word.length
}
