// How a protobuf message is described to the reader and the writer, and what they leave unread.
import type { View } from '../json/view.js'
import type { JsonObject } from '../json.js'
import { malformed, Refusal } from '../refusal.js'

// Wire types.
export const VARINT = 0
export const FIXED_64 = 1
export const DELIMITED = 2
export const FIXED_32 = 5

const SCALARS = { string: DELIMITED, bytes: DELIMITED, int: VARINT, bool: VARINT, double: FIXED_64 }

interface Options {
  readonly repeated?: true
  /** A member of the message's only oneof. */
  readonly oneof?: true
  /**
   * How the field is read, if at all: as in ProtoJSON, as a `RawMessage`, or, for a Struct, the keys that a view names.
   * An enum is read as its number.
   */
  readonly read?: true | 'raw' | View
  /** An enum's names, by which it may be written too. */
  readonly names?: readonly string[]
}

type Declared = readonly [name: string, type: keyof typeof SCALARS | MessageType, options?: Options]

export interface Field {
  readonly name: string
  readonly tag: number
  readonly scalar: keyof typeof SCALARS | undefined
  readonly message: MessageType | undefined
  readonly repeated: boolean
  /** Fields that may not come together share a bit. A repeated one has none. */
  readonly bit: number
  readonly read: Options['read']
  readonly names: Options['names']
}

export class MessageType {
  /** By number, which is at most 30. */
  readonly fields: (Field | undefined)[] = new Array(31).fill(undefined)
  /** Last first, as they are written. */
  readonly backwards: Field[] = []
  /** Whether unknown fields are refused. */
  readonly closed: boolean
  /** The levels that it would add to JSON. */
  readonly depth: number

  constructor(
    readonly name: string,
    fields: Record<number, Declared>,
    { closed = false, depth = 1 } = {},
  ) {
    this.closed = closed
    this.depth = depth
    this.adding(fields)
  }

  /** For types that name each other. */
  adding(fields: Record<number, Declared>): void {
    for (const [key, [name, type, { repeated = false, oneof, read, names } = {}]] of Object.entries(fields)) {
      const number = Number(key)
      const [scalar, message] = typeof type === 'string' ? [type, undefined] : [undefined, type]
      const tag = (number << 3) | (scalar ? SCALARS[scalar] : DELIMITED)
      const field = { name, tag, scalar, message, repeated, bit: repeated ? 0 : oneof ? 1 : 1 << number, read, names }
      this.fields[number] = field
      this.backwards.unshift(field)
    }
  }
}

const oneof = { oneof: true } as const

export const VALUE = new MessageType('Value', {}, { depth: 0 })
// Some libraries leave an entry that has an unknown field out of its map.
const ENTRY = new MessageType('map entry', { 1: ['key', 'string'], 2: ['value', VALUE] }, { closed: true, depth: 0 })
export const STRUCT = new MessageType('Struct', { 1: ['fields', ENTRY, { repeated: true }] })
VALUE.adding({
  1: ['nullValue', 'int', oneof],
  2: ['numberValue', 'double', oneof],
  3: ['stringValue', 'string', oneof],
  4: ['boolValue', 'bool', oneof],
  5: ['structValue', STRUCT, oneof],
  6: ['listValue', new MessageType('ListValue', { 1: ['values', VALUE, { repeated: true }] }), oneof],
})
export const TIMESTAMP = new MessageType('Timestamp', { 1: ['seconds', 'int'], 2: ['nanos', 'int'] }, { depth: 0 })

/** The tags of a map's entries and their parts, and of the kinds of a Value. */
export const TAGS = { entry: 10, key: 10, value: 18, null: 8, number: 17, text: 26, bool: 32, struct: 42, list: 50 }

/** Fields that have been checked but not read. They go on as they came, and keep all of `source` alive. */
export class RawMessage {
  constructor(
    readonly source: Buffer,
    readonly start: number,
    public end: number,
  ) {}
}

/** Pairs take much less memory than a list that can grow. */
type Unread = RawMessage | [last: RawMessage, earlier: Unread]

/** Where a message or a Struct that was read in part keeps its other fields. A spread copies them. */
export const UNREAD_FIELDS = Symbol('unread fields')
export type PartlyRead = JsonObject & { [UNREAD_FIELDS]?: Unread }

/** Ends the reading of a message. */
export class ProtobufRefused extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.message)
  }
}

export function invalid(why: string): never {
  throw new ProtobufRefused(malformed('syntax', `The message is not valid protobuf: ${why}.`))
}

export function unclear(how: string): never {
  throw new ProtobufRefused(malformed('params', `The message ${how}.`))
}

export function tooLarge(how: string): never {
  throw new ProtobufRefused(new Refusal('too_large', { message: `The message ${how}.` }))
}
