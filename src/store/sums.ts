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

/** As whole numbers of their smallest unit. */
function aligned(...amounts: [string, string]): [a: bigint, b: bigint, places: number] {
  const parts = amounts.map((amount) => amount.split('.'))
  const places = Math.max(...parts.map(([, fraction = '']) => fraction.length))
  const [a = 0n, b = 0n] = parts.map(([whole, fraction = '']) => BigInt(whole + fraction.padEnd(places, '0')))
  return [a, b, places]
}

export function plus(one: string, other: string): string {
  const [a, b, places] = aligned(one, other)
  const digits = String(a + b).padStart(places + 1, '0')
  return places === 0 ? digits : `${digits.slice(0, -places)}.${digits.slice(-places)}`.replace(/\.?0*$/, '')
}

export function exceeds(one: string, other: string): boolean {
  const [a, b] = aligned(one, other)
  return a > b
}
