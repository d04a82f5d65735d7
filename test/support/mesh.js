import { createHash, X509Certificate } from 'node:crypto'

/** The DER of each certificate in a PEM text. */
export const dersOf = (pem) =>
  pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g).map((one) => new X509Certificate(one).raw)

const base64 = (pem) => dersOf(pem).map((der) => der.toString('base64'))
const idOf = (pem) => /URI:([^,]+)/.exec(new X509Certificate(pem).subjectAltName)[1]

/** One hop of `x-forwarded-client-cert`, as an Istio sidecar writes it. */
export const xfccElement = (id, hash = 'ab'.repeat(32)) =>
  `By=spiffe://corp.test/ns/edge/sa/hopward;Hash=${hash};Subject="";URI=${id}`

/** For each `mesh.header`, what its proxy sends for a caller that presented this PEM chain. */
export const forwarded = {
  xfcc: (pem) => ({
    'x-forwarded-client-cert': xfccElement(idOf(pem), createHash('sha256').update(dersOf(pem)[0]).digest('hex')),
  }),
  linkerd(pem) {
    const [, domain, namespace, account] = /^spiffe:\/\/(.+)\/ns\/(.+)\/sa\/(.+)$/.exec(idOf(pem))
    return { 'l5d-client-id': `${account}.${namespace}.serviceaccount.identity.linkerd.${domain}` }
  },
  nginx: (pem) => ({
    'ssl-client-verify': 'SUCCESS',
    'ssl-client-cert': encodeURIComponent(new X509Certificate(pem).toString()),
  }),
  traefik: (pem) => ({ 'x-forwarded-tls-client-cert': base64(pem).join(',') }),
  rfc9440(pem) {
    const [leaf, ...chain] = base64(pem).map((text) => `:${text}:`)
    return { 'client-cert': leaf, ...(chain.length > 0 && { 'client-cert-chain': chain.join(', ') }) }
  },
}
