/** Measures a peer's time, and so does not run while the gateway itself keeps that peer waiting. */
export class Stopwatch {
  #before = 0
  #since = performance.now()
  #waits = 0

  get elapsed(): number {
    return this.#before + (this.#waits > 0 ? 0 : performance.now() - this.#since)
  }

  async except(wait: Promise<void>): Promise<void> {
    this.#before = this.elapsed
    this.#waits++
    await wait
    this.#waits--
    this.#since = performance.now()
  }
}
