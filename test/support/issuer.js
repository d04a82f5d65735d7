import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { exportJWK, generateKeyPair, SignJWT } from 'jose'
import { listen } from './loopback.js'

export const now = () => Math.floor(Date.now() / 1000)

/**
 * An issuer that signs whatever it is asked to, for tokens that a real server would not grant.
 * While `silent` it answers nothing, and with a `bearer` it answers only those who send that token.
 */
export async function startIssuer({ audience, alg = 'ES256' }) {
  const server = createServer((request, response) => {
    if (issuer.silent) return
    if (issuer.bearer && request.headers.authorization !== `Bearer ${issuer.bearer}`)
      return response.writeHead(401).end()
    const wantsKeys = request.url === '/jwks'
    if (wantsKeys) issuer.keyFetches++
    else issuer.discoveries++
    const discovery = { issuer: origin, jwks_uri: `${origin}/jwks`, token_endpoint: `${origin}/token` }
    response.writeHead(issuer.failing ? 500 : 200, { 'content-type': 'application/json' })
    response.end(JSON.stringify(issuer.failing ? {} : wantsKeys ? issuer.jwks : discovery))
  })
  const { origin, stop } = await listen(server)
  let signer

  const issuer = {
    url: origin,
    jwks: { keys: [] },
    keyFetches: 0,
    discoveries: 0,
    failing: false,
    silent: false,
    bearer: undefined,
    stop,
    /** Publishes one more key and signs with it from now on. */
    async rotate() {
      const { privateKey, publicKey } = await generateKeyPair(alg)
      signer = { privateKey, kid: `key-${issuer.jwks.keys.length + 1}` }
      issuer.jwks.keys.push({ ...(await exportJWK(publicKey)), kid: signer.kid, alg, use: 'sig' })
    },
    /** A claim set to `undefined` is left out. */
    sign(claims, { header, key = signer.privateKey } = {}) {
      const usual = { iss: origin, aud: audience, sub: claims.client_id, iat: now(), exp: now() + 600 }
      return new SignJWT({ ...usual, jti: randomUUID(), ...claims })
        .setProtectedHeader({ alg, kid: signer.kid, typ: 'at+jwt', ...header })
        .sign(key)
    },
    token: (client, scopes, claims) => issuer.sign({ client_id: client, scope: scopes.join(' '), ...claims }),
    /** The token that `client` gets when the person `sub` signs in. */
    personToken: (client, sub, scopes = [], claims = {}) =>
      issuer.token(client, scopes, { sub, auth_time: now(), ...claims }),
  }
  await issuer.rotate()
  return issuer
}
