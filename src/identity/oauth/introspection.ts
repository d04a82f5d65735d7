import { LRUCache } from 'lru-cache'
import type { IssuerConfig } from '../../config/schema.js'
import type { AccessToken } from '../../core/credentials.js'
import { objectOr } from '../../core/json.js'
import { Refusal } from '../../core/refusal.js'
import { errorMessage, sha256 } from '../../core/text.js'
import type { Issuer } from './issuer.js'
import { invalidToken, readClaims, type TokenFacts } from './token-claims.js'

const MAX_PARALLEL_INTROSPECTIONS = 64
/** How long an open stream goes on while a fresh answer is awaited. */
const GRACE_MS = 10_000
const RETRY_MS = 1000

interface Entry {
  verdict: TokenFacts | Refusal | undefined
  answeredAt: number
  failure: Refusal | undefined
  failedAt: number
  pending: Promise<void> | undefined
}

/** Asks an issuer about opaque tokens (RFC 7662), and remembers each answer briefly. */
export class Introspection {
  /** Why the latest call failed. */
  error: string | undefined
  readonly #entries = new LRUCache<string, Entry>({ max: 20_000 })
  #underWay = 0

  constructor(
    readonly issuer: Issuer,
    readonly config: NonNullable<IssuerConfig['introspection']>,
    private readonly publicUrl: string,
  ) {}

  async verify(text: string, now: number): Promise<AccessToken | Refusal> {
    const key = sha256(text)
    const entry = this.#entries.get(key) ?? {
      verdict: undefined,
      answeredAt: 0,
      failure: undefined,
      failedAt: 0,
      pending: undefined,
    }
    this.#entries.set(key, entry)
    const { cacheFor } = this.config
    if (now - entry.answeredAt >= cacheFor) await this.#refresh(text, entry)
    const verdict = entry.failure ?? entry.verdict ?? new Refusal('unavailable')
    if (verdict instanceof Refusal) return verdict
    if (now >= verdict.expiresAt) return invalidToken('the token has expired')

    const holds = (later: number) => {
      const age = later - entry.answeredAt
      if (age >= Math.max(cacheFor, RETRY_MS)) void this.#refresh(text, entry)
      return later < verdict.expiresAt && age < cacheFor + GRACE_MS && !(entry.verdict instanceof Refusal)
    }
    return { ...verdict, holds }
  }

  #refresh(text: string, entry: Entry): Promise<void> | undefined {
    if (entry.pending || Date.now() - entry.failedAt < RETRY_MS) return entry.pending
    entry.pending = this.#ask(text)
      .then(
        (verdict) => Object.assign(entry, { verdict, answeredAt: Date.now(), failure: undefined }),
        (error) => {
          const detail = `introspection at issuer ${this.issuer.name} failed: ${errorMessage(error)}`
          Object.assign(entry, { failure: new Refusal('unavailable', { detail }), failedAt: Date.now() })
        },
      )
      .then(() => {
        entry.pending = undefined
      })
    return entry.pending
  }

  async #ask(token: string): Promise<TokenFacts | Refusal> {
    if (this.#underWay >= MAX_PARALLEL_INTROSPECTIONS) throw new Error('too many tokens are being checked at once')
    this.#underWay++
    try {
      const claims = objectOr(await this.#post(token))
      this.error = undefined
      if (claims.active !== true) return invalidToken(`issuer ${this.issuer.name} says that the token is not active`)
      if (claims.iss !== undefined && !this.issuer.names.has(String(claims.iss)))
        return invalidToken('the token has another iss')
      if (/refresh/i.test(`${claims.token_type} ${claims.token_use}`)) return invalidToken('it is a refresh token')
      const facts = readClaims(this.issuer, claims, this.publicUrl, Date.now())
      return typeof facts === 'string' ? invalidToken(facts) : facts
    } catch (error) {
      this.error = errorMessage(error)
      throw error
    } finally {
      this.#underWay--
    }
  }

  async #post(token: string): Promise<unknown> {
    const { keys, ask } = this.issuer
    const { clientId, clientSecret } = this.config
    const endpoint = () => this.config.url ?? keys.endpoints().introspectionUrl
    const url = endpoint() ?? (await keys.refresh().then(endpoint))
    if (!url) throw new Error(keys.error() ?? 'discovery names no introspection_endpoint: set introspection.url')
    // RFC 6749 has both parts form-encoded before they are joined.
    const basic = Buffer.from(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`).toString('base64')
    return ask(new URL(url), {
      headers: { authorization: `Basic ${basic}`, 'content-type': 'application/x-www-form-urlencoded' },
      body: new URLSearchParams({ token, token_type_hint: 'access_token' }).toString(),
    })
  }
}
