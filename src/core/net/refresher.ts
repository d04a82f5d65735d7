import { errorMessage } from '../text.js'

/** Holds the last good result of a remote look-up, and keeps look-ups one at a time and apart. */
export class Refresher<T> {
  value: T | undefined
  /** Why the latest attempt failed. */
  error: string | undefined
  succeededAt = 0
  /** How long the latest attempt took. */
  tookMs = 0
  attemptedAt = 0
  #running: Promise<void> | undefined

  constructor(
    private readonly fetch: () => Promise<T>,
    private readonly cooldownMs: number,
    private readonly onError: (error: string) => void,
  ) {}

  /** The last good result, after a look-up if there has been none. */
  async get(): Promise<T | undefined> {
    if (this.value === undefined) await this.refresh()
    return this.value
  }

  /** Never rejects. Within the cooldown it does nothing, so callers cannot flood the source through it. */
  refresh(): Promise<void> {
    if (this.#running || Date.now() - this.attemptedAt < this.cooldownMs) return this.#running ?? Promise.resolve()
    this.#running = this.#attempt()
    return this.#running
  }

  async #attempt(): Promise<void> {
    const startedAt = performance.now()
    try {
      this.value = await this.fetch()
      this.error = undefined
      this.succeededAt = Date.now()
    } catch (cause) {
      const error = errorMessage(cause)
      if (error !== this.error) this.onError(error)
      this.error = error
    }
    this.tookMs = performance.now() - startedAt
    this.attemptedAt = Date.now()
    this.#running = undefined
  }
}

/** Runs `task` at an interval until `signal` aborts, without keeping the process alive. */
export function repeat(intervalMs: number, signal: AbortSignal, task: () => unknown): void {
  const timer = setInterval(task, intervalMs).unref()
  signal.addEventListener('abort', () => clearInterval(timer))
}
