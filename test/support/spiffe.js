import { createPublicKey, randomUUID } from 'node:crypto'
import { exportJWK, generateKeyPair, SignJWT } from 'jose'
import { issue } from '../../dist/cli/pki/authority.js'
import { spiffeId } from './company.js'
import { now } from './issuer.js'
import { dersOf } from './mesh.js'
import { message } from './messages.js'

export const kiosk = spiffeId('retail/kiosk')
export const scanner = spiffeId('retail/scanner', 'partner.test')
export const gatewayId = spiffeId('edge/hopward')

/** A policy edit that adds a caller from a second trust domain. */
export function addScanner({ agents }) {
  agents['retail/scanner'] = { identity: { spiffe: scanner }, scopes: ['inventory:read'], startsChains: true }
}

export const svid = (authority, id, options) => issue(authority, { uris: [id], ...options })
export const inSeconds = (seconds) => new Date((now() + seconds) * 1000)

export const checkStock = (caller, options) => caller.send('retail/inventory', message('check-stock'), options)

/** The agent that the gateway took this caller for, or the reason for which it refused. */
export async function seenAs(world, caller, options) {
  const reply = await checkStock(caller, options)
  return reply.status === 200 ? (await world.audit.find(reply.decision)).caller : (reply.reason ?? reply.status)
}

/** A trust domain's JWT authority. `jwk` is its entry in a SPIFFE bundle. */
export async function createJwtAuthority({ alg = 'ES256', kid = randomUUID() } = {}) {
  const { privateKey, publicKey } = await generateKeyPair(alg)
  return {
    jwk: { ...(await exportJWK(publicKey)), kid, use: 'jwt-svid' },
    sign: (claims, header) =>
      new SignJWT({ iat: now(), exp: now() + 300, ...claims })
        .setProtectedHeader({ alg, kid, typ: 'JWT', ...header })
        .sign(privateKey),
  }
}

/** The text of a SPIFFE bundle that holds these X.509 and JWT authorities. */
export function spiffeBundle(...authorities) {
  const entry = ({ jwk, cert }) =>
    jwk ?? {
      ...createPublicKey(cert).export({ format: 'jwk' }),
      use: 'x509-svid',
      x5c: [dersOf(cert)[0].toString('base64')],
    }
  return JSON.stringify({ spiffe_sequence: 1, spiffe_refresh_hint: 300, keys: authorities.map(entry) })
}
