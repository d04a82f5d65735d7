import { type Body, textOf } from '../body.js'
import { LiteralNumber, type PartlyRead, RawJson, UNREAD, type UnreadMembers } from '../json.js'
import { atOnce, inTurns, type Sliced } from '../turns.js'

/** Text is made into bytes at this length, and raw JSON of this size is not copied. */
const PIECE = 32 * 1024

class Writer {
  text = ''
  readonly pieces: Buffer[] = []

  /** False for an object or a list. */
  scalar(value: unknown): boolean {
    if (typeof value !== 'object' || value === null) this.text += JSON.stringify(value) ?? 'null'
    else if (value instanceof LiteralNumber) this.text += value.literal
    else if (!(value instanceof RawJson)) return false
    else if (value.end - value.start < PIECE) this.text += value.text
    else this.flush().push(value.bytes)
    return true
  }

  flush(): Buffer[] {
    if (this.text !== '') this.pieces.push(Buffer.from(this.text))
    this.text = ''
    return this.pieces
  }

  /** Yields wherever a slice is over. */
  #nested(value: unknown): Sliced<void> {
    return Array.isArray(value) ? this.#list(value) : this.#object(value as PartlyRead)
  }

  *#list(items: readonly unknown[]): Sliced<void> {
    this.text += '['
    for (let at = 0; at < items.length; at++) {
      if (at > 0) this.text += ','
      if (!this.scalar(items[at])) yield* this.#nested(items[at])
      if (this.text.length > PIECE) yield void this.flush()
    }
    this.text += ']'
  }

  *#object(object: PartlyRead): Sliced<void> {
    const keys = Object.keys(object)
    let run = object[UNREAD]
    let comma = ''
    this.text += '{'
    for (let at = 0; at < keys.length || run; ) {
      const key = run && run.after <= at ? undefined : keys[at++]
      const member = key === undefined ? run : object[key]
      if (key === undefined) run = run?.next
      if (member === undefined) continue
      this.text += key === undefined ? comma : `${comma}${JSON.stringify(key)}:`
      comma = ','
      if (!this.scalar(member)) yield* this.#nested(member)
      if (this.text.length > PIECE) yield void this.flush()
    }
    this.text += '}'
  }

  *document(value: unknown): Sliced<Body> {
    if (!this.scalar(value)) yield* this.#nested(value)
    return this.pieces.length === 0 ? this.text : this.flush()
  }
}

/** Writes what `readJson` has read, with all that it left unread as it came. */
export const encodeJson = (value: unknown) => inTurns(new Writer().document(value))

/** For a value that is known to be small. */
export const writeJson = (value: unknown) => textOf(atOnce(new Writer().document(value)))

/** Whether two values would be written alike, whatever the order of the members that were read. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (typeof a !== 'object' || typeof b !== 'object' || a === null || b === null) return a === b
  if (Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false
  if (a instanceof RawJson) return a.bytes.equals((b as RawJson).bytes)
  const [one, other] = [a, b] as [PartlyRead, PartlyRead]
  const keys = Object.keys(one)
  const sameKeys = keys.length === Object.keys(other).length && keys.every((key) => Object.hasOwn(other, key))
  return sameKeys && sameUnread(one[UNREAD], other[UNREAD]) && keys.every((key) => sameJson(one[key], other[key]))
}

function sameUnread(first: UnreadMembers | undefined, second: UnreadMembers | undefined): boolean {
  let [a, b] = [first, second]
  while (a && b && a.after === b.after && a.bytes.equals(b.bytes)) [a, b] = [a.next, b.next]
  return a === b
}
