import type { Redis } from 'ioredis'
import type { Log } from '../core/log.js'
import { TIMEOUT_MS } from './redis-timeouts.js'

/** A primary that has lost its last replica may have been replaced by it, and takes this long to be told. */
const GRACE_MS = 5000
const UNCONFIRMED = 'no replica has confirmed the write'

/** Holds a write back until a replica has it too, so that a failover does not lose what a caller was told. */
export class Replication {
  #state: 'replicated' | 'in doubt' | 'alone' | undefined
  #seenAt = Number.NEGATIVE_INFINITY
  #running: Promise<unknown> = Promise.resolve()
  #next: { readonly socket: unknown; readonly done: Promise<void> } | undefined

  constructor(private readonly log: Log) {}

  observe(hasReplica: boolean, isNewPrimary: boolean): void {
    if (hasReplica) this.#seenAt = performance.now()
    else if (isNewPrimary) this.#seenAt = Number.NEGATIVE_INFINITY
    const state = hasReplica ? 'replicated' : performance.now() - this.#seenAt < GRACE_MS ? 'in doubt' : 'alone'
    if (state === this.#state) return
    if (state === 'in doubt') this.log('warn', 'the store has lost its last replica, so writes are held for a moment')
    else if (state === 'alone') this.log('warn', 'the store has no replica, so a failover would lose data')
    else if (this.#state) this.log('info', 'the store has a replica again')
    this.#state = state
  }

  /** For a write that `primary` has just answered. WAIT blocks its connection, so writes share one. */
  async confirm(primary: Redis): Promise<void> {
    if (this.#state === 'alone') return
    if (this.#state === 'in doubt') throw new Error(UNCONFIRMED)
    const socket = primary.stream
    if (this.#next?.socket === socket) return this.#next.done
    const done = this.#running.then(async () => {
      if (this.#next?.done === done) this.#next = undefined
      // WAIT speaks only for the writes of its own connection.
      if (primary.stream !== socket || (await primary.wait(1, TIMEOUT_MS * 0.75)) < 1) throw new Error(UNCONFIRMED)
    })
    this.#next = { socket, done }
    this.#running = done.catch(() => {})
    return done
  }
}
