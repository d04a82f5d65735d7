import type { Tap } from './channel.js'
import { SseScanner } from './sse-scanner.js'

const MAX_OUTLINE_BYTES = 64 * 1024
/** Room for the longest id with every character escaped. */
const MAX_TEXT_BYTES = 6 * 1024
/** As deep as `result.task.status.state`. */
const MAX_DEPTH = 4
/** A reply of up to this size is outlined only if that is asked for. */
const MAX_WAITING_BYTES = 64 * 1024
/** Up to here a loop is quicker than a call into Node. */
const SHORT_TEXT = 64
const SPACE = 0x20
const QUOTE = 0x22
const BACKSLASH = 0x5c
const OPEN_ARRAY = 0x5b
const CLOSE_ARRAY = 0x5d
const OPEN_OBJECT = 0x7b
const CLOSE_OBJECT = 0x7d

/** Gives the place of a text's closing quote, or the end, or one more if the text ends within an escape. */
function textEnd(bytes: Buffer, from: number): number {
  const { length } = bytes
  let at = from
  for (let plain = 0; at < length; ) {
    const byte = bytes[at]
    if (byte === QUOTE) break
    if (byte === BACKSLASH) {
      plain = 0
      at += 2
    } else if (++plain < SHORT_TEXT) at++
    else {
      const quote = bytes.indexOf(QUOTE, at)
      // Only the backslashes just before it can escape it.
      for (at = quote === -1 ? length : quote; bytes[at - 1] === BACKSLASH; ) at--
      plain = 0
    }
  }
  return at
}

/** Passes over words that have no quote and no byte from `@` on, as spaces and numbers do. */
function skipFiller(words: DataView, from: number): number {
  let at = from
  for (const last = words.byteLength - 4; at <= last; at += 4) {
    const word = words.getInt32(at, true)
    if ((((word ^ 0x22222222) - 0x01010101) & 0x80808080) | (word & 0xc0c0c0c0)) break
  }
  return at
}

/**
 * Reduces a JSON object of any size, as it arrives, to its ids and state: lists, long texts, metadata and deep objects
 * are emptied. Syntax is left to whoever parses the outline.
 */
class JsonOutline {
  /** Set once the object has closed. Empty if even its outline is too large. */
  text: string | undefined
  #kept = Buffer.allocUnsafe(512)
  #size = 0
  #depth = 0
  /** The depth to which the value that is being emptied must close. */
  #emptying: number | undefined
  /** Where the text that is open, or was last, starts in the outline. */
  #textAt = 0
  #inText = false
  #textTooLong = false
  #escaped = false

