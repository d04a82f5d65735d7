import { repeat } from '../../core/net/refresher.js'

const TICK_MS = 500

export interface OpenStream {
  /** Checks that it may go on, and keeps it alive. */
  tick(now: number): void
}

/** One timer serves every open stream. */
export class OpenStreams {
  readonly all = new Set<OpenStream>()
  stopping = false

  constructor(keepAliveInterval: number, signal: AbortSignal) {
    repeat(Math.min(TICK_MS, keepAliveInterval), signal, () => this.#tick())
  }

  /** Each stream ends as soon as its caller could take it up again elsewhere. */
  stopAll(): void {
    this.stopping = true
    this.#tick()
  }

  #tick(): void {
    const now = Date.now()
    for (const stream of this.all) stream.tick(now)
  }
}
