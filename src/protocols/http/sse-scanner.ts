// Server-sent events as the HTML standard reads them, but in bytes.

const LF = 0x0a
const CR = 0x0d
const SPACE = 0x20
const COLON = 0x3a
const SLICE_BYTES = 64 * 1024
export const MAX_FIELD_BYTES = 64 * 1024
/** Up to here a loop is quicker than a call into Node. */
const SHORT_LINE = 48

/** A field's name is kept as a number, so that a line allocates nothing. */
const NO_NAME = 1
const nameOf = (text: string) => [...Buffer.from(text)].reduce((name, byte) => name * 256 + byte, NO_NAME)
const DATA = nameOf('data')
const EVENT = nameOf('event')
const ID = nameOf('id')
const RETRY = nameOf('retry')
const DATA_WORD = Buffer.from('data').readInt32LE()
const EMPTY_LINE = Buffer.from(': \n').readUIntLE(0, 3)
const BYTE_ORDER_MARK = nameOf('\ufeff')

type Place = 'name' | 'after colon' | 'value'

export interface Fields {
  event?: string | undefined
  id?: string | undefined
  retry?: number
}

const scratch = Buffer.allocUnsafeSlow(SLICE_BYTES)
const scratchWords = new DataView(scratch.buffer)

function lineEnd(bytes: Buffer, from: number): number {
  const near = Math.min(bytes.length, from + SHORT_LINE)
  for (let at = from; at < near; at++) if (bytes[at] === LF || bytes[at] === CR) return at
  const lf = bytes.indexOf(LF, near)
  const end = lf === -1 ? bytes.length : lf
  const cr = bytes.subarray(near, end).indexOf(CR)
  return cr === -1 ? end : near + cr
}

/** How much of `scratch` is filled, after `shortLines`. */
let filled = 0

/** Takes the further short data lines of an event, of which indented JSON has many. Gives the place after the last. */
function shortLines(words: DataView, from: number, last: number, size: number): number {
  const out = scratchWords
  let line = from | 0
  let to = size | 0
  while (line < last && words.getInt32(line, true) === DATA_WORD) {
    const next = words.getInt32(line + 4, true)
    if ((next & 0xff) !== COLON) break
    out.setUint8(to, LF)
    if ((next & 0xffffff) === EMPTY_LINE) {
      line = (line + 7) | 0
      to = (to + 1) | 0
      continue
    }
    const start = (line + ((next & 0xff00) === 0x2000 ? 6 : 5)) | 0
    let length = 0
    let ends = 0
    for (; ends === 0 && length < SHORT_LINE; length += 4) {
      const word = words.getInt32((start + length) | 0, true)
      out.setInt32((to + 1 + length) | 0, word, true)
      // The lowest of these bits is in the first byte that is LF or CR.
      ends = (((word ^ 0x0a0a0a0a) - 0x01010101) | ((word ^ 0x0d0d0d0d) - 0x01010101)) & ~word & 0x80808080
    }
    length -= 1 + (Math.clz32(ends & -ends) >> 3)
    if (ends === 0 || words.getUint8(start + length) !== LF) break
    line = (start + length + 1) | 0
    to = (to + length + 1) | 0
  }
  filled = to
  return line
}

export class SseScanner {
  /** The data that the last `scan` passed. The next one, of any scanner, overwrites it. */
  data: Buffer = scratch.subarray(0, 0)
  /** Set if the last `scan` stopped at the end of an event, or of a `retry` line, which is then alone here. */
  found: Fields | undefined
  /** An event's name or id was over `MAX_FIELD_BYTES`. */
  overflowed = false
  #fields: Fields = {}
  #hasData = false
  #place: Place = 'name'
  #name = NO_NAME
  /** The bytes so far of a field other than data, as Latin-1. */
  #value = ''
  #afterCr = false
  #mayHaveMark = true

  /** Reads one slice at most, and gives how many bytes that was. */
  scan(chunk: Buffer): number {
    const bytes = chunk.length > SLICE_BYTES ? chunk.subarray(0, SLICE_BYTES) : chunk
    let [at, size, name] = [0, 0, this.#name]
    let words: DataView | undefined
    this.found = undefined
    if (this.#place === 'value' && name === DATA && lineEnd(bytes, 0) === bytes.length) {
      this.data = bytes
      return bytes.length
    }
    while (at < bytes.length && !this.found) {
      const byte = bytes[at] as number
      const isSecondHalf = this.#afterCr && byte === LF
      this.#afterCr = byte === CR
      if (isSecondHalf) at++
      else if (byte === LF || byte === CR) {
        if (this.#place === 'name' && name === DATA) size = this.#beginData(size)
        else if (name !== DATA) this.#endLine(name)
        this.#place = 'name'
        this.#mayHaveMark = false
        name = NO_NAME
        at++
        if (byte === LF && this.#hasData && !this.found && at + SHORT_LINE < bytes.length && bytes[at] !== LF) {
          words ??= new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
          at = shortLines(words, at, bytes.length - SHORT_LINE - 8, size)
          size = filled
        }
      } else if (this.#place === 'name') {
        if (byte === COLON) {
          this.#place = 'after colon'
          if (name === DATA) size = this.#beginData(size)
          // A comment is no blank line.
          else if (name === NO_NAME) name = 0
        } else name = name * 256 + byte
        if (name === BYTE_ORDER_MARK && this.#mayHaveMark) {
          this.#mayHaveMark = false
          name = NO_NAME
        }
        at++
      } else if (this.#place === 'after colon') {
        this.#place = 'value'
        if (byte === SPACE) at++
      } else {
        const end = lineEnd(bytes, at)
        if (name !== DATA) this.#addToValue(name, bytes, at, end)
        else if (end - at > SHORT_LINE) size += bytes.copy(scratch, size, at, end)
        else while (at < end) scratch[size++] = bytes[at++] as number
        at = end
      }
    }
    this.#name = name
    this.data = scratch.subarray(0, size)
    return at
  }

  #beginData(size: number): number {
    if (this.#hasData) {
      scratch[size] = LF
      return size + 1
    }
    this.#hasData = true
    return size
  }

  #addToValue(name: number, bytes: Buffer, start: number, end: number): void {
    if (name !== EVENT && name !== ID && name !== RETRY) return
    if (this.#value.length + end - start > MAX_FIELD_BYTES) this.overflowed = true
    else this.#value += bytes.toString('latin1', start, end)
  }

  #endLine(name: number): void {
    const value = this.#value && Buffer.from(this.#value, 'latin1').toString()
    this.#value = ''
    if (name === EVENT) this.#fields.event = value || undefined
    else if (name === ID && !value.includes('\0')) this.#fields.id = value
    else if (name === RETRY && /^\d+$/.test(value) && Number.isSafeInteger(+value)) this.found = { retry: +value }
    else if (name === NO_NAME) {
      if (this.#hasData) this.found = this.#fields
      this.#fields = {}
      this.#hasData = false
    }
  }
}
