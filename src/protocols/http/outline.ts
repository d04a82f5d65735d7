import type { Tap } from './channel.js'

const MAX_OUTLINE_BYTES = 64 * 1024
/** Room for the longest id with every character escaped. */
const MAX_TEXT_BYTES = 6 * 1024
/** As deep as `result.task.status.state`. */
const MAX_DEPTH = 4
const [NEWLINE, RETURN, SPACE, QUOTE, BACKSLASH] = [0x0a, 0x0d, 0x20, 0x22, 0x5c]
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d]
const DATA_FIELD = Buffer.from('data:')

/**
 * Reduces a JSON object of any size, as it arrives, to its ids and state: lists, long texts, metadata and deep objects
 * are emptied. Syntax is left to whoever parses the outline.
 */
class JsonOutline {
  /** Set once the object has closed. Empty if even its outline is too large. */
  text: string | undefined
  readonly #kept: number[] = []
  #depth = 0
  /** The depth to which the value that is being emptied must close. */
  #emptying: number | undefined
  /** Where the text that is open, or was last, starts in the outline. */
  #textAt = 0
  #inText = false
  #textTooLong = false
  #escaped = false

  add(byte: number): void {
    if (this.#inText) this.#addToText(byte)
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) this.#open(byte)
    else if (this.#depth === 0 || byte <= SPACE) return
    else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) this.#close(byte)
    else {
      this.#inText = byte === QUOTE
      if (this.#inText) this.#textAt = this.#kept.length
      this.#keep(byte)
    }
  }

  #open(byte: number): void {
    const isWanted = () =>
      byte === OPEN_OBJECT &&
      this.#depth < MAX_DEPTH &&
      !Buffer.from(this.#kept.slice(this.#textAt, this.#textAt + 10)).includes('"metadata"')
    const empties = this.#emptying === undefined && !isWanted()
    this.#keep(byte)
    if (empties) this.#emptying = this.#depth
    this.#depth++
  }

  #close(byte: number): void {
    if (--this.#depth === this.#emptying) this.#emptying = undefined
    this.#keep(byte)
    if (this.#depth === 0) this.text ??= Buffer.from(this.#kept).toString()
  }

  #addToText(byte: number): void {
    this.#inText = this.#escaped || byte !== QUOTE
    this.#escaped = !this.#escaped && byte === BACKSLASH
    if (this.#emptying !== undefined) return
    if (this.#kept.length - this.#textAt > MAX_TEXT_BYTES) {
      this.#kept.length = this.#textAt + 1
      this.#textTooLong = true
    }
    if (!this.#inText) this.#textTooLong = false
    if (!this.#textTooLong) this.#keep(byte)
  }

  #keep(byte: number): void {
    if (this.#emptying === undefined && this.#kept.push(byte) > MAX_OUTLINE_BYTES) this.text ??= ''
  }
}

export interface Outline {
  readonly status: number
  readonly text: string
}

/** Outlines a reply, or a stream's first answer, that nobody else will read. Until it is asked to, it does no work. */
export class OutlineTap implements Tap {
  /** Whether the agent may have seen the request. */
  wasSent = false
  /** The call was closed on the agent, which may be working on. */
  wasCut = false
  #waiting: Buffer[] = []
  #json: JsonOutline | undefined
  #status = 0
  /** In a stream: how much of `data:` this line has matched, or -1 for another field. */
  #matched: number | undefined
  #lastByte = NEWLINE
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
    if (isStream) this.#matched = 0
  }

  data(chunk: Buffer): void {
    if (this.#ended) return
    // A plain reply's chunks are being held anyway. A stream's are not, and it may idle for long before an event.
    if (this.#resolve || this.#matched !== undefined) this.#scan(chunk)
    else this.#waiting.push(chunk)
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
      for (const chunk of this.#waiting.splice(0)) this.#scan(chunk)
      this.#resolve = resolve
      if (this.#ended || !this.wasSent) this.end()
    })
  }

  close(): void {
    this.#waiting = []
    this.end()
  }

  #scan(chunk: Buffer): void {
    this.#json ??= new JsonOutline()
    for (let at = 0; at < chunk.length && this.#json.text === undefined; at++) {
      const byte = chunk[at] ?? 0
      if (this.#matched === undefined) this.#json.add(byte)
      else if (this.#addToEvent(byte, this.#matched, this.#json)) this.#json = new JsonOutline()
    }
    this.room -= chunk.length
    if (this.#json.text !== undefined || this.room < 0) this.end()
  }

  /** True when what has been outlined turns out to be no answer. */
  #addToEvent(byte: number, matched: number, json: JsonOutline): boolean {
    const last = this.#lastByte
    this.#lastByte = byte
    if (this.#isData(byte, matched)) {
      json.add(byte)
      return Boolean(json.text) && !this.isAnswer({ status: this.#status, text: json.text ?? '' })
    }
    // A blank line ends the event.
    return byte === NEWLINE ? last === NEWLINE : byte === RETURN && (last === NEWLINE || last === RETURN)
  }

  #isData(byte: number, matched: number): boolean {
    if (byte === NEWLINE || byte === RETURN) this.#matched = 0
    else if (matched === DATA_FIELD.length) return true
    else if (matched >= 0) this.#matched = byte === DATA_FIELD[matched] ? matched + 1 : -1
    return false
  }
}
