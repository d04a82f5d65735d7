import { decodeJwt, decodeProtectedHeader } from 'jose'
import { LRUCache } from 'lru-cache'
import type { IssuerConfig } from '../config/schema.js'
import type { AccessToken } from '../core/credentials.js'
import { Refusal } from '../core/refusal.js'
import { errorMessage, quote } from '../core/text.js'
import type { IssuerKeys } from './issuer-keys.js'
import { ASYMMETRIC_ALGORITHMS, verifyWith } from './signing-keys.js'
import { readClaims } from './token-claims.js'

export interface Issuer {
  readonly name: string
  readonly config: IssuerConfig
  readonly keys: IssuerKeys
}

const CACHED_TOKEN_CHARACTERS = 32 * 1024 * 1024
// Keeps out other kinds of JWT from the same issuer, such as logout+jwt.
const ACCESS_TOKEN_TYPE = /^(?:application\/)?(?:at\+)?jwt$/i

export const invalidToken = (detail: string) => new Refusal('unauthenticated', { challenge: 'invalid_token', detail })

/** Verifies JWT access tokens. It remembers what a token says, never what its holder may do. */
export class AccessTokens {
  readonly #verified = new LRUCache<string, AccessToken>({
    maxSize: CACHED_TOKEN_CHARACTERS,
    sizeCalculation: (_, text) => text.length,
  })

  constructor(
    readonly issuers: readonly Issuer[],
    private readonly publicUrl: string,
  ) {}

  async verify(text: string, now: number): Promise<AccessToken | Refusal> {
    const cached = this.#verified.get(text)
    if (cached?.holds(now)) return cached
    const token = await this.#verifyJwt(text, now).catch((error) => invalidToken(errorMessage(error)))
    if (!(token instanceof Refusal)) this.#verified.set(text, token)
    return token
  }

  async #verifyJwt(text: string, now: number): Promise<AccessToken | Refusal> {
    const { iss, aud = [] } = decodeJwt(text)
    const { typ = 'JWT', kid } = decodeProtectedHeader(text)
    if (!ACCESS_TOKEN_TYPE.test(typ)) return invalidToken(`a JWT of type ${quote(String(typ))} is not an access token`)

    // The issuer is chosen first, since two issuers may use one key id.
    const named = this.issuers.filter(({ config }) => config.issuer === iss)
    if (named.length === 0) return invalidToken(`the issuer ${quote(String(iss))} is not under issuers`)
    const audiences = [aud].flat()
    const whole = named.find(({ config }) => config.audience.some((audience) => audiences.includes(audience)))
    // MCP clients ask for a token whose audience is the server's own URI (RFC 8707).
    const resources = audiences
      .filter((uri) => `${uri}/`.startsWith(`${this.publicUrl}/`))
      .map((uri) => uri.replace(/\/$/, ''))
    const issuer = whole ?? (named.length === 1 && resources.length > 0 ? named[0] : undefined)
    if (!issuer) return invalidToken(`the audience is ${quote(audiences.join(' '))}, which is not this gateway's`)

    const { name, config, keys } = issuer
    const options = {
      algorithms: ASYMMETRIC_ALGORITHMS,
      clockTolerance: config.clockSkew / 1000,
      currentDate: new Date(now),
    }
    const attempt = () => verifyWith(keys.current(Date.now()) ?? new Map(), text, options)
    const signed = (await attempt()) ?? (await keys.refresh().then(attempt))
    if (!signed) {
      const known = [...(keys.current(now)?.values() ?? [])].some(({ jwk }) => jwk.kid === kid)
      if (known) return invalidToken(`the signature is not that of issuer ${name}`)
      // The token may be good and the keys out of date, so the caller should retry rather than fetch another.
      if (keys.error()) return new Refusal('unavailable', { detail: `no keys of issuer ${name}: ${keys.error()}` })
      return invalidToken(`issuer ${name} has no key ${quote(String(kid))}`)
    }

    const facts = readClaims(name, config, signed.claims, now)
    if (typeof facts === 'string') return invalidToken(facts)
    const { fingerprint } = signed.key
    return {
      ...facts,
      onlyFor: whole ? undefined : resources,
      holds: (later) => later < facts.expiresAt && keys.current(later)?.has(fingerprint) === true,
    }
  }
}
