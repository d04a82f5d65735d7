// Whether a token is a person's or a machine's. Each provider shows that in its own way.
import type { AccessToken } from '../../core/credentials.js'
import { type JsonObject, objectOr, textOr } from '../../core/json.js'

export interface Holder {
  readonly kind: NonNullable<AccessToken['kind']>
  /** What shows it, to follow "because". */
  readonly sign: string
  /** A few issuers give machines the same sign. */
  readonly presumed?: true
}

/** Undefined if the token shows neither. */
export type FindHolder = (claims: JsonObject, client: string | undefined) => Holder | undefined

const person = (sign: string): Holder => ({ kind: 'person', sign })
const machine = (sign: string): Holder => ({ kind: 'machine', sign })

const firstOf = (claims: JsonObject, ...names: string[]) => names.find((name) => claims[name] !== undefined)

function isClient({ sub, client_id, azp }: JsonObject, client: string | undefined): Holder | undefined {
  return sub !== undefined && [client, client_id, azp].includes(sub) ? machine('its sub is its client') : undefined
}

function signedIn({ auth_time, amr }: JsonObject): Holder | undefined {
  // Old versions of Keycloak give machines an auth_time of 0.
  if (auth_time) return person('it has auth_time')
  return [amr ?? []].flat().length > 0 ? person('it has amr') : undefined
}

function entraType({ idtyp, xms_sub_fct }: JsonObject): Holder | undefined {
  // An AI agent's own user account has idtyp: user too.
  if (/\b1[13]\b/.test(textOr(xms_sub_fct) ?? '')) return machine("its xms_sub_fct is an AI agent's")
  if (idtyp === 'user') return person('its idtyp is user')
  return idtyp === 'app' || idtyp === 'device' ? machine(`its idtyp is ${idtyp}`) : undefined
}

const entraScopes = ({ scp }: JsonObject) => (scp && scp !== '/' ? person('it has delegated scopes in scp') : undefined)

export const entra: FindHolder = (claims) =>
  entraType(claims) ?? entraScopes(claims) ?? signedIn(claims) ?? machine('it has no delegated scopes in scp')

const keycloakName = ({ preferred_username, username }: JsonObject) => textOr(preferred_username) ?? textOr(username)

function serviceAccount(claims: JsonObject): Holder | undefined {
  const note = firstOf(claims, 'clientHost', 'clientAddress')
  if (note) return machine(`it has ${note}`)
  if (/^[a-z]{4}cc:/.test(textOr(claims.jti) ?? '')) return machine('its jti names the client credentials grant')
  if (!keycloakName(claims)?.startsWith('service-account-')) return undefined
  // A person could choose such a name, so every other sign of one comes first.
  const hasSignedIn = signedIn(claims) || /^[a-z]{4}(?:ac|ro):/.test(textOr(claims.jti) ?? '')
  return hasSignedIn || othersPerson(claims) ? undefined : machine("its user name is a service account's")
}

const keycloakUser = (claims: JsonObject) => (keycloakName(claims) ? person('it has a user name') : undefined)

export const keycloak: FindHolder = (claims, client) => {
  const shown = serviceAccount(claims) ?? isClient(claims, client) ?? signedIn(claims) ?? keycloakUser(claims)
  if (shown) return shown
  if (claims.clientId !== undefined) return machine('it has clientId')
  // Last, since a service account that uses refresh tokens has a session too.
  const session = firstOf(claims, 'sid', 'session_state')
  return session ? person(`it has ${session}`) : machine('it has no session and no user name')
}

export const okta: FindHolder = (claims, client) =>
  claims.uid ? person('it has uid') : (isClient(claims, client) ?? signedIn(claims) ?? machine('it has no uid'))

function auth0Type({ sub, gty, sub_profile }: JsonObject): Holder | undefined {
  if (textOr(sub)?.endsWith('@clients')) return machine('its sub ends in @clients')
  if ([gty].flat().includes('client-credentials')) return machine('its gty is client-credentials')
  if (typeof sub_profile !== 'string') return undefined
  return sub_profile.split(' ').includes('user')
    ? person('its sub_profile is user')
    : machine('its sub_profile is not user')
}

const bySubject: FindHolder = (claims, client) =>
  isClient(claims, client) ??
  (claims.sub === undefined ? machine('it has no sub') : person('its sub is not its client'))

export const auth0: FindHolder = (claims, client) => auth0Type(claims) ?? bySubject(claims, client)

/** Its machines have auth_time too. */
export const cognito: FindHolder = (claims, client) =>
  claims.username ? person('it has username') : bySubject(claims, client)

export const google: FindHolder = ({ azp, email, hd }) => {
  if (textOr(email)?.endsWith('.gserviceaccount.com')) return machine("its email is a service account's")
  if (textOr(azp)?.endsWith('.apps.googleusercontent.com')) return person('its azp is an OAuth client')
  return hd ? person('it has hd') : machine('its azp is no OAuth client')
}

export const kubernetes: FindHolder = () => machine('a cluster has tokens for service accounts only')

/** A provider's sign of a person, where other claims show that the token is that provider's. */
function providersPerson(claims: JsonObject): Holder | undefined {
  const { tid, oid, typ } = claims
  return !(tid && oid) && (typ === 'Bearer' || typ === 'DPoP') ? keycloakUser(claims) : othersPerson(claims)
}

/** The same for the providers besides Keycloak, whose signs no user name gives. */
function othersPerson(claims: JsonObject): Holder | undefined {
  const { tid, oid, uid, token_use, username, sub } = claims
  if (tid && oid) return entraScopes(claims)
  if (textOr(uid)?.startsWith('00u')) return person("its uid is an Okta user's")
  if (token_use === 'access' && username) return person('it has username')
  return textOr(sub)?.startsWith('auth0|') ? person("its sub is an Auth0 user's") : undefined
}

/** Many issuers give a machine a `sub` of its own, so that alone shows nothing. */
export const anyIssuer: FindHolder = (claims, client) =>
  entraType(claims) ??
  isClient(claims, client) ??
  auth0Type(claims) ??
  serviceAccount(claims) ??
  signedIn(claims) ??
  providersPerson(claims) ??
  (claims.sub === undefined ? machine('it has no sub') : undefined) ??
  (claims.tid && claims.oid === claims.sub ? machine('its oid is its sub') : undefined)

/** Section 2.2 asks that a machine's `sub` stand for its client, and requires no other sign of a person. */
export const rfc9068: FindHolder = (claims, client) =>
  anyIssuer(claims, client) ?? { ...person('its sub is not its client'), presumed: true }

/** OpenID Connect's distributed claims, and Entra's flag for groups that do not fit in a URL. */
export function withheldClaims({ _claim_names, hasgroups }: JsonObject): string[] | undefined {
  const names = Object.keys({ ...objectOr(_claim_names), ...(String(hasgroups) === 'true' && { groups: true }) })
  return names.length > 0 ? names : undefined
}
