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
const BYTE_ORDER_MARK = nameOf('\ufeff')

type Place = 'name' | 'after colon' | 'value'

export interface Fields {
  event?: string | undefined
  id?: string | undefined
  retry?: number
}

const scratch = Buffer.allocUnsafeSlow(SLICE_BYTES)

function lineEnd(bytes: Buffer, from: number): number {
  const near = Math.min(bytes.length, from + SHORT_LINE)
  for (let at = from; at < near; at++) if (bytes[at] === LF || bytes[at] === CR) return at
  const lf = bytes.indexOf(LF, near)
  const end = lf === -1 ? bytes.length : lf
  const cr = bytes.subarray(near, end).indexOf(CR)
  return cr === -1 ? end : near + cr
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
  /** How much of `scratch` is filled, after `#shortLines`. */
  #size = 0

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
          at = this.#shortLines(bytes, words, at, size)
          size = this.#size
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

  /** Takes the further short data lines of an event, of which indented JSON has many. Gives the place after the last. */
  #shortLines(bytes: Buffer, words: DataView, from: number, filled: number): number {
    const out = scratch
    const last = bytes.length - SHORT_LINE - 1
    let line = from
    let size = filled
    while (line < last && words.getInt32(line, true) === DATA_WORD && bytes[line + 4] === COLON) {
      let at = bytes[line + 5] === SPACE ? line + 6 : line + 5
      let to = size
      let byte = LF
      do {
        out[to++] = byte
        byte = bytes[at++] as number
      } while (byte !== LF && byte !== CR && at < line + SHORT_LINE)
      if (byte !== LF) break
      line = at
      size = to
    }
    this.#size = size
    return line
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