  add(bytes: Buffer): void {
    const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
    for (let at = 0; at < bytes.length && this.text === undefined; at++) {
      if (this.#inText && (this.#textTooLong || this.#emptying !== undefined)) at = this.#skipText(bytes, at)
      else if (this.#emptying !== undefined) at = this.#skipValue(bytes, words, at, this.#emptying)
      if (at < bytes.length) this.#addByte(bytes[at] as number)
    }
  }

  /** Gives the place of the closing quote, or the end. */
  #skipText(bytes: Buffer, from: number): number {
    const at = textEnd(bytes, this.#escaped ? from + 1 : from)
    this.#escaped = at > bytes.length
    return at
  }

  /** Gives the place of the bracket that closes to `depth`, or the end. */
  #skipValue(bytes: Buffer, words: DataView, from: number, depth: number): number {
    const { length } = bytes
    let open = this.#depth
    let at = from
    for (let filler = 0; at < length; at++) {
      const byte = bytes[at] as number
      if (byte === QUOTE) {
        at = textEnd(bytes, at + 1)
        filler = 0
        if (at < length) continue
        this.#inText = true
        this.#escaped = at > length
      } else if (byte < OPEN_ARRAY) {
        if (++filler < 16) continue
        at = skipFiller(words, at + 1) - 1
        filler = 0
      } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) open++
      else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) {
        if (open === depth + 1) break
        open--
      }
    }
    this.#depth = open
    return at
  }

  #addByte(byte: number): void {
    if (this.#inText) this.#addToText(byte)
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) this.#open(byte)
    else if (this.#depth === 0 || byte <= SPACE) return
    else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) this.#close(byte)
    else {
      this.#inText = byte === QUOTE
      if (this.#inText) this.#textAt = this.#size
      this.#keep(byte)
    }
  }

  #open(byte: number): void {
    const isWanted = () =>
      byte === OPEN_OBJECT &&
      this.#depth < MAX_DEPTH &&
      !this.#kept.subarray(this.#textAt, Math.min(this.#size, this.#textAt + 10)).includes('"metadata"')
    const empties = this.#emptying === undefined && !isWanted()
    this.#keep(byte)
    if (empties) this.#emptying = this.#depth
    this.#depth++
  }

  #close(byte: number): void {
    if (--this.#depth === this.#emptying) this.#emptying = undefined
    this.#keep(byte)
    if (this.#depth === 0) this.text ??= this.#kept.toString('utf8', 0, this.#size)
  }

  #addToText(byte: number): void {
    this.#inText = this.#escaped || byte !== QUOTE
    this.#escaped = !this.#escaped && byte === BACKSLASH
    if (this.#emptying !== undefined) return
    if (this.#size - this.#textAt > MAX_TEXT_BYTES) {
      this.#size = this.#textAt + 1
      this.#textTooLong = true
    }
    if (!this.#inText) this.#textTooLong = false
    if (!this.#textTooLong) this.#keep(byte)
  }

  #keep(byte: number): void {
    if (this.#emptying !== undefined) return
    if (this.#size === MAX_OUTLINE_BYTES) this.text ??= ''
    else if (this.#size === this.#kept.length) this.#kept = Buffer.concat([this.#kept], 2 * this.#size)
    this.#kept[this.#size++] = byte
  }
}

export interface Outline {
  readonly status: number
  readonly text: string
}

/** Outlines a reply, or a stream's first answer, that nobody else will read. */
export class OutlineTap implements Tap {
  /** Whether the agent may have seen the request. */
  wasSent = false
  /** The call was closed on the agent, which may be working on. */
  wasCut = false
  #waiting: Buffer[] = []
  #json: JsonOutline | undefined
  #status = 0
  #events: SseScanner | undefined
  #size = 0
  #ended = false
  #release: (() => void) | undefined
  #resolve: ((outline: Outline | undefined) => void) | undefined

  /** It gives up after `room` bytes, since a reply may never end. In a stream it reads on until an event `isAnswer`. */
  constructor(
    private room: number,
    private readonly isAnswer: (outline: Outline) => boolean = () => true,
  ) {}

  sent(release: () => void): void {
    this.wasSent = true
    this.#release = release
    if (this.#ended) release()
  }

  head(status: number, isStream: boolean): void {
    this.#status = status
    if (isStream) this.#events = new SseScanner()
  }

  data(chunk: Buffer): void {
    if (this.#ended) return
    this.#waiting.push(chunk)
    this.#size += chunk.length
    // Nothing here is counted in the budget, so little may be kept. A stream may idle for long before an event.
    if (this.#resolve || this.#events || this.#size > MAX_WAITING_BYTES || this.#waiting.length > 16)
      this.#scanWaiting()
  }

  end(cut = false): void {
    this.wasCut ||= cut
    this.#ended = true
    this.#release?.()
    const text = this.#json?.text
    this.#resolve?.(text ? { status: this.#status, text } : undefined)
  }

  /** Undefined if the reply ends, or `close` is called, before there is a whole object. */
  read(): Promise<Outline | undefined> {
    return new Promise((resolve) => {
      this.#scanWaiting()
      this.#resolve = resolve
      if (this.#ended || !this.wasSent) this.end()
    })
  }

  close(): void {
    this.#waiting = []
    this.end()
  }

  #scanWaiting(): void {
    for (const chunk of this.#waiting.splice(0)) {
      this.#json ??= new JsonOutline()
      if (this.#events) this.#scanEvents(chunk, this.#events)
      else this.#json.add(chunk)
      this.room -= chunk.length
      if (this.#json.text !== undefined || this.room < 0) this.end()
    }
  }

  #scanEvents(chunk: Buffer, events: SseScanner): void {
    for (let at = 0; at < chunk.length && this.#json && this.#json.text === undefined; ) {
      at += events.scan(chunk.subarray(at))
      this.#json.add(events.data)
      const text = this.#json.text as string | undefined
      const isOver = events.found && events.found.retry === undefined
      if (text ? !this.isAnswer({ status: this.#status, text }) : text === undefined && isOver)
        this.#json = new JsonOutline()
    }
  }
}
