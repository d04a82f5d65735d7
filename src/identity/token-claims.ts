import type { IssuerConfig } from '../config/schema.js'
import type { AccessToken } from '../core/credentials.js'
import { isObject, type JsonObject, textOr } from '../core/json.js'

export type TokenFacts = Omit<AccessToken, 'holds'> & { readonly expiresAt: number }

const words = (value: unknown): string[] =>
  (typeof value === 'string' ? value.split(' ') : Array.isArray(value) ? value : []).filter(
    (word) => typeof word === 'string' && word !== '',
  )

/** What authentic claims say of their holder, or why they cannot be accepted. */
export function readClaims(name: string, config: IssuerConfig, claims: JsonObject, now: number): TokenFacts | string {
  const expiresAt = Number(claims.exp) * 1000
  if (!Number.isFinite(expiresAt)) return 'the token has no expiry'
  if (now >= expiresAt) return 'the token has expired'
  if (expiresAt - now > config.maxTokenLifetime + config.clockSkew) {
    return 'the token lasts longer than maxTokenLifetime: shorten it at the issuer, or raise that setting'
  }
  if (Number(claims.iat) * 1000 > now + config.clockSkew) return 'the token was issued in the future: check the clocks'
  if (claims.cnf !== undefined) return 'the token is bound by a cnf claim that this gateway does not check'

  const client = textOr(claims.client_id) ?? textOr(claims.azp)
  if (!client) return 'the token names no client in client_id or azp'

  let actors = 0
  let actor = claims.act
  while (actor !== undefined && actor !== null) {
    if (!isObject(actor)) return 'an act claim is not an object'
    actor = actor.act
    actors++
  }
  return {
    issuer: name,
    issuerUrl: config.issuer,
    client,
    subject: textOr(claims.sub) ?? client,
    scopes: words(claims.scope),
    actors,
    claims,
    expiresAt,
  }
}
