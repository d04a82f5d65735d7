import { X509Certificate } from 'node:crypto'
import type { SourceFile } from '../../core/files/yaml-file.js'
import { arrayOr, isObject, type JsonObject, objectOr } from '../../core/json.js'
import { errorMessage } from '../../core/text.js'
import { parseJwks, type SigningKeys } from '../signing-keys.js'
import { isSignedBy, parsePemCertificates } from './certificate.js'

export interface TrustBundle {
  readonly roots: readonly X509Certificate[]
  /** Complete a chain that a proxy forwards without them. They are never trusted by themselves. */
  readonly intermediates: readonly X509Certificate[]
  readonly jwtKeys: SigningKeys
}

/** By trust domain: a CA vouches for its own domain only. */
export type TrustBundles = ReadonlyMap<string, TrustBundle>

export function bundleOf(certificates: readonly X509Certificate[], jwtKeys: SigningKeys = new Map()): TrustBundle {
  const roots = certificates.filter((certificate) => isSignedBy(certificate, certificate))
  return { roots, intermediates: certificates.filter((certificate) => !roots.includes(certificate)), jwtKeys }
}

/** jose passes over a key whose `use` is not `sig`. */
export const jwtKeysOf = (keys: readonly JsonObject[]) => parseJwks({ keys: keys.map(({ use: _, ...key }) => key) })

/** PEM, or a SPIFFE bundle. Only the second can be empty on purpose: an empty PEM file is a half-written one. */
export function parseBundle({ name, bytes }: SourceFile): TrustBundle {
  try {
    const text = new TextDecoder().decode(bytes)
    const isJson = text.trimStart().startsWith('{')
    const bundle = isJson ? parseSpiffeBundle(JSON.parse(text)) : bundleOf(parsePemCertificates(text))
    if (bundle.roots.length > 0) return bundle
    if (bundle.intermediates.length > 0)
      throw new Error('it holds no self-signed root, and TLS cannot anchor on an intermediate')
    if (!isJson) throw new Error('it holds no PEM certificate')
    return bundle
  } catch (error) {
    throw new Error(`${name} is not a trust bundle: ${errorMessage(error)}`)
  }
}

function parseSpiffeBundle(json: unknown): TrustBundle {
  const { keys } = objectOr(json)
  if (!Array.isArray(keys)) throw new Error('a SPIFFE bundle is a JWK Set, with "keys"')
  const withUse = (use: string) => keys.filter(isObject).filter((key) => key.use === use)
  const authorities = withUse('x509-svid')
    .flatMap(({ x5c }) => arrayOr(x5c).slice(0, 1))
    .map((der) => new X509Certificate(Buffer.from(String(der), 'base64')))
  return bundleOf(authorities, jwtKeysOf(withUse('jwt-svid').filter(({ kid }) => kid)))
}
