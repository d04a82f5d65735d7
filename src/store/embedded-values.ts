import type { Database, RootDatabase } from 'lmdb'
import type { OneTimeValue } from './store.js'
import { type Expiring, MAX_EVICTED, type Quota, unlessExpired, type Values } from './values.js'

const SWEEP_BATCH = 5000

export class EmbeddedValues implements Values {
  readonly #values: Database<Expiring & { group?: string | undefined }, string>
  readonly #byExpiry: Database<true, [expiresAt: number, name: string]>
  readonly #byGroup: Database<true, [group: string, expiresAt: number, name: string]>
  readonly #sizes: Database<number, string>

  constructor(
    root: RootDatabase,
    private readonly atomically: <T>(step: () => T) => Promise<T>,
  ) {
    this.#values = root.openDB({ name: 'values' })
    this.#byExpiry = root.openDB({ name: 'valuesByExpiry' })
    this.#byGroup = root.openDB({ name: 'valuesByGroup' })
    this.#sizes = root.openDB({ name: 'groupSizes' })
  }

  async get(name: string): Promise<Expiring | undefined> {
    const value = unlessExpired(this.#values.get(name))
    return value && { text: value.text, expiresAt: value.expiresAt }
  }

  put(name: string, value: Expiring, quota?: Quota): Promise<void> {
    return this.atomically(() => this.#set(name, value, quota))
  }

  compareAndSet(
    name: string,
    expected: string | undefined,
    next: Expiring | undefined,
    quota?: Quota,
  ): Promise<boolean> {
    return this.atomically(() => {
      const matches = unlessExpired(this.#values.get(name))?.text === expected
      if (matches) this.#set(name, next, quota)
      return matches
    })
  }

  remove(name: string): Promise<void> {
    return this.atomically(() => this.#set(name, undefined))
  }

  /** This and `use` are parts of the store's transaction. */
  stands({ name, text }: OneTimeValue): boolean {
    return unlessExpired(this.#values.get(name))?.text === text
  }

  use({ name, leaves }: OneTimeValue): void {
    const value = this.#values.get(name)
    if (value && leaves !== undefined) this.#values.put(name, { ...value, text: leaves })
    else this.#delete(name)
  }

  async sweep(): Promise<void> {
    const expired = (limit: number) => [...this.#byExpiry.getKeys({ end: [Date.now()], limit })]
    while (expired(1).length > 0) {
      await this.atomically(() => {
        for (const [, name] of expired(SWEEP_BATCH)) this.#delete(name)
      })
    }
  }

  #set(name: string, next: Expiring | undefined, quota?: Quota): void {
    this.#delete(name)
    if (!next) return
    const { text, expiresAt } = next
    this.#values.put(name, { text, expiresAt, group: quota?.group })
    this.#byExpiry.put([expiresAt, name], true)
    if (!quota) return
    const { group } = quota
    const limit = Math.min(this.#resize(group, 1) - quota.limit, MAX_EVICTED)
    const soonest =
      limit > 0 ? [...this.#byGroup.getKeys({ start: [group], end: [group, Number.MAX_SAFE_INTEGER], limit })] : []
    for (const [, , other] of soonest) this.#delete(other)
    this.#byGroup.put([group, expiresAt, name], true)
  }

  #delete(name: string): void {
    const value = this.#values.get(name)
    if (!value) return
    this.#values.remove(name)
    this.#byExpiry.remove([value.expiresAt, name])
    if (value.group === undefined) return
    this.#byGroup.remove([value.group, value.expiresAt, name])
    this.#resize(value.group, -1)
  }

  #resize(group: string, change: number): number {
    const size = (this.#sizes.get(group) ?? 0) + change
    if (size > 0) this.#sizes.put(group, size)
    else this.#sizes.remove(group)
    return size
  }
}
