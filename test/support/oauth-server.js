import { generateKeyPairSync } from 'node:crypto'
import { createServer } from 'node:http'
import Provider from 'oidc-provider'
import { listen } from './loopback.js'

const secret = 'a secret for tests'

/** A real OAuth server that grants JWT access tokens to these clients by client credentials. */
export async function startOAuthServer({ audience, clients, scopes }) {
  const server = createServer()
  const { origin, stop } = await listen(server)
  const key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ format: 'jwk' })
  const provider = new Provider(origin, {
    jwks: { keys: [{ ...key, kid: 'key-1', alg: 'ES256' }] },
    cookies: { keys: [secret] },
    ttl: { ClientCredentials: 600 },
    clients: clients.map((client) => ({
      client_id: client,
      client_secret: secret,
      token_endpoint_auth_method: 'client_secret_post',
      id_token_signed_response_alg: 'ES256',
      grant_types: ['client_credentials'],
      response_types: [],
      redirect_uris: [],
    })),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        defaultResource: () => audience,
        getResourceServerInfo: (_context, resource) => ({
          audience: resource,
          scope: scopes.join(' '),
          accessTokenFormat: 'jwt',
          jwt: { sign: { alg: 'ES256' } },
        }),
      },
    },
  })
  server.on('request', provider.callback())

  async function token(client, wanted) {
    const form = { grant_type: 'client_credentials', client_id: client, client_secret: secret, scope: wanted.join(' ') }
    const reply = await fetch(`${origin}/token`, { method: 'POST', body: new URLSearchParams(form) })
    if (!reply.ok) throw new Error(`No token for ${client}: ${await reply.text()}`)
    return (await reply.json()).access_token
  }

  return { url: origin, secret, token, stop }
}
