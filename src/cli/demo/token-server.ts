// A small OAuth2 server: discovery, keys, and the client-credentials grant (RFC 6749 section 4.4).
import { createHash, randomBytes, randomUUID, timingSafeEqual } from 'node:crypto'
import express from 'express'
import { exportJWK, generateKeyPair, type JWTPayload, SignJWT } from 'jose'
import { GROUPS, type OAuthClient } from './agents.js'
import { type Listener, listen } from './listen.js'

const TOKEN_SECONDS = 3600

export interface TokenServer extends Listener {
  tokenUrl: string
  secretOf(client: OAuthClient): string
  /** The token that a web app would hold once this person had signed in. */
  signIn(client: string, person: string): Promise<string>
}

export async function startTokenServer(clients: OAuthClient[], audience: string): Promise<TokenServer> {
  const { publicKey, privateKey } = await generateKeyPair('ES256')
  const jwk = { ...(await exportJWK(publicKey)), kid: randomUUID(), alg: 'ES256', use: 'sig' }
  const secrets = new Map(clients.map((client) => [client.id, randomBytes(12).toString('hex')]))
  const secretOf = (client: OAuthClient): string => secrets.get(client.id) ?? ''

  const app = express()
  const listener = await listen(app)
  const issuer = listener.url
  const tokenUrl = `${issuer}/token`

  const sign = (claims: JWTPayload) =>
    new SignJWT({ iss: issuer, aud: audience, ...claims })
      .setProtectedHeader({ alg: jwk.alg, kid: jwk.kid, typ: 'at+jwt' })
      .setJti(randomUUID())
      .setIssuedAt()
      .setExpirationTime(`${TOKEN_SECONDS}s`)
      .sign(privateKey)
  const signIn = (client: string, person: string) =>
    sign({ sub: person, client_id: client, auth_time: Math.floor(Date.now() / 1000), groups: GROUPS[person] })

  app.get('/.well-known/openid-configuration', (_request, response) => {
    response.json({
      issuer,
      token_endpoint: tokenUrl,
      jwks_uri: `${issuer}/jwks`,
      grant_types_supported: ['client_credentials'],
      token_endpoint_auth_methods_supported: ['client_secret_basic'],
    })
  })
  app.get('/jwks', (_request, response) => void response.json({ keys: [jwk] }))

  app.post('/token', express.urlencoded(), async (request, response) => {
    const refuse = (status: number, error: string) => void response.status(status).json({ error })
    response.set('Cache-Control', 'no-store')
    const presented = /^basic (.+)$/i.exec(request.get('authorization') ?? '')?.[1] ?? ''
    const client = clients.find((each) => sameText(presented, btoa(`${each.id}:${secretOf(each)}`)))
    if (!client) {
      response.set('WWW-Authenticate', 'Basic realm="demo"')
      return refuse(401, 'invalid_client')
    }
    if (request.body?.grant_type !== 'client_credentials') return refuse(400, 'unsupported_grant_type')
    const scope = String(request.body.scope || client.scopes.join(' '))
    if (!scope.split(' ').every((each) => client.scopes.includes(each))) return refuse(400, 'invalid_scope')

    const token = await sign({ sub: client.id, client_id: client.id, scope })
    // The token comes first, where the printed curl command cuts it out.
    response.json({ access_token: token, token_type: 'Bearer', expires_in: TOKEN_SECONDS, scope })
  })

  return { ...listener, tokenUrl, secretOf, signIn }
}

/** Does the grant as `client`. Without `scopes`, the token has all that the client may have. */
export async function requestToken(server: TokenServer, client: OAuthClient, scopes: string[] = []): Promise<string> {
  const response = await fetch(server.tokenUrl, {
    method: 'POST',
    headers: { authorization: `Basic ${btoa(`${client.id}:${server.secretOf(client)}`)}` },
    body: new URLSearchParams({ grant_type: 'client_credentials', scope: scopes.join(' ') }),
  })
  if (!response.ok) throw new Error(`The token endpoint refused ${client.id}: ${await response.text()}`)
  return ((await response.json()) as { access_token: string }).access_token
}

const digest = (text: string): Buffer => createHash('sha256').update(text).digest()
const sameText = (one: string, other: string): boolean => timingSafeEqual(digest(one), digest(other))
