/** A time limit for a peer, which does not run while the gateway itself keeps that peer waiting. */
export class Countdown {
  #timer: NodeJS.Timeout | undefined
  #endsAt = 0
  #stopped = false

  constructor(
    private left: number,
    private readonly onEnd: () => void,
  ) {
    this.#run()
  }

  async except(wait: Promise<void>): Promise<void> {
    if (this.#timer) this.left = this.#endsAt - performance.now()
    clearTimeout(this.#timer)
    this.#timer = undefined
    await wait
    if (!this.#stopped && !this.#timer) this.#run()
  }

  stop(): void {
    this.#stopped = true
    clearTimeout(this.#timer)
  }

  #run(): void {
    this.#endsAt = performance.now() + this.left
    this.#timer = setTimeout(this.onEnd, Math.max(1, Math.ceil(this.left)))
  }
}
