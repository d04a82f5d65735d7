// The calls that wait at this gateway for a person's decision.
import type { ApprovalRequests, Stored } from '../../chain/approvals.js'
import type { ApprovalsConfig } from '../../config/approvals-schema.js'
import { repeat } from '../../core/net/refresher.js'
import type { Wire } from '../../protocols/http/wire.js'

/** How soon a decision that was made at another replica is noticed. */
const POLL_MS = 250

export interface Waiting {
  readonly wire: Wire
  readonly stored: Stored
  /** The caller for one tenant. */
  readonly account: string
  readonly bytes: number
  /** On the monotonic clock. */
  readonly until: number
}

interface Held extends Waiting {
  release(hasChanged: boolean): void
}

export class HeldCalls {
  readonly #held = new Set<Held>()
  #isStopping = false
  #isPolling = false

  constructor(
    private readonly requests: ApprovalRequests,
    signal: AbortSignal,
  ) {
    repeat(POLL_MS, signal, () => this.#held.size > 0 && this.#poll())
  }

  get size(): number {
    return this.#held.size
  }

  /** An account gets no more than it leaves free, so that one caller cannot take every place. */
  mayHold({ wire, account, bytes, until }: Waiting, { maxHeld, maxHeldBytes }: ApprovalsConfig): boolean {
    if (this.#isStopping || wire.gone || until <= performance.now()) return false
    const all = [...this.#held]
    const counted = [...all, ...all.filter((held) => held.account === account)]
    return counted.length < maxHeld && counted.reduce((sum, held) => sum + held.bytes, bytes) <= maxHeldBytes
  }

  /** Resolves to true when the request changes, and to false when time is up, the caller leaves or the gateway stops. */
  hold(waiting: Waiting): Promise<boolean> {
    return new Promise((resolve) => {
      let stopListening: (() => void) | undefined
      const release = (hasChanged: boolean) => {
        this.#held.delete(held)
        clearTimeout(timer)
        stopListening?.()
        resolve(hasChanged)
      }
      const held = { ...waiting, release }
      const left = Math.max(0, waiting.until - performance.now())
      const timer = setTimeout(release, Math.min(left, 2 ** 31 - 1), false)
      this.#held.add(held)
      stopListening = waiting.wire.onGone(() => release(false))
    })
  }

  wake(id: string): void {
    for (const held of this.#held) if (held.stored.request.id === id) held.release(true)
  }

  /** Each caller is told its request's id, and can send the call again elsewhere. */
  stopAll(): void {
    this.#isStopping = true
    for (const held of this.#held) held.release(false)
  }

  async #poll(): Promise<void> {
    if (this.#isPolling) return
    this.#isPolling = true
    // While the store is down a call goes on waiting, and ends as `approval_pending`.
    await Promise.allSettled(
      [...this.#held].map(async (held) => (await this.requests.hasChanged(held.stored)) && held.release(true)),
    )
    this.#isPolling = false
  }
}
