// Limits on the values that a reader makes. Data, arguments, metadata and artifacts are not read, and do not count.
const MIB = 1024 * 1024

/** About how many bytes of V8's heap each takes, with its place in an object or a list. */
export const WEIGHTS = { object: 64, list: 176, key: 128, span: 56, scalar: 24 } as const

/** Counts the values of one body, and the memory that they take, which may be many times the body's size. */
export class Tally {
  weight = 0
  #values = 0

  constructor(
    private readonly maxValues = 30_000,
    private readonly maxWeight = Number.POSITIVE_INFINITY,
  ) {}

  /** Says what is wrong with the body, once it is past a limit. */
  add(weight: number, values = 1): string | undefined {
    this.weight += weight
    this.#values += values
    if (this.#values > this.maxValues) return `has more than ${this.maxValues} values in protocol fields`
    return this.weight > this.maxWeight ? 'has too many values in protocol fields for its size' : undefined
  }
}

/** A reply may hold a long history or list. A small one may be denser, since it takes little memory all the same. */
export function replyTally(size: number): Tally {
  const dense = Math.min(24 * size, 4 * MIB)
  return new Tally(1_000_000, MIB / 4 + Math.max(dense, Math.min(8 * size, 16 * MIB + 1.5 * size)))
}
