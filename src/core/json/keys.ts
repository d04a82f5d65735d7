import { randomInt } from 'node:crypto'

const FEW = 4096
const CLEARED_PER_SLICE = 64 * 1024
/** Secret, so that nobody can make many keys share a hash. */
export const SEED = randomInt(2 ** 31) | 0
const BACKSLASH = 0x5c
const ESCAPED: Record<number, number> = { 98: 8, 102: 12, 110: 10, 114: 13, 116: 9 }

const hexDigit = (byte: number) => (byte & 0xf) + (byte > 0x39 ? 9 : 0)

/** The last unit is only added, so that numbered keys fall in buckets that are near each other in memory. */
export function mix(hash: number, unit: number): number {
  const product = Math.imul(hash ^ (hash >>> 16), 0x9e3779b1)
  return ((product ^ (product >>> 15)) + unit) | 0
}

/** Over UTF-16 units, so that every spelling of a key has the same one. `before` is the hash of what precedes `start`. */
export function hashKey(bytes: Buffer, start: number, end: number, before: number): number {
  let hash = before
  for (let at = start; at < end; ) {
    let unit = bytes[at++] as number
    if (unit === BACKSLASH) {
      unit = bytes[at++] as number
      if (unit !== 0x75) unit = ESCAPED[unit] ?? unit
      else {
        unit = 0
        for (const stop = at + 4; at < stop; at++) unit = unit * 16 + hexDigit(bytes[at] as number)
      }
    } else if (unit > 0x7f) {
      const more = unit >= 0xf0 ? 3 : unit >= 0xe0 ? 2 : 1
      unit &= 0x3f >> more
      for (const stop = at + more; at < stop; at++) unit = (unit << 6) | ((bytes[at] as number) & 0x3f)
      if (more === 3) {
        hash = mix(hash, 0xd7c0 + (unit >> 10))
        unit = 0xdc00 + (unit & 0x3ff)
      }
    }
    hash = mix(hash, unit)
  }
  return hash
}

/** The key whose opening quote is at `start`. */
export function keyAt(bytes: Buffer, start: number): string {
  let end = start + 1
  while (bytes[end] !== 0x22) end += bytes[end] === BACKSLASH ? 2 : 1
  return JSON.parse(bytes.toString('utf8', start, end + 1))
}

/** The keys of the objects that are open, as a stack with a hash table over it. No key becomes a string. */
export class OpenKeys {
  /** Each key takes three places: its hash, where it starts, and the key before it in its bucket. */
  #entries = new Int32Array(3 * FEW)
  #buckets = new Int32Array(FEW)
  /** The larger table, while it is being made. */
  #larger: Int32Array<ArrayBuffer> | undefined
  #cleared = 0
  /** Also the place of the latest key, since 0 stands for none. */
  top = 0

  /** Whether it is empty and small, and so worth keeping for the next document. */
  get isSpare(): boolean {
    return this.top === 0 && this.#buckets.length === FEW
  }

  /** For one more key of a document of this size. False if that takes more than a slice, and must be asked again. */
  makeRoom(size: number): boolean {
    return this.top + 6 <= this.#entries.length || this.#growFor(size)
  }

  /** False if the object whose keys lie above `floor` has this key already. */
  add(bytes: Buffer, start: number, hash: number, floor: number): boolean {
    const entries = this.#entries
    const bucket = hash & (this.#buckets.length - 1)
    const first = this.#buckets[bucket] as number
    for (let other = first; other > floor; other = entries[other + 2] as number) {
      if (entries[other] === hash && keyAt(bytes, entries[other + 1] as number) === keyAt(bytes, start)) return false
    }
    this.top += 3
    entries[this.top] = hash
    entries[this.top + 1] = start
    entries[this.top + 2] = first
    this.#buckets[bucket] = this.top
    return true
  }

  /** Forgets the keys above `floor`. False if there are too many for one slice, and some are left. */
  dropTo(floor: number): boolean {
    const entries = this.#entries
    const mask = this.#buckets.length - 1
    const stop = Math.max(floor, this.top - 3 * 4 * FEW)
    for (let at = this.top; at > stop; at -= 3)
      this.#buckets[(entries[at] as number) & mask] = entries[at + 2] as number
    this.top = stop
    return stop === floor
  }

  /** Once, to the most that the document can need. Pages that are never written take no memory. */
  #growFor(size: number): boolean {
    this.#larger ??= new Int32Array(Math.max(2 * FEW, 2 ** Math.ceil(Math.log2(size / 16))))
    // Keys fall all over the table, so the first slice of them would otherwise fault in every page.
    this.#larger.fill(0, this.#cleared, this.#cleared + CLEARED_PER_SLICE)
    this.#cleared += CLEARED_PER_SLICE
    if (this.#cleared < this.#larger.length) return false
    const entries = new Int32Array(3 * (FEW + Math.ceil(size / 5)))
    entries.set(this.#entries)
    this.#entries = entries
    this.#buckets = this.#larger
    for (let at = 3; at <= this.top; at += 3) {
      const bucket = (entries[at] as number) & (this.#buckets.length - 1)
      entries[at + 2] = this.#buckets[bucket] as number
      this.#buckets[bucket] = at
    }
    return true
  }
}
