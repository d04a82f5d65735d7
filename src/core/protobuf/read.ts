import { MAX_TOKEN_BYTES } from '../json/scanner.js'
import { View } from '../json/view.js'
import { foldKey, type JsonObject } from '../json.js'
import type { Refusal } from '../refusal.js'
import { Tally, WEIGHTS } from '../tally.js'
import { quote } from '../text.js'
import { inTurns, type Sliced } from '../turns.js'
import { Checker } from './check.js'
import { Cursor } from './cursor.js'
import {
  type Field,
  invalid,
  type MessageType,
  type PartlyRead,
  ProtobufRefused,
  RawMessage,
  TAGS,
  TIMESTAMP,
  tooLarge,
  UNREAD_FIELDS,
  unclear,
} from './schema.js'

const SLICE_BYTES = 128 * 1024
/** Passing over a field is one step. */
const SLICE_STEPS = 16 * 1024
const STEPS_PER_VALUE = 8

/** The years 1 to 9999. */
const [FIRST_SECOND, LAST_SECOND] = [-62_135_596_800, 253_402_300_799]

/** Makes values of the fields that a type marks as read. */
class Reader {
  #steps = 0

  /** Unread fields that follow one another count as one value. */
  constructor(private readonly tally: Tally) {}

  *message(fields: Cursor, type: MessageType): Sliced<JsonObject> {
    const object: PartlyRead = {}
    while (fields.next()) {
      if (this.#isSliceOver()) yield
      const field = type.fields[fields.tag >>> 3]
      if (!field?.read) {
        this.#leave(fields, object)
        continue
      }
      const { name, message, read } = field
      const weight = !message ? WEIGHTS.scalar + (field.scalar === 'string' ? fields.size : 0) : WEIGHTS.object
      this.#count(read instanceof View ? WEIGHTS.list : weight)
      let value: unknown
      if (!message) value = this.#scalar(fields, field)
      else if (read === 'raw') value = rawOf(fields)
      else if (read instanceof View) value = yield* this.#struct(fields.enter(), read)
      else if (message === TIMESTAMP) value = yield* this.#timestamp(fields.enter())
      else value = yield* this.message(fields.enter(), message)
      const earlier = object[name]
      if (Array.isArray(earlier)) earlier.push(value)
      else object[name] = field.repeated ? [value] : value
    }
    return object
  }

  /** A Value. It stays raw if it is a long text, a list, or a Struct without a view. */
  *value(raw: RawMessage, view: View | undefined): Sliced<unknown> {
    const kind = new Cursor(raw.source, raw.start, raw.end)
    while (kind.next()) {
      if (this.#isSliceOver()) yield
      switch (kind.tag) {
        case TAGS.null:
          return null
        case TAGS.bool:
          return boolOf(kind)
        case TAGS.text:
          return kind.size > MAX_TOKEN_BYTES ? raw : this.#text(kind)
        case TAGS.struct:
          return view ? yield* this.#struct(kind.enter(), view) : raw
        case TAGS.list:
          return raw
        case TAGS.number: {
          const number = kind.bytes.readDoubleLE(kind.start)
          return Number.isFinite(number) ? number : raw
        }
      }
    }
    return raw
  }

  *#struct(entries: Cursor, view: View): Sliced<JsonObject> {
    // So that `__proto__` is a key like any other.
    const object: PartlyRead = Object.create(null)
    while (entries.next()) {
      if (this.#isSliceOver()) yield
      const key = entries.tag === TAGS.entry ? this.#wantedKey(entries.enter(), view) : undefined
      if (key === undefined) {
        this.#leave(entries, object)
        continue
      }
      if (key in object) unclear(`has the key ${quote(key)} twice`)
      const [entry, inner] = [entries.enter(), view.of(foldKey(key))]
      const raw = entry.find(TAGS.value) && rawOf(entry)
      const value = raw ? yield* this.value(raw, inner instanceof View ? inner : undefined) : null
      this.#count(WEIGHTS.list + key.length + (typeof value === 'string' ? value.length : 0))
      object[key] = value
    }
    return object
  }

  #wantedKey(entry: Cursor, view: View): string | undefined {
    if (!entry.find(TAGS.key) || entry.size === 0) return !view.only || view.only.has('') ? '' : undefined
    if (entry.size > MAX_TOKEN_BYTES) tooLarge(`has a key of more than ${MAX_TOKEN_BYTES} bytes`)
    if (view.only && view.rulesOut(entry.bytes[entry.start] as number)) return undefined
    this.#steps += STEPS_PER_VALUE + entry.size
    const key = entry.text
    return !view.only || view.only.has(foldKey(key)) ? key : undefined
  }

  *#timestamp(fields: Cursor): Sliced<string> {
    let [seconds, nanos] = [0, 0]
    while (fields.next()) {
      if (this.#isSliceOver()) yield
      if (fields.tag >>> 3 === 1) seconds = Number(fields.int64)
      else if (fields.tag >>> 3 === 2) nanos = fields.int32
    }
    // The JavaScript SDK writes negative nanoseconds before 1970.
    const carry = Math.floor(nanos / 1e9)
    seconds += carry
    nanos -= carry * 1e9
    if (seconds < FIRST_SECOND || seconds > LAST_SECOND) invalid('a time is out of range')
    return `${new Date(seconds * 1000).toISOString().slice(0, 20)}${String(nanos).padStart(9, '0')}Z`
  }

  #scalar(at: Cursor, { scalar, name }: Field): unknown {
    if (scalar !== 'string') return scalar === 'bool' ? boolOf(at) : at.int32
    if (at.size > MAX_TOKEN_BYTES) tooLarge(`has more than ${MAX_TOKEN_BYTES} bytes in ${name}`)
    return this.#text(at)
  }

