/** Text that is kept until `expiresAt`. The store does not hide it, so whoever stores a secret seals it first. */
export interface Expiring {
  readonly text: string
  readonly expiresAt: number
}

/**
 * Bounds a group of values. A write that passes `limit` removes the group's other values that would expire soonest. A
 * name keeps its group, and one that is removed may count until it would have expired.
 */
export interface Quota {
  readonly group: string
  readonly limit: number
}

/** For one write, so that a lowered limit is reached in small steps. */
export const MAX_EVICTED = 100

/**
 * Durable named values that expire. One that has expired is missing at once, and its room is freed soon after. A name
 * starts with a word for its kind and has at most 1024 bytes. A full store takes them still, as it does owners. They
 * are not in an export, because a restored copy would bring back what has been used up or withdrawn since.
 */
export interface Values {
  get(name: string): Promise<Expiring | undefined>
  put(name: string, value: Expiring, quota?: Quota): Promise<void>
  /** Atomic. Stores or removes only if the text that stands is `expected`, and resolves to whether it was. */
  compareAndSet(name: string, expected: string | undefined, next: Expiring | undefined, quota?: Quota): Promise<boolean>
  remove(name: string): Promise<void>
}

export const unlessExpired = (value: Expiring | undefined) =>
  value && value.expiresAt > Date.now() ? value : undefined
