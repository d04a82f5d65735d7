import type { KeySet } from '../chain/key-set.js'
import { BY_NAME } from '../config/routes.js'
import { ASYMMETRIC_ALGORITHMS } from '../identity/signing-keys.js'
import { metadataUrl } from '../protocols/mcp/resource-metadata.js'
import { asIssued } from '../protocols/mcp/token-advice.js'
import { adviceAt } from './discovery.js'
import type { Refused } from './request.js'

/** The `WWW-Authenticate` header for a refusal that other credentials could mend. */
export function challengeFor({ request, refusal: { reason, fields } }: Refused, keys: KeySet): string | undefined {
  const { wire, snapshot, protocol, caller } = request
  const { publicUrl, issuers } = snapshot.config
  // An outbound listener signs in nowhere, and anyone else would learn which server has moved, and where to.
  const resource = !wire.header(BY_NAME) && protocol.binding.resource
  const metadata = resource ? `, resource_metadata="${metadataUrl(publicUrl, wire)}"` : ''
  if (reason === 'missing_scope') {
    const needed = asIssued(caller?.token && issuers[caller.token.issuer], fields.scopes ?? [])
    return `Bearer error="insufficient_scope", scope="${needed.join(' ')}"${metadata}`
  }
  if (reason !== 'unauthenticated') return undefined
  if (fields.challenge === 'invalid_dpop_proof') {
    return `DPoP error="invalid_dpop_proof", algs="${ASYMMETRIC_ALGORITHMS.join(' ')}"${metadata}`
  }
  const error = fields.challenge ? `, error="${fields.challenge}"` : ''
  const scopes = resource && adviceAt(snapshot, keys, wire.path, Date.now())?.scopes.join(' ')
  return `Bearer realm="hopward"${error}${scopes ? `, scope="${scopes}"` : ''}${metadata}`
}