  #text(at: Cursor): string {
    this.#steps += at.size >> 3
    const { text } = at
    // JavaScript's decoders drop it, and others keep it.
    return text.startsWith('\ufeff') ? unclear('has a text that begins with a byte order mark') : text
  }

  #leave({ bytes, head, end }: Cursor, object: PartlyRead): void {
    const earlier = object[UNREAD_FIELDS]
    const last = Array.isArray(earlier) ? earlier[0] : earlier
    if (last?.end === head) last.end = end
    else {
      this.#count(earlier ? 2 * WEIGHTS.span : WEIGHTS.span)
      const run = new RawMessage(bytes, head, end)
      object[UNREAD_FIELDS] = earlier ? [run, earlier] : run
    }
  }

  #count(weight: number): void {
    this.#steps += STEPS_PER_VALUE
    const excess = this.tally.add(weight)
    if (excess) tooLarge(excess)
  }

  #isSliceOver(): boolean {
    if (++this.#steps < SLICE_STEPS) return false
    this.#steps = 0
    return true
  }
}

const rawOf = ({ bytes, start, end }: Cursor) => new RawMessage(bytes, start, end)

/** Some libraries look at only 32 of its bits. */
function boolOf(at: Cursor): boolean {
  const value = at.int64
  return value === 0n || value === 1n ? value === 1n : unclear('has a boolean that is neither 0 nor 1')
}

function* orRefusal<T>(work: Sliced<T>): Sliced<T | Refusal> {
  try {
    return yield* work
  } catch (error) {
    if (error instanceof ProtobufRefused) return error.refusal
    throw error
  }
}

function* checkAndRead(bytes: Buffer, type: MessageType, tally: Tally): Sliced<JsonObject> {
  const checker = new Checker(bytes, type)
  while (!checker.advance(SLICE_BYTES)) yield
  return yield* new Reader(tally).message(new Cursor(bytes, 0, bytes.length), type)
}

/** Checks that every library would read `bytes` the same way, and reads what `type` asks for. */
export const readingProtobuf = (bytes: Buffer, type: MessageType, tally: Tally) =>
  orRefusal(checkAndRead(bytes, type, tally))

export const readProtobuf = async (bytes: Buffer, type: MessageType) =>
  inTurns(readingProtobuf(bytes, type, new Tally()))

/** Reads the keys that `view` names of a Value that was left raw. Undefined if it is no Struct, or is unclear. */
export async function openStruct(raw: RawMessage, view: View): Promise<unknown> {
  if (raw.end > raw.source.length) throw new Error('the message has been freed')
  const value = await inTurns(orRefusal(new Reader(new Tally()).value(raw, view)))
  return value && Object.getPrototypeOf(value) === null ? value : undefined
}

/** The bytes of a Value's text that was left raw for its length. Undefined if it is of another kind, or is unclear. */
export function* findingText({ source, start, end }: RawMessage): Sliced<Buffer | undefined> {
  const kind = new Cursor(source, start, end)
  for (let steps = 1; kind.next(); steps++) {
    if (steps % SLICE_STEPS === 0) yield
    if (kind.tag !== TAGS.text) continue
    const text = source.subarray(kind.start, kind.end)
    return text.toString('utf8', 0, 3) === '\ufeff' ? undefined : text
  }
  return undefined
}
