import type { EngineConfig } from '../../config/engine-schema.js'
import { Countdown } from '../../core/countdown.js'
import type { Current } from '../../core/files/reloading.js'
import type { Log } from '../../core/log.js'
import { FairQueue, QueueFull, type Share } from '../../core/net/fair-queue.js'
import { fetchJsonBytes } from '../../core/net/fetch-json.js'
import { errorMessage } from '../../core/text.js'
import type { TokenSource } from '../../identity/oauth/token-source.js'
import { readWithBearer } from '../upstream/bearer.js'
import type { Connections } from '../upstream/connections.js'
import { readAnswer } from './dialects.js'

const MAX_WAITING = 4096
const MAX_REPLY_BYTES = 256 * 1024

/** One outside policy engine. It has its own connections and its own queue, so that it can hold up no other call. */
export class Engine {
  readonly #url: URL
  readonly #queue: FairQueue
  #isFailing = false

  constructor(
    readonly name: string,
    readonly config: EngineConfig,
    private readonly connections: Current<Connections>,
    private readonly tokens: TokenSource | undefined,
    private readonly log: Log,
  ) {
    this.#url = new URL(config.url)
    this.#queue = new FairQueue({ running: config.maxConcurrent, waiting: MAX_WAITING, waitMs: config.timeout })
  }

  /** Whether the engine lets the call go on. Rejects if no clear answer comes in time. */
  async ask(body: string, requestId: string, share: Share): Promise<boolean> {
    const { timeout } = this.config
    const patience = new AbortController()
    const late = new Promise<never>((_, reject) =>
      patience.signal.addEventListener('abort', () => reject(patience.signal.reason)),
    )
    const clock = new Countdown(timeout, () => patience.abort(new Error(`no answer came within ${timeout / 1000} s`)))
    try {
      // The signal alone would not end a wait for a token or a connection.
      const answer = await Promise.race([
        late,
        this.#queue.run(share, () => this.#post(body, requestId, patience.signal)),
      ])
      if (this.#isFailing) this.log('info', 'an engine answers again', { engine: this.name })
      this.#isFailing = false
      return answer
    } catch (cause) {
      const error = cause instanceof QueueFull ? `too many calls are asking: ${cause.message}` : errorMessage(cause)
      if (!this.#isFailing) this.log('warn', 'an engine gives no clear answer', { engine: this.name, error })
      this.#isFailing = true
      throw new Error(error)
    } finally {
      clock.stop()
    }
  }

  async #post(body: string, requestId: string, signal: AbortSignal): Promise<boolean> {
    const post = (bearer?: Record<string, string>) => {
      signal.throwIfAborted()
      const headers = {
        ...this.config.headers,
        ...bearer,
        'content-type': 'application/json',
        'x-request-id': requestId,
      }
      const pool = this.connections.current.pool(this.#url.origin)
      return fetchJsonBytes(pool, this.#url, { headers, body, signal, maxBytes: MAX_REPLY_BYTES })
    }
    return readAnswer(this.config.kind, await (this.tokens ? readWithBearer(this.tokens, post) : post()))
  }
}
