/** Text that is kept until `expiresAt`. The store does not hide it, so whoever stores a secret seals it first. */
export interface Expiring {
  readonly text: string
  readonly expiresAt: number
}

/**
 * Durable named values that expire. One that has expired is missing at once, and its room is freed soon after. A name
 * starts with a word for its kind and has at most 1024 bytes. A full store takes them still, as it does owners.
 */
export interface Values {
  get(name: string): Promise<Expiring | undefined>
  put(name: string, value: Expiring): Promise<void>
  /** Atomic. Stores or removes only if the text that stands is `expected`, and resolves to whether it was. */
  compareAndSet(name: string, expected: string | undefined, next: Expiring | undefined): Promise<boolean>
  remove(name: string): Promise<void>
}

export const unlessExpired = (value: Expiring | undefined) =>
  value && value.expiresAt > Date.now() ? value : undefined
