import { repeat } from '../net/refresher.js'

const TICK_MS = 500

export interface OpenStream {
  /** Checks that it may go on, and keeps it alive. */
  tick(now: number): void
  /** Ends it because the gateway is stopping. */
  stop(): void
}

/** One timer serves every open stream. */
export class OpenStreams {
  readonly all = new Set<OpenStream>()

  constructor(keepAliveInterval: number, signal: AbortSignal) {
    repeat(Math.min(TICK_MS, keepAliveInterval), signal, () => {
      const now = Date.now()
      for (const stream of this.all) stream.tick(now)
    })
  }

  stopAll(): void {
    for (const stream of this.all) stream.stop()
  }
}
