import { generateKeyPairSync } from 'node:crypto'
import { createServer } from 'node:http'
import Provider from 'oidc-provider'
import { listen } from './loopback.js'

const secret = 'a secret for tests'

/** The gateway's own client. Its secret only works when it is form-encoded, as RFC 6749 asks. */
const introspector = { clientId: 'gateway', clientSecret: 'a: secret+with/100%' }

/**
 * A real OAuth server that grants access tokens to these clients by client credentials.
 * `format` is `jwt` or `opaque`. The tokens of `certificateBound` clients are bound to their certificate.
 */
export async function startOAuthServer({ audience, clients, scopes, format = 'jwt', certificateBound = [] }) {
  const server = createServer()
  const { origin, stop } = await listen(server)
  const key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ format: 'jwk' })
  const machine = { id_token_signed_response_alg: 'ES256', response_types: [], redirect_uris: [] }
  const provider = new Provider(origin, {
    jwks: { keys: [{ ...key, kid: 'key-1', alg: 'ES256' }] },
    enabledJWA: { dPoPSigningAlgValues: ['ES256', 'PS256', 'EdDSA'] },
    cookies: { keys: [secret] },
    ttl: { ClientCredentials: (context) => Number(context.get('x-lifetime') || 600) },
    clients: [
      ...[...clients, ...certificateBound].map((client) => ({
        ...machine,
        client_id: client,
        client_secret: secret,
        token_endpoint_auth_method: 'client_secret_post',
        grant_types: ['client_credentials'],
        tls_client_certificate_bound_access_tokens: certificateBound.includes(client),
      })),
      { ...machine, client_id: introspector.clientId, client_secret: introspector.clientSecret, grant_types: [] },
    ],
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      dPoP: { enabled: true },
      introspection: { enabled: true, allowedPolicy: (_context, client) => client.clientId === introspector.clientId },
      revocation: { enabled: true },
      mTLS: {
        enabled: true,
        certificateBoundAccessTokens: true,
        // As behind a proxy that ends TLS.
        getCertificate: (context) => decodeURIComponent(context.get('x-client-cert')),
      },
      resourceIndicators: {
        defaultResource: () => audience,
        getResourceServerInfo: (_context, resource) => ({
          audience: resource,
          scope: scopes.join(' '),
          accessTokenFormat: format,
          jwt: { sign: { alg: 'ES256' } },
        }),
      },
    },
  })
  const answer = provider.callback()
  server.on('request', (request, response) => {
    if (request.url === '/token/introspection') oauth.introspections++
    if (oauth.failing) response.writeHead(500).end()
    else answer(request, response)
  })

  async function post(path, client, form, headers) {
    const body = new URLSearchParams({ client_id: client, client_secret: secret, ...form })
    const reply = await fetch(`${origin}${path}`, { method: 'POST', body, headers })
    if (!reply.ok) throw new Error(`${path} refused ${client}: ${await reply.text()}`)
    return reply
  }

  const oauth = {
    url: origin,
    secret,
    introspector,
    introspections: 0,
    failing: false,
    stop,
    /** `certificate` (PEM) or `proof` (DPoP) binds the token. `lifetime` is in seconds. */
    async token(client, wanted, { certificate, proof, resource, lifetime } = {}) {
      const form = { grant_type: 'client_credentials', scope: wanted.join(' '), ...(resource && { resource }) }
      const reply = await post('/token', client, form, {
        ...(certificate && { 'x-client-cert': encodeURIComponent(certificate) }),
        ...(proof && { dpop: proof }),
        ...(lifetime && { 'x-lifetime': lifetime }),
      })
      return (await reply.json()).access_token
    },
    revoke: (client, token) => post('/token/revocation', client, { token }),
  }
  return oauth
}
