import type { X509Certificate } from 'node:crypto'
import { parseSpiffeId, type SpiffeId } from '../../core/spiffe-id.js'
import { errorMessage, quote } from '../../core/text.js'
import { isSignedBy, readExtensions } from './certificate.js'
import type { TrustBundle, TrustBundles } from './trust-bundle.js'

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

const inForce = ({ validFrom, validTo }: X509Certificate, now: number) =>
  Date.parse(validFrom) <= now && now < Date.parse(validTo)

export const hasCurrentRoot = ({ roots }: TrustBundle, now: number) =>
  roots.some((root) => root.ca && inForce(root, now))

/** The leaf's own rules and dates, and nothing about who signed it. */
export function verifyLeaf(leaf: X509Certificate, now: number): (Svid & { trustDomain: string }) | string {
  const id = leafId(leaf)
  if (typeof id === 'string') return id
  if (!inForce(leaf, now)) return `the certificate of ${id.id} is valid from ${leaf.validFrom} to ${leaf.validTo}`
  return { spiffeId: id.id, trustDomain: id.trustDomain, expiresAt: Date.parse(leaf.validTo) }
}

/**
 * Checks a chain, leaf first, against the bundle of the leaf's own trust domain; TLS alone would accept
 * any domain's CA. Returns the SVID, or why it is not one.
 */
export function verifySvid(chain: readonly X509Certificate[], bundles: TrustBundles, now: number): Svid | string {
  const [leaf, ...presented] = chain
  if (!leaf || chain.length > MAX_CHAIN_LENGTH) return `a chain has 1 to ${MAX_CHAIN_LENGTH} certificates`
  const own = verifyLeaf(leaf, now)
  if (typeof own === 'string') return own
  const bundle = bundles.get(own.trustDomain)
  if (!bundle) return `the trust domain ${own.trustDomain} has no bundle: add it under trustDomains`

  const intermediates = new Set(presented)
  let { expiresAt } = own
  let current = leaf
  for (let step = 0; step < MAX_CHAIN_LENGTH; step++) {
    const signs = (issuer: X509Certificate) => issuer.ca && inForce(issuer, now) && isSignedBy(current, issuer)
    const root = bundle.roots.find(signs)
    const issuer = root ?? [...intermediates].find(signs)
    if (!issuer) break
    expiresAt = Math.min(expiresAt, Date.parse(issuer.validTo))
    if (root) return { spiffeId: own.spiffeId, expiresAt }
    intermediates.delete(issuer)
    current = issuer
  }
  const fix = 'send its intermediates with it, or update the bundle'
  return `the certificate of ${own.spiffeId} does not lead to a current root in the bundle of ${own.trustDomain}: ${fix}`
}
