// The X.509 extensions of RFC 5280 that an SVID and its authority carry.
import { createHash, type KeyObject } from 'node:crypto'
import forge from 'node-forge'
import * as der from './der.js'

const KEY_USAGE_BITS = { digitalSignature: 0x80, keyEncipherment: 0x20, keyCertSign: 0x04, cRLSign: 0x02 }
const SERVER_AUTH = '1.3.6.1.5.5.7.3.1'
const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2'

export type KeyUsage = keyof typeof KEY_USAGE_BITS

export interface AlternativeNames {
  uris?: string[]
  dnsNames?: string[]
  ips?: string[]
}

function extension(id: string, value: der.Value, { critical = false } = {}): der.Value {
  return der.sequence(der.oid(id), ...(critical ? [der.yes()] : []), der.octets(der.encode(value)))
}

function keyIdentifier(publicKey: KeyObject): Buffer {
  return createHash('sha256')
    .update(publicKey.export({ type: 'spki', format: 'der' }))
    .digest()
    .subarray(0, 20)
}

function addressBytes(ip: string): Buffer {
  // node-forge has this function, but its typings leave it out.
  const bytes = (forge.util as unknown as { bytesFromIP(ip: string): string | null }).bytesFromIP(ip)
  if (!bytes) throw new Error(`${JSON.stringify(ip)} is not an IP address`)
  return Buffer.from(bytes, 'binary')
}

export const basicConstraints = (ca: boolean): der.Value =>
  extension('2.5.29.19', ca ? der.sequence(der.yes()) : der.sequence(), { critical: true })

export const serverAndClientUsage = (): der.Value =>
  extension('2.5.29.37', der.sequence(der.oid(SERVER_AUTH), der.oid(CLIENT_AUTH)))

export const keyIdentifiers = (subject: KeyObject, issuer: KeyObject): der.Value[] => [
  extension('2.5.29.14', der.octets(keyIdentifier(subject))),
  extension('2.5.29.35', der.sequence(der.implicit(0, keyIdentifier(issuer)))),
]

/** No usage gives no extension, since an empty one is not legal. */
export function keyUsage(usages: KeyUsage[]): der.Value[] {
  const flags = usages.reduce((all, usage) => all | KEY_USAGE_BITS[usage], 0)
  if (flags === 0) return []
  const trailingZeros = Math.log2(flags & -flags)
  return [extension('2.5.29.15', der.bits(Buffer.of(flags), trailingZeros), { critical: true })]
}

/** No name gives no extension, since an empty one is not legal. */
export function alternativeNames({ uris = [], dnsNames = [], ips = [] }: AlternativeNames): der.Value[] {
  const names = [
    ...uris.map((uri) => der.implicit(6, Buffer.from(uri))),
    ...dnsNames.map((name) => der.implicit(2, Buffer.from(name))),
    ...ips.map((ip) => der.implicit(7, addressBytes(ip))),
  ]
  return names.length > 0 ? [extension('2.5.29.17', der.sequence(...names))] : []
}
