import type { IssuerConfig } from '../../config/schema.js'
import type { JsonObject } from '../../core/json.js'
import * as holders from './holders.js'

/** How one provider writes its tokens. */
export interface Profile {
  /** Claim paths, of which the first that is present counts. */
  readonly client: readonly string[]
  /** The same in a person's token, where that differs. */
  readonly personsClient?: readonly string[] | undefined
  readonly holder: holders.FindHolder
  /** The claim that identifies a person to every client, if not `sub`. */
  readonly person?: string
  /** The provider has nothing else for a caller to send. */
  readonly takesIdTokens?: true
  /** All the provider's customers share one issuer. */
  readonly shared?: true
  /** Claim paths, all of which count. */
  scopes(config: IssuerConfig): readonly string[]
  /** What to change when the audience is wrong. */
  readonly audienceFix: string
  readonly type?: RegExp
  /** Where the issuer's own address serves the keys to the holder of `tokenFile`, whatever discovery names. */
  readonly keysPath?: string
  /** Other spellings of the configured `iss`. */
  aliases?(issuer: string): string[]
  /** Why the claims are not those of an access token. */
  check?(claims: JsonObject): string | undefined
}

const PLAIN: Profile = {
  client: ['client_id', 'azp'],
  holder: holders.anyIssuer,
  scopes: () => ['scope'],
  audienceFix: "ask the issuer for this gateway's audience",
}

const ENTRA_ISSUER = /^https:\/\/(?:login\.microsoftonline\.com\/([^/]+)\/v2\.0|sts\.windows\.net\/([^/]+)\/)$/
const RFC_9068_CLAIMS = ['iss', 'exp', 'aud', 'sub', 'client_id', 'iat', 'jti']

const PROFILES: Record<NonNullable<IssuerConfig['profile']>, Profile> = {
  keycloak: {
    client: ['azp', 'client_id', 'clientId'],
    holder: holders.keycloak,
    // Roles of other clients are not this gateway's to honour.
    scopes: ({ audience }) => ['scope', 'realm_access.roles', ...audience.map((one) => `resource_access.${one}.roles`)],
    audienceFix: 'add an audience mapper to the client in Keycloak',
    check: ({ typ }) => (typ === 'Bearer' || typ === 'DPoP' ? undefined : "the token's typ claim is not Bearer"),
  },
  entra: {
    client: ['azp', 'appid'],
    holder: holders.entra,
    person: 'oid',
    scopes: () => ['roles', 'scp'],
    audienceFix: "request the scope APP-ID-URI/.default, and list both that URI (v1) and the API's client id (v2)",
    check: ({ azp, appid }) => (azp || appid ? undefined : 'the token has neither azp nor appid, like an ID token'),
    // The API's manifest picks the token version, whichever endpoint the client calls.
    aliases(issuer) {
      const [, v2, tenant = v2] = ENTRA_ISSUER.exec(issuer) ?? []
      return tenant ? [`https://login.microsoftonline.com/${tenant}/v2.0`, `https://sts.windows.net/${tenant}/`] : []
    },
  },
  okta: {
    // Introspection gives the second of each.
    client: ['cid', 'client_id'],
    holder: holders.okta,
    scopes: () => ['scp', 'scope'],
    audienceFix: 'use a custom authorization server, and list its audience',
  },
  auth0: {
    client: ['azp', 'client_id'],
    holder: holders.auth0,
    scopes: () => ['scope', 'permissions'],
    audienceFix: "send the API's identifier as the audience parameter of the token request",
  },
  cognito: {
    ...PLAIN,
    holder: holders.cognito,
    audienceFix: 'Cognito usually sets none; then leave audience out and list the app clients under clients',
    check: ({ token_use }) => (token_use === 'access' ? undefined : "the token's token_use is not access"),
  },
  google: {
    client: ['sub'],
    personsClient: ['azp'],
    holder: holders.google,
    takesIdTokens: true,
    shared: true,
    scopes: () => [],
    audienceFix: "fetch an ID token with this gateway's audience as its target_audience",
    aliases: (issuer) => (issuer === 'https://accounts.google.com' ? ['accounts.google.com'] : []),
    check: ({ email, email_verified }) =>
      // Google's documentation shows it as text.
      email && String(email_verified) !== 'true' ? "the token's email is not verified" : undefined,
  },
  kubernetes: {
    client: ['sub'],
    holder: holders.kubernetes,
    scopes: () => [],
    audienceFix: "mount a projected serviceAccountToken with this gateway's audience",
    keysPath: '/openid/v1/jwks',
  },
  rfc9068: {
    client: ['client_id'],
    holder: holders.rfc9068,
    scopes: () => ['scope', 'roles', 'entitlements'],
    audienceFix: "send this gateway's audience as the resource parameter of the token request",
    type: /^(?:application\/)?at\+jwt$/i,
    check(claims) {
      const missing = RFC_9068_CLAIMS.filter((name) => claims[name] === undefined)
      return missing.length > 0 ? `the token lacks ${missing.join(', ')}, which RFC 9068 requires` : undefined
    },
  },
}

export function profileOf({ profile, claims }: IssuerConfig): Profile {
  const base = profile ? PROFILES[profile] : PLAIN
  return {
    ...base,
    ...(claims.client && { client: [claims.client], personsClient: undefined }),
    ...(claims.scopes.length > 0 && { scopes: () => claims.scopes }),
  }
}
