import { LRUCache } from 'lru-cache'
import type { IssuerConfig } from '../../config/schema.js'
import type { AccessToken } from '../../core/credentials.js'
import { type JsonObject, objectOr } from '../../core/json.js'
import { FairQueue, QueueFull } from '../../core/net/fair-queue.js'
import { Refusal } from '../../core/refusal.js'
import { errorMessage, sha256 } from '../../core/text.js'
import { basicAuthorization } from './client-credentials.js'
import type { Issuer } from './issuer.js'
import { noteVerdict, type Presenter, shareOf } from './presenter.js'
import { invalidToken, readClaims, type TokenFacts } from './token-claims.js'

/** With about 1,000 requests of unknown callers under way, the listener would start to close their connections. */
const QUEUE_LIMITS = { running: 64, waiting: 800, waitMs: 10_000 }
/** How long an open stream goes on while a fresh answer is awaited. */
const GRACE_MS = 10_000
const RETRY_MS = 1000

/** Its times are on the monotonic clock. */
interface Entry {
  readonly key: string
  verdict: TokenFacts | Refusal | undefined
  answeredAt: number
  failure: Refusal | undefined
  failedAt: number
  pending: Promise<void> | undefined
  /** Who waits for `pending`. Undefined stands for one that cannot hang up. */
  readonly askers: (Presenter | undefined)[]
}

const newEntry = (key: string): Entry => ({
  key,
  verdict: undefined,
  answeredAt: Number.NEGATIVE_INFINITY,
  failure: undefined,
  failedAt: Number.NEGATIVE_INFINITY,
  pending: undefined,
  askers: [],
})

const factsIn = ({ verdict }: Entry) => (verdict instanceof Refusal ? undefined : verdict)

/** An issuer answers for every kind of token that it has, whatever the hint. */
function notForAccess({ token_type, token_use, typ, aud }: JsonObject): string | undefined {
  const type = [token_type, token_use, typ].join(' ')
  if (/refresh|offline/i.test(type)) return 'it is a refresh token: send an access token'
  if (/id_token/i.test(type)) return 'it is an ID token: send an access token'
  // Okta and oidc-provider do not say so of a refresh token. They leave out its audience.
  if (aud !== undefined || token_use === 'access') return undefined
  return "the audience is missing, as in a refresh token: send an access token for this gateway's audience"
}

/** Asks an issuer about opaque tokens (RFC 7662), and remembers each answer briefly. */
export class Introspection {
  /** Why the latest call failed. */
  error: string | undefined
  // Kept apart, so that no number of made-up tokens pushes out a good one.
  readonly #accepted = new LRUCache<string, Entry>({ max: 20_000 })
  readonly #refused = new LRUCache<string, Entry>({ max: 10_000 })
  readonly #asking = new Map<string, Entry>()
  readonly #queue = new FairQueue(QUEUE_LIMITS)

  constructor(
    readonly issuer: Issuer,
    readonly config: NonNullable<IssuerConfig['introspection']>,
    private readonly publicUrl: string,
  ) {}

  async verify(text: string, now: number, presenter?: Presenter): Promise<AccessToken | Refusal> {
    const key = sha256(text)
    const entry = this.#accepted.get(key) ?? this.#asking.get(key) ?? this.#refused.get(key) ?? newEntry(key)
    const { cacheFor } = this.config
    if (performance.now() - entry.answeredAt >= cacheFor) await this.#refresh(text, entry, presenter)
    const verdict = entry.failure ?? entry.verdict ?? new Refusal('unavailable')
    if (verdict instanceof Refusal) return verdict
    if (now >= verdict.expiresAt) return invalidToken('the token has expired')

    const age = () => performance.now() - entry.answeredAt
    const isDue = () => age() >= Math.max(cacheFor, RETRY_MS)
    const objection = (later: number) => {
      if (later >= verdict.expiresAt) return invalidToken('the token has expired')
      return entry.verdict instanceof Refusal ? entry.verdict : undefined
    }
    const recheck = async () => {
      await this.#refresh(text, entry, presenter)
      return objection(Date.now()) ?? entry.failure
    }
    return {
      ...verdict,
      holds: (later) => {
        if (isDue() && !entry.pending) void this.#refresh(text, entry)
        return age() < cacheFor + GRACE_MS && !objection(later)
      },
      lapse: (later) => objection(later) ?? entry.failure ?? this.#unavailable('has not answered'),
      recheck: () => (isDue() ? recheck() : undefined),
    }
  }

  #unavailable(why: string): Refusal {
    const detail = `introspection at issuer ${this.issuer.name} ${why}`
    return new Refusal('unavailable', { detail, retryAfter: RETRY_MS / 1000 })
  }

  #refresh(text: string, entry: Entry, presenter?: Presenter): Promise<void> | undefined {
    if (performance.now() - entry.failedAt < RETRY_MS) return undefined
    entry.askers.push(presenter)
    entry.pending ??= this.#askInTurn(text, entry, presenter)
    return entry.pending
  }

  async #askInTurn(text: string, entry: Entry, presenter: Presenter | undefined): Promise<void> {
    const { key, askers } = entry
    const known = factsIn(entry)
    // A token that the issuer has accepted before takes its own client's turn, wherever it comes from.
    const share = known ? ['accepted', known.client] : presenter ? shareOf(presenter) : []
    this.#asking.set(key, entry)
    try {
      const verdict = await this.#queue.run(share, async () => {
        if (askers.every((asker) => asker?.request.gone)) throw new QueueFull('the caller has hung up')
        return this.#ask(text)
      })
      Object.assign(entry, { verdict, answeredAt: performance.now(), failure: undefined })
      if (presenter && !known) noteVerdict(presenter, !(verdict instanceof Refusal))
    } catch (error) {
      const isBusy = error instanceof QueueFull
      entry.failure = this.#unavailable(`${isBusy ? 'is busy' : 'failed'}: ${errorMessage(error)}`)
      if (!isBusy) entry.failedAt = performance.now()
    }
    entry.pending = undefined
    askers.length = 0
    this.#asking.delete(key)
    const [keeper, other] = factsIn(entry) ? [this.#accepted, this.#refused] : [this.#refused, this.#accepted]
    keeper.set(key, entry)
    other.delete(key)
  }

  async #ask(token: string): Promise<TokenFacts | Refusal> {
    try {
      const claims = objectOr(await this.#post(token))
      this.error = undefined
      if (claims.active !== true) return invalidToken(`issuer ${this.issuer.name} says that the token is not active`)
      if (claims.iss !== undefined && !this.issuer.names.has(String(claims.iss)))
        return invalidToken('the token has another iss')
      const facts = notForAccess(claims) ?? readClaims(this.issuer, claims, this.publicUrl, Date.now())
      return typeof facts === 'string' ? invalidToken(facts) : facts
    } catch (error) {
      this.error = errorMessage(error)
      throw error
    }
  }

  async #post(token: string): Promise<unknown> {
    const { keys, ask } = this.issuer
    const { clientId, clientSecret } = this.config
    const endpoint = () => this.config.url ?? keys.endpoints().introspectionUrl
    const url = endpoint() ?? (await keys.refresh().then(endpoint))
    if (!url) throw new Error(keys.error() ?? 'discovery names no introspection_endpoint: set introspection.url')
    const authorization = basicAuthorization(clientId, clientSecret)
    return ask(new URL(url), {
      headers: { authorization, 'content-type': 'application/x-www-form-urlencoded' },
      body: new URLSearchParams({ token, token_type_hint: 'access_token' }).toString(),
    })
  }
}
