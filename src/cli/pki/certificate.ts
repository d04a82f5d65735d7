// Assembles and signs one X.509 v3 certificate. node-forge's own builder knows RSA only.
import { createPublicKey, type KeyObject, randomBytes, sign, X509Certificate } from 'node:crypto'
import * as der from './der.js'
import { keyIdentifiers } from './extensions.js'

const COMMON_NAME = '2.5.4.3'
const ECDSA_WITH_SHA256 = '1.2.840.10045.4.3.2'
const RSA_WITH_SHA256 = '1.2.840.113549.1.1.11'
const VERSION_3 = Buffer.of(2)
const SUBJECT_POSITION = 5

export interface Signer {
  name: der.Value
  privateKey: KeyObject
}

export interface Draft {
  subject: der.Value
  publicKey: KeyObject
  notBefore: Date
  notAfter: Date
  extensions: der.Value[]
}

export const commonName = (name: string): der.Value =>
  der.sequence(der.set(der.sequence(der.oid(COMMON_NAME), der.text(name))))

/** The subject of the first certificate in a PEM text, as it was encoded. */
export function subjectOf(pem: string): der.Value {
  const [body] = der.decode(new X509Certificate(pem).raw).value as [der.Value]
  return body.value[SUBJECT_POSITION] as der.Value
}

/** Returns the certificate as PEM. */
export function signCertificate(draft: Draft, signer: Signer): string {
  const algorithm =
    signer.privateKey.asymmetricKeyType === 'rsa'
      ? der.sequence(der.oid(RSA_WITH_SHA256), der.nothing())
      : der.sequence(der.oid(ECDSA_WITH_SHA256))
  // The fixed first byte keeps the serial number positive and minimally encoded.
  const serial = Buffer.concat([Buffer.of(0x40), randomBytes(15)])
  const body = der.sequence(
    der.explicit(0, der.integer(VERSION_3)),
    der.integer(serial),
    algorithm,
    signer.name,
    der.sequence(der.time(draft.notBefore), der.time(draft.notAfter)),
    draft.subject,
    der.decode(draft.publicKey.export({ type: 'spki', format: 'der' })),
    der.explicit(
      3,
      der.sequence(...draft.extensions, ...keyIdentifiers(draft.publicKey, createPublicKey(signer.privateKey))),
    ),
  )
  const signature = sign('sha256', der.encode(body), signer.privateKey)
  return new X509Certificate(der.encode(der.sequence(body, algorithm, der.bits(signature)))).toString()
}
