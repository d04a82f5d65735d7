/** Amounts here are decimals in plain digits, with no sign or exponent: `0`, `12.5`. */
export const AMOUNT = /^\d+(\.\d+)?$/

export interface Sum {
  readonly amount: string
  /** Of the call that last raised it. */
  readonly decision: string
}

/** A sum is forgotten soon after the latest `expiresAt` that it was given. */
export interface StoredSum extends Sum {
  readonly name: string
  readonly expiresAt: number
}

export interface Addition {
  readonly name: string
  readonly amount: string
  /** The sum may reach this, and not pass it. */
  readonly max: string
  readonly expiresAt: number
}

/** The upkeep of sums. Calls read and add to them in a `Transaction`. */
export interface Sums {
  /** Like the store's `entries`. */
  entries(): AsyncIterable<StoredSum>
  /** The larger amount stands. Resolves to whether that is this one. */
  merge(sum: StoredSum): Promise<boolean>
  remove(name: string): Promise<void>
}
