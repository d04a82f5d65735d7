import type { Database, RootDatabase } from 'lmdb'
import { exceeds, plus } from '../core/decimal.js'
import { walk } from './embedded-tables.js'
import type { Addition, StoredSum, Sum, Sums } from './sums.js'

const SWEEP_BATCH = 5000

/** `read` and `add` are parts of the store's transaction. */
export class EmbeddedSums implements Sums {
  readonly #sums: Database<Omit<StoredSum, 'name'>, string>
  readonly #byExpiry: Database<true, [expiresAt: number, name: string]>

  constructor(
    root: RootDatabase,
    private readonly atomically: <T>(step: () => T) => Promise<T>,
  ) {
    this.#sums = root.openDB({ name: 'sums' })
    this.#byExpiry = root.openDB({ name: 'sumsByExpiry' })
  }

  read(name: string): Sum | undefined {
    const sum = this.#sums.get(name)
    return sum && { amount: sum.amount, decision: sum.decision }
  }

  add({ name, amount, expiresAt }: Addition, decision: string): void {
    const standing = this.#sums.get(name)
    this.#raise({ name, amount: plus(standing?.amount ?? '0', amount), decision, expiresAt }, standing)
  }

  async *entries(): AsyncGenerator<StoredSum> {
    for (const [key, value] of walk(this.#sums)) yield { name: key, ...value }
  }

  merge(sum: StoredSum): Promise<boolean> {
    return this.atomically(() => this.#raise(sum, this.#sums.get(sum.name)))
  }

  remove(name: string): Promise<void> {
    return this.atomically(() => {
      const sum = this.#sums.get(name)
      if (sum) this.#byExpiry.remove([sum.expiresAt, name])
      this.#sums.remove(name)
    })
  }

  async sweep(before: number): Promise<void> {
    const expired = (limit: number) => [...this.#byExpiry.getKeys({ end: [before], limit })]
    while (expired(1).length > 0) {
      await this.atomically(() => {
        for (const key of expired(SWEEP_BATCH)) {
          this.#byExpiry.remove(key)
          this.#sums.remove(key[1])
        }
      })
    }
  }

  #raise({ name, ...next }: StoredSum, standing: Omit<StoredSum, 'name'> | undefined): boolean {
    const rises = exceeds(next.amount, standing?.amount ?? '0')
    const sum = rises ? next : standing
    if (!sum) return false
    const expiresAt = Math.max(next.expiresAt, standing?.expiresAt ?? 0)
    this.#sums.put(name, { ...sum, expiresAt })
    if (expiresAt === standing?.expiresAt) return rises
    if (standing) this.#byExpiry.remove([standing.expiresAt, name])
    this.#byExpiry.put([expiresAt, name], true)
    return rises
  }
}
