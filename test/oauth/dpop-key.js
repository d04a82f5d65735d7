import { createHash, randomUUID } from 'node:crypto'
import { exportJWK, generateKeyPair, SignJWT } from 'jose'
import { now } from '../support/issuer.js'

export const tokenHash = (token) => createHash('sha256').update(token).digest('base64url')

/** A client's DPoP key. A claim set to `undefined` is left out of a proof. */
export async function dpopKey(alg = 'ES256') {
  const { privateKey, publicKey } = await generateKeyPair(alg, { extractable: true })
  const jwk = await exportJWK(publicKey)
  const proof = (claims, header) =>
    new SignJWT({ htm: 'POST', iat: now(), jti: randomUUID(), ...claims })
      .setProtectedHeader({ alg, typ: 'dpop+jwt', jwk, ...header })
      .sign(privateKey)
  return {
    jwk,
    privateJwk: await exportJWK(privateKey),
    proof,
    tokenFrom: async (server, client) =>
      server.token(client, ['inventory:read'], { proof: await proof({ htu: `${server.url}/token` }) }),
  }
}
