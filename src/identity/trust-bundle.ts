import type { X509Certificate } from 'node:crypto'
import { errorMessage } from '../core/text.js'
import type { SourceFile } from '../files/yaml-file.js'
import { isSignedBy, parsePemCertificates } from './certificate.js'

export interface TrustBundle {
  readonly roots: readonly X509Certificate[]
}

/** By trust domain: a CA vouches for its own domain only. */
export type TrustBundles = ReadonlyMap<string, TrustBundle>

export function parseBundle({ name, bytes }: SourceFile): TrustBundle {
  try {
    const certificates = parsePemCertificates(new TextDecoder().decode(bytes))
    const roots = certificates.filter((certificate) => isSignedBy(certificate, certificate))
    if (certificates.length === 0) throw new Error('it holds no PEM certificate')
    if (roots.length === 0) throw new Error('it holds no self-signed root, and TLS cannot anchor on an intermediate')
    return { roots }
  } catch (error) {
    throw new Error(`${name} is not a trust bundle: ${errorMessage(error)}`)
  }
}
