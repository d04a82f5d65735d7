import { X509Certificate } from 'node:crypto'
import forge from 'node-forge'
import { isSignedBy } from './certificate.js'

const { asn1 } = forge
const SERVER_AND_CLIENT_AUTH = ['1.3.6.1.5.5.7.3.1', '1.3.6.1.5.5.7.3.2']

const sequence = (items: forge.asn1.Asn1[]) => asn1.create(asn1.Class.UNIVERSAL, asn1.Type.SEQUENCE, true, items)
const oid = (text: string) => asn1.create(asn1.Class.UNIVERSAL, asn1.Type.OID, false, asn1.oidToDer(text).getBytes())

/** A certificate at which a chain may end, whether or not it signed itself. */
export class TrustAnchor extends X509Certificate {
  /**
   * PEM for the `ca` of a TLS context. OpenSSL ends a chain at an intermediate only if that is marked as trusted, as by
   * `openssl x509 -addtrust`. Node's servers ignore `allowPartialTrustChain`, which is the other way.
   */
  override toString(): string {
    if (isSignedBy(this, this)) return super.toString()
    // The mark overrides the certificate's own extended usages, which `keyUsage` lists.
    const usages = SERVER_AND_CLIENT_AUTH.filter((usage) => this.keyUsage?.includes(usage) ?? true)
    const mark = asn1.toDer(sequence([sequence(usages.map(oid))])).getBytes()
    return forge.pem.encode({ type: 'TRUSTED CERTIFICATE', body: this.raw.toString('binary') + mark })
  }
}
