import type { Refusal } from '../core/refusal.js'
import { ASYMMETRIC_ALGORITHMS } from '../identity/signing-keys.js'
import { metadataUrl } from '../protocols/mcp/resource-metadata.js'

/** The `WWW-Authenticate` header for a refusal that other credentials could mend. */
export function challengeFor({ reason, fields }: Refusal, resource: URL | undefined): string | undefined {
  const metadata = resource ? `, resource_metadata="${metadataUrl(resource)}"` : ''
  if (reason === 'missing_scope')
    return `Bearer error="insufficient_scope", scope="${fields.scopes?.join(' ')}"${metadata}`
  if (reason !== 'unauthenticated') return undefined
  if (fields.challenge === 'invalid_dpop_proof') {
    return `DPoP error="invalid_dpop_proof", algs="${ASYMMETRIC_ALGORITHMS.join(' ')}"${metadata}`
  }
  return `Bearer realm="hopward"${fields.challenge ? `, error="${fields.challenge}"` : ''}${metadata}`
}
