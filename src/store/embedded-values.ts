import type { Database, RootDatabase } from 'lmdb'
import { type Expiring, unlessExpired, type Values } from './values.js'

const SWEEP_BATCH = 5000

export class EmbeddedValues implements Values {
  readonly #values: Database<Expiring, string>
  readonly #byExpiry: Database<true, [expiresAt: number, name: string]>

  constructor(
    private readonly root: RootDatabase,
    private readonly committed: <T>(write: Promise<T>) => Promise<T>,
  ) {
    this.#values = root.openDB({ name: 'values' })
    this.#byExpiry = root.openDB({ name: 'valuesByExpiry' })
  }

  async get(name: string): Promise<Expiring | undefined> {
    return unlessExpired(this.#values.get(name))
  }

  put(name: string, value: Expiring): Promise<void> {
    return this.#atomically(() => this.#set(name, value))
  }

  compareAndSet(name: string, expected: string | undefined, next: Expiring | undefined): Promise<boolean> {
    return this.#atomically(() => {
      const matches = unlessExpired(this.#values.get(name))?.text === expected
      if (matches) this.#set(name, next)
      return matches
    })
  }

  remove(name: string): Promise<void> {
    return this.#atomically(() => this.#set(name, undefined))
  }

  async sweep(): Promise<void> {
    const expired = (limit: number) => [...this.#byExpiry.getKeys({ end: [Date.now()], limit })]
    while (expired(1).length > 0) {
      await this.#atomically(() => {
        for (const [, name] of expired(SWEEP_BATCH)) this.#set(name, undefined)
      })
    }
  }

  #set(name: string, next: Expiring | undefined): void {
    const before = this.#values.get(name)
    if (before) this.#byExpiry.remove([before.expiresAt, name])
    if (!next) return void this.#values.remove(name)
    this.#values.put(name, { text: next.text, expiresAt: next.expiresAt })
    this.#byExpiry.put([next.expiresAt, name], true)
  }

  async #atomically<T>(step: () => T): Promise<T> {
    return this.committed(this.root.transaction(step))
  }
}
