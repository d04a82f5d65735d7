import { type Counter, StoreError } from './store.js'

/** Some 100 MB. Forgetting a count would lift its limit, so a further one is refused. */
const MAX_COUNTS_IN_A_WINDOW = 1_000_000

/** The embedded store's counts for rate limits. There may be one for each person, so a window goes when it is over. */
export class RateWindows {
  readonly #byExpiry = new Map<number, Map<string, number>>()

  /** Adds one unless the count has reached `limit`. */
  count({ name, expiresAt }: Counter, limit: number): boolean {
    let counts = this.#byExpiry.get(expiresAt)
    if (!counts) {
      this.dropExpired()
      counts = new Map()
      this.#byExpiry.set(expiresAt, counts)
    }
    const count = counts.get(name) ?? 0
    if (count >= limit) return false
    if (count === 0 && counts.size >= MAX_COUNTS_IN_A_WINDOW)
      throw new StoreError(`one window of the rate limits has ${MAX_COUNTS_IN_A_WINDOW} counts`, 'full')
    counts.set(name, count + 1)
    return true
  }

  dropExpired(): void {
    const now = Date.now()
    for (const expiresAt of this.#byExpiry.keys()) if (expiresAt < now) this.#byExpiry.delete(expiresAt)
  }
}
