// JSON values as the gateway holds them. json/ reads and writes them.
export type JsonObject = { [key: string]: unknown }

/** A number that JavaScript would spell differently, such as `1.0` or a 64-bit integer. */
export class LiteralNumber {
  constructor(readonly literal: string) {}
}

export const numberOf = (literal: string) =>
  String(Number(literal)) === literal ? Number(literal) : new LiteralNumber(literal)

/** JSON that has been checked but not read. It goes on as it came. */
export class RawJson {
  constructor(
    readonly source: Buffer,
    readonly start: number,
    readonly end: number,
  ) {}

  get kind(): 'object' | 'list' | 'text' {
    const first = this.source[this.start]
    return first === 0x7b ? 'object' : first === 0x5b ? 'list' : 'text'
  }

  get bytes(): Buffer {
    return this.source.subarray(this.start, this.end)
  }

  get text(): string {
    return this.source.toString('utf8', this.start, this.end)
  }
}

/** Members that follow one another, `after` this many that were read. Links take less memory than a list. */
export class UnreadMembers extends RawJson {
  after = 0
  next: UnreadMembers | undefined = undefined
}

/** Where an object that was read in part keeps its other members. A spread copies them. */
export const UNREAD = Symbol('unread members')
export type PartlyRead = JsonObject & { [UNREAD]?: UnreadMembers }

export const isRaw = (value: unknown, kind: RawJson['kind']): value is RawJson =>
  value instanceof RawJson && value.kind === kind

/** To take it for something else would leave its content unchecked. */
function notOpened(): never {
  throw new Error('a part of the JSON is needed that its view does not open')
}

export function isObject(value: unknown): value is JsonObject {
  if (typeof value !== 'object' || value === null) return false
  if (value instanceof RawJson) return value.kind === 'object' && notOpened()
  return !Array.isArray(value) && !(value instanceof LiteralNumber)
}

export const objectOr = (value: unknown): JsonObject => (isObject(value) ? value : {})

export const arrayOr = (value: unknown): unknown[] =>
  Array.isArray(value) ? value : isRaw(value, 'list') ? notOpened() : []

export const textOr = (value: unknown) => (typeof value === 'string' && value !== '' ? value : undefined)

const MAX_REMEMBERED = 1024
/** Each call has the same few keys. */
const folded = new Map<string, string>()

/** Keys that fold alike are one key to some parser: `taskId`, `task_id`, `TASKID`, `taſkId`, `taskId\0`. */
export function foldKey(key: string): string {
  const known = folded.get(key)
  if (known !== undefined) return known
  const result = key
    .toUpperCase()
    .toLowerCase()
    .replace(/\0.*|[\s_-]|\u0307/gs, '')
  if (folded.size === MAX_REMEMBERED) folded.clear()
  if (key.length <= 64) folded.set(key, result)
  return result
}
