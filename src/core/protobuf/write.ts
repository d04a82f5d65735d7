import { isObject, type JsonObject, objectOr } from '../json.js'
import { inTurns, isSliceOver } from '../turns.js'
import {
  type Field,
  type MessageType,
  type PartlyRead,
  RawMessage,
  STRUCT,
  TAGS,
  TIMESTAMP,
  UNREAD_FIELDS,
} from './schema.js'

const FIRST_PIECE = 1024
/** Raw fields of this size are not copied. */
const PIECE = 32 * 1024

/** Writes from the end to the start, so that each length is known by the time that it is needed. */
class Writer {
  #size = 0
  #steps = 0
  readonly #pieces: Buffer[] = []
  #buffer = Buffer.allocUnsafe(FIRST_PIECE)
  /** What lies between these is written, and not yet among the pieces. */
  #at = FIRST_PIECE
  #end = FIRST_PIECE

  get pieces(): Buffer[] {
    this.#flush()
    return this.#pieces.reverse()
  }

  /** Yields wherever a slice is over. */
  *message(object: PartlyRead, type: MessageType): Generator<void> {
    for (let unread = object[UNREAD_FIELDS]; unread; unread = Array.isArray(unread) ? unread[1] : undefined) {
      if (isSliceOver(++this.#steps)) yield
      this.#raw(Array.isArray(unread) ? unread[0] : unread)
    }
    if (type === STRUCT) return yield* this.#entries(object)
    for (const field of type.backwards) {
      const value = object[field.name]
      if (value === undefined || value === null) continue
      const items = Array.isArray(value) ? value : [value]
      for (let at = items.length - 1; at >= 0; at--) {
        if (isSliceOver(++this.#steps)) yield
        const [item, before] = [items[at], this.#size]
        if (!field.message) this.#scalar(item, field)
        else {
          if (item instanceof RawMessage) this.#raw(item)
          else if (field.message === TIMESTAMP) this.#timestamp(String(item))
          else yield* this.message(objectOr(item), field.message)
          this.#head(field.tag, this.#size - before)
        }
      }
    }
  }

  *#entries(struct: JsonObject): Generator<void> {
    for (const key of Object.keys(struct).reverse()) {
      if (isSliceOver(++this.#steps)) yield
      const [value, before] = [struct[key], this.#size]
      if (value === undefined) continue
      if (value instanceof RawMessage) this.#raw(value)
      else if (isObject(value)) {
        yield* this.message(value, STRUCT)
        this.#head(TAGS.struct, this.#size - before)
      } else this.#plainValue(value)
      this.#head(TAGS.value, this.#size - before)
      this.#text(TAGS.key, key)
      this.#head(TAGS.entry, this.#size - before)
    }
  }

  #plainValue(value: unknown): void {
    if (typeof value === 'string') this.#text(TAGS.text, value)
    else if (typeof value === 'boolean') this.#head(TAGS.bool, Number(value))
    else if (value === null) this.#head(TAGS.null, 0)
    else if (typeof value === 'number') {
      this.#reserve(8)
      this.#buffer.writeDoubleLE(value, this.#at)
      this.#varint(TAGS.number)
    } else throw new Error('a list in a Struct can only be passed on')
  }

  #scalar(value: unknown, { scalar, tag, names }: Field): void {
    if (scalar === 'string') this.#text(tag, String(value))
    else this.#head(tag, names && typeof value === 'string' ? names.indexOf(value) : Number(value))
  }

  #timestamp(text: string): void {
    const nanos = Number(/\.(\d{1,9})/.exec(text)?.[1]?.padEnd(9, '0') ?? 0)
    if (nanos > 0) this.#head(16, nanos)
    this.#head(8, Math.floor(Date.parse(text) / 1000))
  }

  #text(tag: number, text: string): void {
    const size = Buffer.byteLength(text)
    this.#reserve(size)
    this.#buffer.write(text, this.#at, size)
    this.#head(tag, size)
  }

  #raw({ source, start, end }: RawMessage): void {
    if (end - start < PIECE) {
      this.#reserve(end - start)
      source.copy(this.#buffer, this.#at, start, end)
    } else {
      this.#flush()
      this.#pieces.push(source.subarray(start, end))
      this.#size += end - start
    }
  }

  /** A tag, and after it a length or a whole number. */
  #head(tag: number, number: number): void {
    this.#varint(number)
    this.#varint(tag)
  }

  #varint(number: number): void {
    let size = number < 0 ? 10 : 1
    while (number >= 128 ** size) size++
    this.#reserve(size)
    // Flooring keeps the sign, which gives a negative number its two's complement.
    for (let at = 0, rest = number; at < size; at++, rest = Math.floor(rest / 128)) {
      this.#buffer[this.#at + at] = at < size - 1 ? (rest & 0x7f) | 0x80 : number < 0 ? 1 : rest
    }
  }

  #reserve(size: number): void {
    if (size > this.#at) {
      this.#flush()
      this.#buffer = Buffer.allocUnsafe(Math.max(size, Math.min(2 * this.#buffer.length, PIECE)))
      this.#at = this.#end = this.#buffer.length
    }
    this.#at -= size
    this.#size += size
  }

  #flush(): void {
    if (this.#at < this.#end) this.#pieces.push(this.#buffer.subarray(this.#at, this.#end))
    this.#end = this.#at
  }
}

/** Writes what `readProtobuf` has read, with all that it left unread as it came. Other calls go on meanwhile. */
export async function encodeProtobuf(object: JsonObject, type: MessageType): Promise<Buffer[]> {
  const writer = new Writer()
  await inTurns(writer.message(object, type))
  return writer.pieces
}
