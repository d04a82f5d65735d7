import { setTimeout as sleep } from 'node:timers/promises'
import type { OAuthClientConfig } from '../../config/oauth-client-schema.js'
import type { ReloadWatcher } from '../../core/files/reloading.js'
import type { Log } from '../../core/log.js'
import { Refusal } from '../../core/refusal.js'
import { errorMessage } from '../../core/text.js'
import { ClientCredentials, type Grant } from './client-credentials.js'
import { openIssuerRouter } from './issuer-router.js'

const FIRST_PAUSE_MS = 1000
const LONGEST_PAUSE_MS = 30_000
/** How long a call that has a usable token waits for a better one. */
const PATIENCE_MS = 1000
/** For a token that does not say how long it lasts. */
const DEFAULT_RENEWAL_MS = 300_000

/** Its times are on the monotonic clock. */
interface Held {
  readonly token: string
  /** From here a new one is fetched in the background. */
  readonly renewAt: number
  /** From here a call waits a moment for the new one, since this one might expire on its way. */
  readonly lowAt: number
  readonly expiresAt: number
  isRejected: boolean
}

function hold({ token, seconds }: Grant, askedAt: number): Held {
  // An expiry is in whole seconds, so it may come up to one early.
  const life = seconds === undefined ? Number.POSITIVE_INFINITY : Math.max(seconds - 1, seconds / 2) * 1000
  return {
    token,
    renewAt: askedAt + (seconds === undefined ? DEFAULT_RENEWAL_MS : life / 2),
    lowAt: askedAt + life * 0.75,
    expiresAt: askedAt + life,
    isRejected: false,
  }
}

/** A pause that doubles each time it is begun. */
class BackOff {
  until = Number.NEGATIVE_INFINITY
  #ms = FIRST_PAUSE_MS

  begin(): void {
    this.until = performance.now() + this.#ms
    this.#ms = Math.min(2 * this.#ms, LONGEST_PAUSE_MS)
  }
}

/** Keeps one access token fresh for as long as calls ask for it, with one request under way at most. */
export class TokenSource {
  #held: Held | undefined
  #running: Promise<void> | undefined
  #error: string | undefined
  #failures = new BackOff()
  #rejections = new BackOff()

  constructor(
    /** Such as `upstream retail/crm`. */
    private readonly owner: string,
    private readonly request: () => Promise<Grant>,
    private readonly log: Log,
  ) {}

  /** The value of an `Authorization` header. Never rejects. */
  async authorization(): Promise<string | Refusal> {
    const now = performance.now()
    const held = this.#held
    if (held && now < held.renewAt && !held.isRejected) return held.token
    if (now >= this.#failures.until) this.#running ??= this.#renew()
    if (!held || now >= held.expiresAt) await this.#running
    else if (this.#running && !this.#error && (held.isRejected || now >= held.lowAt)) {
      await (held.isRejected
        ? this.#running
        : Promise.race([this.#running, sleep(Math.min(PATIENCE_MS, (held.expiresAt - now) / 2))]))
    }
    // The old token may have run out during that wait.
    const hasExpired = !held || performance.now() >= held.expiresAt
    if (hasExpired && this.#held === held) await this.#running
    const best = this.#held
    if (best && (best !== held || !hasExpired)) return best.token
    return new Refusal('unavailable', {
      message: 'The gateway could not get a token for this call. Try again.',
      detail: `no token for ${this.owner}: ${this.#error}`,
      retryAfter: Math.max(1, Math.ceil((this.#failures.until - performance.now()) / 1000)),
    })
  }

  /**
   * Says that a call with this header was answered with 401, so that the next call gets a new token. A server that
   * refuses every token causes ever fewer requests.
   */
  rejected(authorization: string): void {
    const now = performance.now()
    if (this.#held?.token !== authorization || this.#held.isRejected || now < this.#rejections.until) return
    if (now > this.#rejections.until + LONGEST_PAUSE_MS) this.#rejections = new BackOff()
    this.#rejections.begin()
    this.#held.isRejected = true
  }

  async #renew(): Promise<void> {
    const askedAt = performance.now()
    try {
      const { token, seconds } = await this.request()
      this.#held = hold({ token: `Bearer ${token}`, seconds }, askedAt)
      if (this.#error) this.log('info', 'got an OAuth token again', { for: this.owner })
      this.#error = undefined
      this.#failures = new BackOff()
    } catch (cause) {
      const error = errorMessage(cause)
      if (error !== this.#error) this.log('warn', 'cannot get an OAuth token', { for: this.owner, error })
      this.#error = error
      this.#failures.begin()
    }
    this.#running = undefined
  }
}

/** Asks for nothing until the first call, so a token endpoint that is down stops no start and no reload. */
export async function openTokenSource(owner: string, config: OAuthClientConfig, watcher: ReloadWatcher, log: Log) {
  const client = new ClientCredentials(config, await openIssuerRouter(`oauth.ca of ${owner}`, config.ca, watcher))
  return new TokenSource(owner, () => client.request(), log)
}
