import { z } from 'zod'
import { closed, duration, list, nonEmptyList, orEmpty, positiveDuration, text } from '../core/files/fields.js'
import { isAddressRange } from '../core/net/address.js'
import { flag, inputPath, spiffeId, trustDomain, url } from './fields.js'

export const issuerSchema = (folder: string) =>
  closed({
    issuer: text.describe("The tokens' exact `iss`."),
    audience: list(text).describe('A token must name one of these.'),
    profile: z.enum(['keycloak', 'entra', 'okta', 'auth0', 'cognito', 'google', 'kubernetes', 'rfc9068']).optional(),
    claims: orEmpty(closed({ client: text.optional(), scopes: list(text) })).describe(
      "Claim paths, in place of the profile's.",
    ),
    scopePrefix: text.optional(),
    clients: list(text).describe('Only these clients are accepted.'),
    tenants: list(z.guid('expected a tenant id').toLowerCase()).describe(
      'What {tenantid} in the issuer may stand for.',
    ),
    requireBinding: flag.describe('Refuses tokens that are bound to no certificate or DPoP key.'),
    introspection: closed({
      url: url.optional(),
      clientId: text,
      clientSecret: text,
      cacheFor: duration.prefault('30s'),
      tokenPrefix: z.string().default(''),
    }).optional(),
    jwksUri: url.optional(),
    jwksFile: inputPath(folder).optional(),
    tokenUrl: url.optional().describe('Shown on cards. Default: from discovery.'),
    ca: inputPath(folder).optional().describe("The CA of the issuer's HTTPS certificate, if it is a private one."),
    tokenFile: inputPath(folder).optional().describe('A bearer token with which to fetch the keys.'),
    clockSkew: duration.prefault('30s'),
    maxTokenLifetime: positiveDuration.prefault('24h'),
    refreshKeys: positiveDuration.prefault('5m'),
    maxKeyAge: positiveDuration.prefault('1h'),
    unsafePlaintext: flag,
  }).refine(
    // A managed cluster's issuer is a public server. The cluster's own CA tells the API server from it.
    ({ profile, issuer, tokenFile, ca, jwksUri, jwksFile }) =>
      profile !== 'kubernetes' || !tokenFile || !issuer.startsWith('https:') || Boolean(ca ?? jwksUri ?? jwksFile),
    'tokenFile is only for the API server: add its ca, or leave tokenFile out if the issuer is public',
  )

const addressRange = text.refine(
  (range) => isAddressRange(range) && !/\/0+$/.test(range),
  "expected the proxy's address or range, such as 127.0.0.6/32; never all addresses",
)

export const meshSchema = closed({
  header: z.enum(['xfcc', 'linkerd', 'nginx', 'traefik', 'rfc9440']),
  from: nonEmptyList(addressRange).describe('The header is believed only from these addresses.'),
  trustDomains: nonEmptyList(trustDomain).describe('The domains that the proxy may assert.'),
  proxies: list(spiffeId).describe('Ingresses, which are stepped past.'),
})

const SOCKET_HINT = 'expected unix:///absolute/path or tcp://IP:port, here or in SPIFFE_ENDPOINT_SOCKET'

export const workloadApiSchema = closed({
  socket: z
    .string()
    .regex(/^(?:unix:(?:\/\/)?\/[^/].*|tcp:\/\/[\d.:a-f[\]]+:\d+)$/, SOCKET_HINT)
    .prefault(() => process.env.SPIFFE_ENDPOINT_SOCKET ?? ''),
  spiffeId: spiffeId.optional().describe('Picks one of several SVIDs.'),
})
