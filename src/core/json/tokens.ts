// Each function takes the place of a token's first byte, gives the place after it, and throws if it is not JSON.
const [QUOTE, BACKSLASH] = [0x22, 0x5c]

const setOf = (characters: string) => {
  const set = new Uint8Array(256)
  for (const byte of Buffer.from(characters)) set[byte] = 1
  return set
}
const HEX = setOf('0123456789abcdefABCDEF')
const SPACE = setOf(' \t\n\r')
const SHORT_ESCAPE = setOf('"\\/bfnrt')

export function notJson(): never {
  throw new SyntaxError('not JSON')
}

/** Whether none of four bytes is a quote, a backslash or a control character. */
function isOrdinary(word: number): boolean {
  const quotes = word ^ 0x22222222
  const backslashes = word ^ 0x5c5c5c5c
  const borrows = (quotes - 0x01010101) | 0 | ((backslashes - 0x01010101) | 0) | ((word - 0x20202020) | 0)
  return (borrows & ~word & 0x80808080) === 0
}

/** Goes through a string's content, to its closing quote or to the first place from `stop` on that is in no escape. */
export function skipText(bytes: Buffer, words: DataView, from: number, stop: number): number {
  let at = from
  while (at < stop) {
    while (at + 4 <= stop && isOrdinary(words.getInt32(at, true))) at += 4
    let byte = bytes[at] as number
    while (at < stop && byte !== QUOTE && byte !== BACKSLASH && byte >= 0x20) byte = bytes[++at] as number
    if (at >= stop || byte === QUOTE) break
    if (byte !== BACKSLASH) notJson()
    do at = skipEscape(bytes, at)
    while (at < stop && bytes[at] === BACKSLASH)
  }
  return at
}

function skipEscape(bytes: Buffer, at: number): number {
  const kind = bytes[at + 1] as number
  if (SHORT_ESCAPE[kind]) return at + 2
  if (kind !== 0x75) notJson()
  for (let digit = at + 2; digit < at + 6; digit++) if (!HEX[bytes[digit] as number]) notJson()
  return at + 6
}

export function skipSpace(bytes: Buffer, from: number, stop: number): number {
  let at = from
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
