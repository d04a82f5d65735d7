import { setTimeout as sleep } from 'node:timers/promises'
import { errorMessage } from '../text.js'

/** Holds the last good result of a remote look-up, and keeps look-ups one at a time and apart. */
export class Refresher<T> {
  value: T | undefined
  /** Why the latest attempt failed. */
  error: string | undefined
  /** How long the latest attempt took. */
  tookMs = 0
  #succeededAt = Number.NEGATIVE_INFINITY
  #startedAt = Number.NEGATIVE_INFINITY
  #attemptedAt = Number.NEGATIVE_INFINITY
  #running: Promise<void> | undefined

  constructor(
    private readonly fetch: () => Promise<T>,
    private readonly cooldownMs: number,
    private readonly onError: (error: string) => void,
  ) {}

  /** How old `value` is, on the monotonic clock. */
  get ageMs(): number {
    return performance.now() - this.#succeededAt
  }

  get sinceAttemptMs(): number {
    return performance.now() - this.#attemptedAt
  }

  /** The last good result, after a look-up if there has been none. */
  async get(): Promise<T | undefined> {
    if (this.value === undefined) await this.refresh()
    return this.value
  }

  /** Never rejects. Within the cooldown it does nothing, so callers cannot flood the source through it. */
  refresh(): Promise<void> {
    if (this.#running || this.sinceAttemptMs < this.cooldownMs) return this.#running ?? Promise.resolve()
    this.#running = this.#attempt()
    return this.#running
  }

  /** Waits for a look-up that began after `moment` on the monotonic clock. Callers share one, `apartMs` after the last. */
  async refreshSince(moment: number, apartMs: number): Promise<void> {
    while (this.#startedAt < moment) {
      const left = apartMs - this.sinceAttemptMs
      if (this.#running) await this.#running
      else if (left > 0) await sleep(left)
      else this.#running = this.#attempt()
    }
    await this.#running
  }

  async #attempt(): Promise<void> {
    this.#startedAt = performance.now()
    try {
      this.value = await this.fetch()
      this.error = undefined
      this.#succeededAt = performance.now()
    } catch (cause) {
      const error = errorMessage(cause)
      if (error !== this.error) this.onError(error)
      this.error = error
    }
    this.#attemptedAt = performance.now()
    this.tookMs = this.#attemptedAt - this.#startedAt
    this.#running = undefined
  }
}

/** Runs `task` at an interval until `signal` aborts, without keeping the process alive. */
export function repeat(intervalMs: number, signal: AbortSignal, task: () => unknown): void {
  const timer = setInterval(task, intervalMs).unref()
  signal.addEventListener('abort', () => clearInterval(timer))
}
