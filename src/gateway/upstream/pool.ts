import type { Socket } from 'node:net'
import { type buildConnector, Client, Dispatcher } from 'undici'
import { giveBack, isAwaited, onShortage, takeDescriptor } from './descriptors.js'
import { RetryOnce } from './retry-once.js'

/** Without a `Keep-Alive` hint. Servers that give none close idle connections after as little as a second. */
const USUAL_IDLE_MS = 500
/** Whatever the hint. A NAT or a load balancer on the way may forget a connection without a word. */
const MAX_IDLE_MS = 30_000
/** A connection that was idle for less is taken to be alive, and its close says nothing about a timeout. */
const FRESH_MS = 20
/** What a close has taught is forgotten after this long, since the cause may have been a restart. */
const LESSON_MS = 60_000
/** Of all pools together. */
const MAX_IDLE = 1024

interface Connection {
  readonly client: Client
  readonly discard: () => void
  socket: Socket | undefined
  /** Undefined during a call. */
  idleSince: number | undefined
}

/** Descriptors belong to the process, so one pool may need an idle connection of another closed. */
const everyPool = new Set<Pool>()
let idleCount = 0

export const idleConnections = () => idleCount

/**
 * Connections to one origin. A request that crosses the server's close of an idle connection fails, and nothing tells
 * whether it was read. So no connection is used at an age near that at which this server closes them.
 */
export class Pool extends Dispatcher {
  readonly #all = new Set<Connection>()
  /** The most recently used comes last, and is used first. */
  readonly #idle: Connection[] = []
  #safeIdleMs = MAX_IDLE_MS
  #learntAt = 0
  #ended: (() => void)[] | undefined

  constructor(
    private readonly origin: string,
    private readonly connector: buildConnector.connector,
  ) {
    super()
  }

  override dispatch(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    const now = performance.now()
    const safeIdleMs = now - this.#learntAt < LESSON_MS ? this.#safeIdleMs : MAX_IDLE_MS
    const connection = this.#idle.at(-1)
    const age = now - (connection?.idleSince ?? 0)
    if (!connection || age >= safeIdleMs) {
      while (this.#idle.length > 0) this.#idle.at(-1)?.discard()
      return this.#send(this.#open(), options, handler)
    }
    this.#idle.pop()
    idleCount--
    connection.idleSince = undefined
    if (age < FRESH_MS || !handler.onRequestStart) return this.#send(connection, options, handler)
    const watched = new RetryOnce(options, handler, {
      onClosed: () => this.#learn(age),
      again: () => this.#send(this.#open(), options, handler),
    })
    return this.#send(connection, options, watched)
  }

  /** `close` lets calls finish; `destroy` does not. */
  end(how: 'close' | 'destroy'): Promise<void> {
    return new Promise((resolve) => {
      this.#ended = [...(this.#ended ?? []), resolve]
      for (const connection of how === 'close' ? [...this.#idle] : [...this.#all]) connection.discard()
      if (this.#all.size === 0) resolve()
    })
  }

  #send(connection: Connection, options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): true {
    // A client that takes the request is busy, and says `drain` when it is over.
    connection.client.dispatch(options, handler)
    if (connection.client.stats.size === 0) this.#release(connection)
    return true
  }

  #open(): Connection {
    const client = new Client(this.origin, {
      // `httpCall` keeps the time.
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: USUAL_IDLE_MS,
      keepAliveMaxTimeout: MAX_IDLE_MS,
      connect: (options, done) => {
        takeDescriptor(connection, (error) => {
          if (error) return done(error, null)
          this.connector(options, (...outcome) => {
            connection.socket = outcome[1] ?? undefined
            done(...outcome)
          })
        })
      },
    })
    const connection: Connection = {
      client,
      socket: undefined,
      idleSince: undefined,
      discard: () => this.#discard(connection),
    }
    client.on('drain', () => this.#release(connection))
    client.on('disconnect', (_origin, _targets, error) => {
      const { idleSince } = connection
      if (idleSince === undefined) return
      // That is the code of undici's own idle timeout.
      if (error.code !== 'UND_ERR_INFO') this.#learn(performance.now() - idleSince)
      this.#discard(connection)
    })
    this.#all.add(connection)
    everyPool.add(this)
    return connection
  }

  #release(connection: Connection): void {
    if (connection.idleSince !== undefined || !this.#all.has(connection) || connection.client.stats.size > 0) return
    if (this.#ended || isAwaited() || connection.socket?.destroyed !== false) {
      this.#discard(connection)
      return
    }
    connection.idleSince = performance.now()
    this.#idle.push(connection)
    if (++idleCount > MAX_IDLE) Pool.#discardOldestIdle()
  }

  #discard(connection: Connection): void {
    if (!this.#all.delete(connection)) return
    if (connection.idleSince !== undefined) {
      this.#idle.splice(this.#idle.lastIndexOf(connection), 1)
      idleCount--
      connection.idleSince = undefined
    }
    void connection.client.destroy()
    connection.socket?.destroy()
    giveBack(connection)
    if (this.#all.size > 0) return
    everyPool.delete(this)
    for (const resolve of this.#ended ?? []) resolve()
  }

  /** The server has closed a connection that was idle for this long. */
  #learn(age: number): void {
    if (age < FRESH_MS) return
    const now = performance.now()
    this.#safeIdleMs = Math.min(age / 2, now - this.#learntAt < LESSON_MS ? this.#safeIdleMs : MAX_IDLE_MS)
    this.#learntAt = now
  }

  static {
    onShortage(() => Pool.#discardOldestIdle())
  }

  static #discardOldestIdle(): boolean {
    let oldest: Connection | undefined
    for (const pool of everyPool) {
      const [first] = pool.#idle
      if (first && (!oldest || Number(first.idleSince) < Number(oldest.idleSince))) oldest = first
    }
    oldest?.discard()
    return oldest !== undefined
  }
}
