import { generateKeyPairSync } from 'node:crypto'
import { createServer } from 'node:http'
import Provider from 'oidc-provider'
import { listen } from './loopback.js'

/** Never visited: the browser below stops at it. */
const CALLBACK = 'http://127.0.0.1/callback'
const FORM = '<!doctype html><title>Provider</title><form><input name="person" aria-label="Person"></form>'

/**
 * A real OpenID provider at which clients register themselves and people sign in.
 * `groups` is by subject, and `formatFor(resource)` gives `jwt` or `opaque`. `clients` are registered beforehand.
 */
export async function startSignInServer({ scopes, groups, formatFor, clients = [] }) {
  const server = createServer()
  const { origin, stop } = await listen(server)
  const key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ format: 'jwk' })
  const introspector = { clientId: 'gateway', clientSecret: 'a secret for tests' }
  const provider = new Provider(origin, {
    jwks: { keys: [{ ...key, kid: 'key-1', alg: 'ES256' }] },
    cookies: { keys: ['a secret for tests'] },
    scopes: ['openid', 'offline_access', ...scopes],
    ttl: {
      AccessToken: 600,
      ClientCredentials: 600,
      IdToken: 600,
      RefreshToken: 600,
      Interaction: 600,
      Session: 600,
      Grant: 600,
    },
    clientDefaults: { id_token_signed_response_alg: 'ES256' },
    clients: [
      {
        client_id: introspector.clientId,
        client_secret: introspector.clientSecret,
        grant_types: [],
        response_types: [],
        redirect_uris: [],
      },
      ...clients,
    ],
    pkce: { required: () => true },
    issueRefreshToken: () => true,
    findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
    extraTokenClaims: (_context, { accountId }) => ({ groups: groups[accountId] }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      clientCredentials: { enabled: true },
      introspection: { enabled: true, allowedPolicy: (_context, client) => client.clientId === introspector.clientId },
      resourceIndicators: {
        getResourceServerInfo: (_context, resource) => ({
          audience: resource,
          scope: scopes.join(' '),
          accessTokenFormat: formatFor(resource),
          jwt: { sign: { alg: 'ES256' } },
        }),
      },
    },
  })

  /** The person whom the browser names signs in, and agrees to all that is asked. A real browser gets a form. */
  async function interact(request, response) {
    const { params } = await provider.interactionDetails(request, response)
    const accountId = request.headers['x-person'] ?? new URL(request.url, origin).searchParams.get('person')
    if (accountId === null) return response.writeHead(200, { 'content-type': 'text/html' }).end(FORM)
    if (accountId === '') return provider.interactionFinished(request, response, { error: 'access_denied' })
    const grant = new provider.Grant({ accountId, clientId: params.client_id })
    grant.addOIDCScope(params.scope)
    grant.addResourceScope(params.resource, params.scope)
    await provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    })
  }
  const answer = provider.callback()
  const handle = { url: origin, introspector, provider, stop, isDown: false }
  server.on('request', (request, response) => {
    if (handle.isDown) return response.writeHead(503).end()
    return (request.url.startsWith('/interaction/') ? interact : answer)(request, response)
  })
  return handle
}

/** Follows redirects with cookies, and gives the query that the app's callback would get. */
export async function browse(start, person) {
  const cookies = new Map()
  let url = start
  while (url.origin === start.origin) {
    const headers = { 'x-person': person, cookie: [...cookies.values()].join('; ') }
    const reply = await fetch(url, { redirect: 'manual', headers })
    const page = await reply.text()
    if (!reply.headers.has('location')) throw new Error(`the sign-in stopped at ${url.pathname}: ${page}`)
    for (const cookie of reply.headers.getSetCookie()) cookies.set(cookie.split('=')[0], cookie.split(';')[0])
    url = new URL(reply.headers.get('location'), url)
  }
  return url.searchParams
}

/** What a desktop app gives the official MCP client. It has no client id yet. */
export function desktopApp(person) {
  const kept = new Map()
  const keeps = (name) => ({
    [name]: () => kept.get(name),
    [`save${name[0].toUpperCase()}${name.slice(1)}`]: (value) => void kept.set(name, value),
  })
  const app = {
    redirectUrl: CALLBACK,
    clientMetadata: {
      application_type: 'native',
      redirect_uris: [CALLBACK],
      grant_types: ['authorization_code', 'refresh_token'],
      token_endpoint_auth_method: 'none',
    },
    ...keeps('clientInformation'),
    ...keeps('tokens'),
    ...keeps('codeVerifier'),
    ...keeps('discoveryState'),
    async redirectToAuthorization(url) {
      app.asked = url.searchParams
      app.callback = await browse(url, person)
    },
  }
  return app
}
