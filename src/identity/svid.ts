import type { X509Certificate } from 'node:crypto'
import { parseSpiffeId, type SpiffeId } from '../core/spiffe-id.js'
import { errorMessage, quote } from '../core/text.js'
import { isSignedBy, readExtensions } from './certificate.js'
import type { TrustBundles } from './trust-bundle.js'

export const MAX_CHAIN_LENGTH = 8

export interface Svid {
  readonly spiffeId: string
  /** When the first certificate on its path expires. */
  readonly expiresAt: number
}

/** The ID of a leaf that keeps the X.509-SVID rules, or the rule that it breaks. */
export function leafId(leaf: X509Certificate): SpiffeId | string {
  try {
    const { uris, ca, signsCertificatesOrLists } = readExtensions(leaf.raw)
    if (ca || signsCertificatesOrLists) return 'the certificate is a CA, or may sign certificates or revocation lists'
    const [uri] = uris
    if (uri === undefined || uris.length > 1) return `the certificate has ${uris.length} URI names; an SVID has one`
    return parseSpiffeId(uri) ?? `${quote(uri)} is not a workload's SPIFFE ID`
  } catch (error) {
    return `the certificate cannot be read: ${errorMessage(error)}`
  }
}

/**
 * Checks a chain, leaf first, against the bundle of the leaf's own trust domain; TLS alone would accept
 * any domain's CA. Returns the SVID, or why it is not one.
 */
export function verifySvid(chain: readonly X509Certificate[], bundles: TrustBundles, now: number): Svid | string {
  const [leaf, ...intermediates] = chain
  if (!leaf || chain.length > MAX_CHAIN_LENGTH) return `a chain has 1 to ${MAX_CHAIN_LENGTH} certificates`
  const id = leafId(leaf)
  if (typeof id === 'string') return id
  const roots = bundles.get(id.trustDomain)?.roots
  if (!roots) return `the trust domain ${id.trustDomain} is not under trustDomains`

  const inForce = ({ validFrom, validTo }: X509Certificate) => Date.parse(validFrom) <= now && now < Date.parse(validTo)
  if (!inForce(leaf)) return `the certificate of ${id.id} is valid from ${leaf.validFrom} to ${leaf.validTo}`

  let expiresAt = Date.parse(leaf.validTo)
  let current = leaf
  for (let step = 0; step < chain.length; step++) {
    const signs = (issuer: X509Certificate) => issuer.ca && inForce(issuer) && isSignedBy(current, issuer)
    const root = roots.find(signs)
    const issuer = root ?? intermediates.find(signs)
    if (!issuer) break
    expiresAt = Math.min(expiresAt, Date.parse(issuer.validTo))
    if (root) return { spiffeId: id.id, expiresAt }
    current = issuer
  }
  return `the certificate of ${id.id} does not lead to a current root in the bundle of ${id.trustDomain}`
}
