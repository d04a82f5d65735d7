import { type Body, textOf } from '../body.js'
import { LiteralNumber, type PartlyRead, RawJson, UNREAD, type UnreadMembers } from '../json.js'
import { atOnce, inTurns, type Sliced } from '../turns.js'

/** Text is made into bytes at this length, and raw JSON of this size is not copied. */
const PIECE = 32 * 1024

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what JSON escapes
const NEEDS_ESCAPE = /["\\\u0000-\u001f\ud800-\udfff]/

/** Most texts are short names and ids, for which a call of the serializer costs more than its work. */
const quoted = (text: string) => (NEEDS_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`)

/** An object or a list that is being written. */
interface Frame {
  readonly outer: Frame | undefined
  readonly holder: PartlyRead
  /** None for a list. */
  readonly keys: readonly string[] | undefined
  readonly length: number
  at: number
  /** The next members that were left unread. */
  run: UnreadMembers | undefined
  comma: string
}

class Writer {
  #text = ''
  readonly #pieces: Buffer[] = []
  #frame: Frame | undefined;

  *document(value: unknown): Sliced<Body> {
    this.#begin(value)
    while (!this.#advance()) yield void this.#flush()
    return this.#pieces.length === 0 ? this.#text : this.#flush()
  }

  /** False if a slice is over before the document is. */
  #advance(): boolean {
    for (let frame = this.#frame; frame; frame = this.#frame) {
      if (this.#text.length > PIECE) return false
      const { holder, keys, run } = frame
      if (run && (run.after <= frame.at || frame.at === frame.length)) {
        frame.run = run.next
        this.#member(frame, '', run)
      } else if (frame.at === frame.length) {
        this.#text += keys ? '}' : ']'
        this.#frame = frame.outer
      } else if (keys) {
        const key = keys[frame.at++] as string
        const member = holder[key]
        if (member !== undefined) this.#member(frame, `${quoted(key)}:`, member)
      } else this.#member(frame, '', holder[frame.at++])
    }
    return true
  }

  #member(frame: Frame, label: string, value: unknown): void {
    this.#text += frame.comma + label
    frame.comma = ','
    this.#begin(value)
  }

  #begin(value: unknown): void {
    if (typeof value === 'string') this.#text += quoted(value)
    else if (typeof value !== 'object' || value === null) this.#text += JSON.stringify(value) ?? 'null'
    else if (value instanceof LiteralNumber) this.#text += value.literal
    else if (!(value instanceof RawJson)) this.#enter(value as PartlyRead)
    else if (value.end - value.start < PIECE) this.#text += value.text
    else this.#flush().push(value.bytes)
  }

  #enter(holder: PartlyRead): void {
    const keys = Array.isArray(holder) ? undefined : Object.keys(holder)
    const length = keys?.length ?? Number(holder.length)
    this.#text += keys ? '{' : '['
    this.#frame = { outer: this.#frame, holder, keys, length, at: 0, run: keys && holder[UNREAD], comma: '' }
  }

  #flush(): Buffer[] {
    if (this.#text !== '') this.#pieces.push(Buffer.from(this.#text))
    this.#text = ''
    return this.#pieces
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
