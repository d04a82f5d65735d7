import { DELIMITED, FIXED_64, VARINT } from './schema.js'

/** Steps through the fields of a message that has been checked. */
export class Cursor {
  tag = 0
  /** Where the field begins, with its tag. */
  head = 0
  /** Where its content begins and ends. */
  start = 0
  end: number

  constructor(
    readonly bytes: Buffer,
    start: number,
    private readonly limit: number,
  ) {
    this.end = start
  }

  /** False after the last field. */
  next(): boolean {
    if (this.end >= this.limit) return false
    this.head = this.end
    this.tag = this.#varint()
    const wireType = this.tag & 7
    const length = wireType === DELIMITED ? this.#varint() : wireType === FIXED_64 ? 8 : 4
    this.start = this.end
    if (wireType === VARINT) this.#varint()
    else this.end += length
    return true
  }

  /** Moves on to the field with this tag. False if there is none. */
  find(tag: number): boolean {
    while (this.next()) if (this.tag === tag) return true
    return false
  }

  /** A cursor over the message that this field holds. */
  enter(): Cursor {
    return new Cursor(this.bytes, this.start, this.end)
  }

  get size(): number {
    return this.end - this.start
  }

  get int32(): number {
    this.end = this.start
    return this.#varint()
  }

  get int64(): bigint {
    let value = 0n
    for (let at = this.end - 1; at >= this.start; at--)
      value = (value << 7n) | BigInt((this.bytes[at] as number) & 0x7f)
    return BigInt.asIntN(64, value)
  }

  get text(): string {
    return this.bytes.toString('utf8', this.start, this.end)
  }

  /** Its low 32 bits. */
  #varint(): number {
    let value = 0
    for (let shift = 0; ; shift += 7) {
      const byte = this.bytes[this.end++] ?? 0
      if (shift < 32) value |= (byte & 0x7f) << shift
      if (byte < 0x80) return value
    }
  }
}
