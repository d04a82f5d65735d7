import { X509Certificate } from 'node:crypto'
import type { SourceFile } from '../../core/files/yaml-file.js'
import { arrayOr, isObject, type JsonObject, objectOr } from '../../core/json.js'
import { errorMessage } from '../../core/text.js'
import { parseJwks, type SigningKeys } from '../signing-keys.js'
import { isSignedBy, parsePemCertificates } from './certificate.js'
import { TrustAnchor } from './trust-anchor.js'

export interface TrustBundle {
  /** As in SPIFFE, every CA of a bundle is a root of trust, even one that another has signed. */
  readonly roots: readonly TrustAnchor[]
  readonly jwtKeys: SigningKeys
}

/** By trust domain: a CA vouches for its own domain only. */
export type TrustBundles = ReadonlyMap<string, TrustBundle>

export function bundleOf(certificates: readonly X509Certificate[], jwtKeys: SigningKeys = new Map()): TrustBundle {
  const authorities = certificates.filter((certificate) => certificate.ca || isSignedBy(certificate, certificate))
  return { roots: authorities.map(({ raw }) => new TrustAnchor(raw)), jwtKeys }
}

/** jose passes over a key whose `use` is not `sig`. */
export const jwtKeysOf = (keys: readonly JsonObject[]) => parseJwks({ keys: keys.map(({ use: _, ...key }) => key) })

/** PEM, or a SPIFFE bundle. Only the second can be empty on purpose: an empty PEM file is a half-written one. */
export function parseBundle({ name, bytes }: SourceFile): TrustBundle {
  try {
    const text = new TextDecoder().decode(bytes)
    if (text.trimStart().startsWith('{')) return parseSpiffeBundle(JSON.parse(text))
    const certificates = parsePemCertificates(text)
    if (certificates.length === 0) throw new Error('it holds no PEM certificate')
    return requireAuthority(certificates)
  } catch (error) {
    throw new Error(`${name} is not a trust bundle: ${errorMessage(error)}`)
  }
}

function requireAuthority(certificates: readonly X509Certificate[], jwtKeys?: SigningKeys): TrustBundle {
  const bundle = bundleOf(certificates, jwtKeys)
  if (certificates.length > 0 && bundle.roots.length === 0) throw new Error('none of its certificates is a CA')
  return bundle
}

function parseSpiffeBundle(json: unknown): TrustBundle {
  const { keys } = objectOr(json)
  if (!Array.isArray(keys)) throw new Error('a SPIFFE bundle is a JWK Set, with "keys"')
  const withUse = (use: string) => keys.filter(isObject).filter((key) => key.use === use)
  const authorities = withUse('x509-svid')
    .flatMap(({ x5c }) => arrayOr(x5c).slice(0, 1))
    .map((der) => new X509Certificate(Buffer.from(String(der), 'base64')))
  return requireAuthority(authorities, jwtKeysOf(withUse('jwt-svid').filter(({ kid }) => kid)))
}
