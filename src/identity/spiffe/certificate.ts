import { X509Certificate } from 'node:crypto'
import forge from 'node-forge'

type Asn1 = forge.asn1.Asn1

/** The extensions that an X.509-SVID's rules speak of, which node:crypto reports wrongly or only as text. */
export interface Extensions {
  readonly uris: readonly string[]
  readonly ca: boolean
  readonly signsCertificatesOrLists: boolean
}

const OIDS = { subjectAltName: '2.5.29.17', basicConstraints: '2.5.29.19', keyUsage: '2.5.29.15' }
const EXTENSIONS_TAG = 3
const URI_TAG = 6
const KEY_CERT_SIGN_OR_CRL_SIGN = 0b110

// Without this option forge guesses that some bit strings hold further DER.
const parse = (bytes: string): Asn1 => forge.asn1.fromDer(bytes, { decodeBitStrings: false } as unknown as boolean)
const children = (node: Asn1 | undefined) => (Array.isArray(node?.value) ? node.value : [])
const bytesOf = (node: Asn1 | undefined) => (typeof node?.value === 'string' ? node.value : '')
const tagged = (tag: number) => (node: Asn1) =>
  node.tagClass === forge.asn1.Class.CONTEXT_SPECIFIC && Number(node.type) === tag

/** Throws on malformed DER. */
export function readExtensions(der: Buffer): Extensions {
  const [body] = children(parse(der.toString('binary')))
  const [sequence] = children(children(body).find(tagged(EXTENSIONS_TAG)))
  const byOid = new Map<string, string>()
  for (const extension of children(sequence)) {
    const fields = children(extension)
    const oid = forge.asn1.derToOid(bytesOf(fields[0]))
    if (byOid.has(oid)) throw new Error(`the extension ${oid} is repeated`)
    byOid.set(oid, bytesOf(fields.at(-1)))
  }
  const read = (oid: string) => (byOid.has(oid) ? parse(byOid.get(oid) ?? '') : undefined)

  const [constraint] = children(read(OIDS.basicConstraints))
  return {
    uris: children(read(OIDS.subjectAltName)).filter(tagged(URI_TAG)).map(bytesOf),
    ca: constraint?.type === forge.asn1.Type.BOOLEAN && bytesOf(constraint) !== '\0',
    // The first byte counts the unused bits.
    signsCertificatesOrLists: (bytesOf(read(OIDS.keyUsage)).charCodeAt(1) & KEY_CERT_SIGN_OR_CRL_SIGN) !== 0,
  }
}

/** Every certificate in a PEM file. Throws on one that is cut short, as in a half-written file. */
export function parsePemCertificates(pem: string): X509Certificate[] {
  return pem
    .split(/(?=-----BEGIN CERTIFICATE-----)/)
    .filter((block) => block.startsWith('-----BEGIN CERTIFICATE'))
    .map((block) => new X509Certificate(block))
}

export const isSignedBy = (certificate: X509Certificate, issuer: X509Certificate) =>
  certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey)
