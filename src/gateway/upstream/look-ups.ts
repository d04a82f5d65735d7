import { socketsPerSide } from '../../core/file-limit.js'

const MAX_BORROWED = 128
/** Half of the descriptors that calls never take. */
const BORROWED_SHARE = 1 / 32

let borrowed = 0

/**
 * The requests that one call makes side by side. The call is counted for one connection to its upstream, which it can
 * always use. It borrows more from a small stock of the process's, and otherwise its requests take turns.
 */
export class LookUps {
  #running = 0
  readonly #waiting: (() => void)[] = []

  async run<T>(request: () => Promise<T>): Promise<T> {
    if (this.#running === 0) this.#running++
    else if (borrowed < Math.min(MAX_BORROWED, socketsPerSide() * BORROWED_SHARE)) {
      this.#running++
      borrowed++
    } else await new Promise<void>((resolve) => this.#waiting.push(resolve))
    try {
      return await request()
    } finally {
      const next = this.#waiting.shift()
      if (next) next()
      else if (--this.#running > 0) borrowed--
    }
  }
}
