import { randomUUID } from 'node:crypto'
import { unique } from '../core/collections.js'
import { repeat } from '../core/net/refresher.js'
import { Refusal } from '../core/refusal.js'
import { errorMessage } from '../core/text.js'
import type { Store } from '../store/store.js'

const TICK_MS = 500
const REVOCATION_CHECK_MS = 1000
const REVOCATION_BATCH = 1000
/** A shorter outage of the store costs no stream, and a revocation still holds within 3 s. */
const BLIND_MS = 2500

export interface OpenStream {
  /** The flags that end it. */
  readonly revokedBy: readonly string[]
  /** Checks that it may go on, and keeps it alive. */
  tick(now: number): void
  end(refusal: Refusal): void
}

/** One timer and one question to the store serve every open stream. */
export class OpenStreams {
  readonly all = new Set<OpenStream>()
  /** Tells the calls of this gateway's own outbound listeners, whose agents have no other replica to turn to. */
  readonly ownMark: string = randomUUID()
  stopping = false
  #checking = false
  #checkedAt = performance.now()

  constructor(
    private readonly store: Store,
    keepAliveInterval: number,
    signal: AbortSignal,
  ) {
    repeat(Math.min(TICK_MS, keepAliveInterval), signal, () => this.#tick())
    repeat(REVOCATION_CHECK_MS, signal, () => this.#endRevoked())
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

  async #endRevoked(): Promise<void> {
    if (this.#checking) return
    this.#checking = true
    const streams = [...this.all]
    try {
      for (let at = 0; at < streams.length; at += REVOCATION_BATCH) {
        const batch = streams.slice(at, at + REVOCATION_BATCH)
        const { raised } = await this.store.transact({ flags: unique(batch.flatMap(({ revokedBy }) => revokedBy)) })
        for (const stream of batch) {
          if (!stream.revokedBy.some((flag) => raised.has(flag))) continue
          stream.end(new Refusal('revoked', { detail: "the stream's chain has been revoked" }))
        }
      }
      this.#checkedAt = performance.now()
    } catch (error) {
      const blind = new Refusal('unavailable', { detail: `cannot see revocations: ${errorMessage(error)}` })
      if (performance.now() - this.#checkedAt > BLIND_MS) for (const stream of streams) stream.end(blind)
    }
    this.#checking = false
  }
}
