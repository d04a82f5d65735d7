/** Time is counted in this many steps, and a step that ends late counts no more than one that ends on time. */
const STEPS = 8

/**
 * A time limit for a peer, which does not run while the gateway itself keeps that peer waiting. After a stall of the
 * process, a plain timer would fire before the answer that came meanwhile had been read.
 */
export class Countdown {
  readonly #step: number
  #timer: NodeJS.Timeout | undefined
  #stepBegan = 0
  #stopped = false
  #waits = 0

  constructor(
    private left: number,
    private readonly onEnd: () => void,
  ) {
    this.#step = Math.ceil(left / STEPS)
    this.#run()
  }

  async except(wait: Promise<void>): Promise<void> {
    if (this.#timer) this.left -= Math.min(this.#step, performance.now() - this.#stepBegan)
    clearTimeout(this.#timer)
    this.#timer = undefined
    this.#waits++
    await wait
    if (--this.#waits === 0 && !this.#stopped) this.#run()
  }

  stop(): void {
    this.#stopped = true
    clearTimeout(this.#timer)
  }

  #run(): void {
    this.#stepBegan = performance.now()
    this.#timer = setTimeout(Countdown.#endStep, Math.max(1, Math.ceil(Math.min(this.#step, this.left))), this)
  }

  static #endStep(self: Countdown): void {
    self.left -= self.#step
    if (self.left > 0) self.#run()
    else self.onEnd()
  }
}
