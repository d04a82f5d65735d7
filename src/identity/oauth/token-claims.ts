import { TENANT_PLACEHOLDER } from '../../config/schema.js'
import { unique } from '../../core/collections.js'
import { type AccessToken, claimAt } from '../../core/credentials.js'
import { isObject, type JsonObject, textOr } from '../../core/json.js'
import { Refusal } from '../../core/refusal.js'
import { quote } from '../../core/text.js'
import { withheldClaims } from './holders.js'
import { idTokenMark, idTokenShape } from './id-tokens.js'
import type { Issuer } from './issuer.js'

export type TokenFacts = Omit<AccessToken, 'holds'> & { readonly expiresAt: number }

export const invalidToken = (detail: string) => new Refusal('unauthenticated', { challenge: 'invalid_token', detail })

const texts = (value: unknown) => [value].flat().filter((one): one is string => typeof one === 'string' && one !== '')
const words = (value: unknown) => texts(typeof value === 'string' ? value.split(' ') : value)

/** Whether the token is for the whole gateway. An issuer with no audience is held to its `clients` instead. */
export const namesGateway = ({ config: { audience } }: Issuer, aud: unknown) =>
  audience.length === 0 ? aud === undefined : texts(aud).some((one) => audience.includes(one))

const clientPaths = ({ profile: { client, personsClient, holder } }: Issuer, claims: JsonObject) =>
  personsClient && holder(claims, undefined)?.kind === 'person' ? personsClient : client

export const clientOf = (issuer: Issuer, claims: JsonObject) =>
  clientPaths(issuer, claims)
    .map((path) => textOr(claimAt(claims, path)))
    .find(Boolean)

export const takesClient = ({ config: { clients } }: Issuer, client: string | undefined) =>
  clients.length === 0 || clients.includes(client ?? '')

/** A resource's URI without a slash at the end of its path, and with its query escaped in one way. */
export function oneSpelling(uri: string): string {
  const [path = '', ...rest] = uri.split('?')
  const query = String(new URLSearchParams(rest.join('?')))
  return path.replace(/\/$/, '') + (query && `?${query}`)
}

/**
 * What authentic claims say of their holder, or why they cannot be accepted.
 * `untyped`: they are those of a JWT whose header does not call it an access token.
 */
export function readClaims(
  issuer: Issuer,
  claims: JsonObject,
  publicUrl: string,
  now: number,
  untyped = false,
): TokenFacts | string {
  const { name, config, profile } = issuer
  const expiresAt = typeof claims.exp === 'number' ? claims.exp * 1000 : Number.NaN
  if (!Number.isFinite(expiresAt)) return 'the token has no expiry'
  if (now >= expiresAt) return 'the token has expired'
  if (expiresAt - now > config.maxTokenLifetime + config.clockSkew) {
    return 'the token lasts longer than maxTokenLifetime: shorten it at the issuer, or raise that setting'
  }
  if ([claims.iat, claims.nbf].some((time) => Number(time) * 1000 > now + config.clockSkew)) {
    return 'the token is from the future: check the clocks'
  }
  const wrongKind = profile.check?.(claims)
  if (wrongKind) return `${wrongKind}: send an access token`
  const client = clientOf(issuer, claims)
  const holder = profile.holder(claims, client)
  const idToken = !profile.takesIdTokens && (idTokenMark(claims) ?? (untyped && idTokenShape(claims, client, holder)))
  if (idToken) return `the token is an ID token, because ${idToken}: send an access token`

  // MCP clients ask for a token whose audience is the server's own URI (RFC 8707).
  const resources = texts(claims.aud).filter((uri) => `${uri}/`.startsWith(`${publicUrl}/`))
  const onlyFor = namesGateway(issuer, claims.aud) ? undefined : resources.map(oneSpelling)
  if (onlyFor?.length === 0) {
    const found = claims.aud === undefined ? 'missing' : quote(texts(claims.aud).join(' '))
    return `the audience is ${found}, not ${config.audience.join(' or ') || 'absent'}: ${profile.audienceFix}`
  }
  const tenant = issuer.names.get(String(claims.iss))
  if (tenant !== undefined && claims.tid !== tenant) return "the token's tid is not the tenant in its iss"

  if (!client) {
    const paths = clientPaths(issuer, claims).join(' or ')
    return `the token names no client in ${paths}: set the issuer's profile or claims.client`
  }
  if (!takesClient(issuer, client)) return `${quote(client)} is not in clients of issuer ${name}`

  const boundTo = readBinding(claims.cnf)
  if (!boundTo) return 'the token is bound by a cnf claim that this gateway does not check'
  if (config.requireBinding && claims.cnf === undefined)
    return `issuer ${name} has requireBinding, and the token has no cnf`
  const actors = countActors(claims.act)
  if (actors === undefined) return 'an act claim is not an object'

  const { scopePrefix = '' } = config
  const scopes = profile
    .scopes(config)
    .flatMap((path) => words(claimAt(claims, path)))
    .map((scope) => (scope.startsWith(scopePrefix) ? scope.slice(scopePrefix.length) : scope))
  const named = textOr(claims[profile.person ?? 'sub'])
  const person = holder?.kind === 'machine' || named === client ? undefined : named
  return {
    issuer: name,
    issuerUrl: config.issuer.replace(TENANT_PLACEHOLDER, tenant ?? ''),
    sharedIssuer: profile.shared,
    client,
    // Tasks are owned by it, so it must tell people apart.
    subject: textOr(claims.sub) ?? person ?? client,
    kind: holder?.kind,
    sign: holder?.sign,
    presumed: holder?.presumed,
    person,
    withheld: withheldClaims(claims),
    scopes: unique(scopes),
    actors,
    onlyFor,
    boundTo,
    claims,
    expiresAt,
  }
}

/** A member that is not known here may be a confirmation method, which would go unchecked. */
function readBinding(cnf: unknown): AccessToken['boundTo'] | undefined {
  if (cnf === undefined) return {}
  if (!isObject(cnf)) return undefined
  // Keycloak notes how `jkt` is proved. Its other kind is a client attestation, which is no DPoP proof.
  const { 'kc-jkt-type': proof, ...methods } = cnf
  if (proof !== undefined && (proof !== 'DPoP' || methods.jkt === undefined)) return undefined
  const members = Object.entries(methods)
  const known = members.every(([name, value]) => (name === 'x5t#S256' || name === 'jkt') && textOr(value))
  return members.length > 0 && known ? { certificate: textOr(cnf['x5t#S256']), key: textOr(cnf.jkt) } : undefined
}

function countActors(act: unknown): number | undefined {
  let count = 0
  for (let actor = act; actor !== undefined && actor !== null; count++) {
    if (!isObject(actor)) return undefined
    actor = actor.act
  }
  return count
}
