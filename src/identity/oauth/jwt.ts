import { decodeJwt, decodeProtectedHeader, errors } from 'jose'
import { TENANT_PLACEHOLDER } from '../../config/schema.js'
import type { AccessToken } from '../../core/credentials.js'
import { Refusal } from '../../core/refusal.js'
import { quote, suggest } from '../../core/text.js'
import { ASYMMETRIC_ALGORITHMS, type SigningKey, verifyWith } from '../signing-keys.js'
import type { Issuer } from './issuer.js'
import { clientOf, invalidToken, namesGateway, readClaims, takesClient } from './token-claims.js'

// Keeps out other kinds of JWT from the same issuer, such as logout+jwt.
const ACCESS_TOKEN_TYPE = /^(?:application\/)?(?:at\+)?jwt$/i

export async function verifyAccessJwt(
  issuers: readonly Issuer[],
  text: string,
  publicUrl: string,
  now: number,
): Promise<AccessToken | Refusal> {
  const claims = decodeJwt(text)
  const { iss = '', aud } = claims
  const { typ = 'JWT', kid, alg = '' } = decodeProtectedHeader(text)
  // The issuer is chosen first, since two issuers may use one key id.
  const named = issuers.filter(({ names }) => names.has(iss))
  // A token for one MCP server has no entry's audience, which leaves only `clients` to tell them apart.
  const forClient = named.filter((one) => takesClient(one, clientOf(one, claims)))
  const issuer = named.find((one) => namesGateway(one, aud)) ?? forClient[0] ?? named[0]
  if (!issuer) {
    const hint = suggest(
      String(iss).slice(0, 200),
      issuers.flatMap(({ names }) => [...names.keys()]),
    )
    return invalidToken(`the issuer ${quote(String(iss))} is not under issuers${hint ? `: ${hint}` : ''}`)
  }

  const { name, config, keys, profile } = issuer
  if (!(profile.type ?? ACCESS_TOKEN_TYPE).test(typ)) {
    return invalidToken(`a JWT of type ${quote(String(typ))} is not an access token of issuer ${name}`)
  }
  if (!ASYMMETRIC_ALGORITHMS.includes(alg)) {
    return invalidToken(`the algorithm is ${quote(String(alg))}: have the issuer sign with an RSA, EC or EdDSA key`)
  }
  const options = { algorithms: ASYMMETRIC_ALGORITHMS, clockTolerance: config.clockSkew / 1000 }
  const attempt = () => verifyWith(keys.current() ?? new Map(), text, options)
  const knowsKey = () => [...(keys.current()?.values() ?? [])].some(({ jwk }) => jwk.kid === kid)
  const arrivedAt = performance.now()
  // Were a new key's token refused during a cooldown, made-up key ids could keep one going and so fail it.
  const refresh = () => (knowsKey() || keys.failure() ? keys.refresh() : keys.refreshSince(arrivedAt))
  const signed = (await attempt()) ?? (await refresh().then(attempt))
  if (!signed) {
    if (knowsKey()) return invalidToken(`the signature is not that of issuer ${name}`)
    if (keys.failure()) return noKeys(issuer)
    return invalidToken(`issuer ${name} has no key ${quote(String(kid))}`)
  }
  if (!maySignFor(signed.key, issuer, iss)) return invalidToken("the signing key belongs to another tenant's issuer")

  const facts = readClaims(issuer, signed.claims, publicUrl, now, !/at\+jwt$/i.test(typ))
  if (typeof facts === 'string') return invalidToken(facts)
  if (facts.onlyFor && forClient.length > 1)
    return invalidToken('several issuers have this iss, and none has this audience: give each its own clients')
  const { fingerprint } = signed.key
  return {
    ...facts,
    holds: (later) => later < facts.expiresAt && keys.current()?.has(fingerprint) === true,
    lapse(later) {
      if (later >= facts.expiresAt) return invalidToken('the token has expired')
      return keys.current() ? invalidToken(`issuer ${name} has withdrawn the token's key`) : noKeys(issuer)
    },
  }
}

/** The token may be good and the keys out of date, so the caller should retry rather than fetch another. */
function noKeys({ name, keys }: Issuer): Refusal {
  const detail = `no keys of issuer ${name}: ${keys.failure() ?? 'it has not answered'}`
  return new Refusal('unavailable', { detail, retryAfter: 1 })
}

/** Entra ID's shared key set holds keys that sign for one tenant only. */
function maySignFor({ jwk }: SigningKey, { names, config }: Issuer, iss: string): boolean {
  if (config.profile !== 'entra' || !('issuer' in jwk) || typeof jwk.issuer !== 'string') return true
  if (jwk.issuer.includes(TENANT_PLACEHOLDER)) return true
  return names.has(jwk.issuer) && names.get(jwk.issuer) === names.get(iss)
}

/** jose's failures, in the words that the other checks use. */
export function explainJoseError(error: unknown): string | undefined {
  if (error instanceof errors.JWTExpired) return 'the token has expired'
  const early = error instanceof errors.JWTClaimValidationFailed && error.claim === 'nbf'
  return early ? 'the token is from the future: check the clocks' : undefined
}
