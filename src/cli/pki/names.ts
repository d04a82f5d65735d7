// Turns what a user types into SPIFFE IDs, file names and host names, or says what is wrong with it.
import { isIP } from 'node:net'
import { AGENT_NAME } from '../../core/names.js'
import { parseSpiffeId, TRUST_DOMAIN } from '../../core/spiffe-id.js'
import { quote } from '../../core/text.js'

const DNS_LABEL = /^[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?$/i

export interface Workload {
  id: string
  /** Its files' path inside the folder, without `.pem` or `.key`. */
  stem: string
}

export function checkTrustDomain(trustDomain: string): void {
  // It also names the authority's files, which `..` would put outside the folder.
  if (!TRUST_DOMAIN.test(trustDomain) || trustDomain.startsWith('.')) {
    throw new Error(`${quote(trustDomain)} is not a trust domain: use a lower-case name such as corp.example`)
  }
}

export function checkHost(host: string): void {
  if (!isIP(host) && !host.split('.').every((label) => DNS_LABEL.test(label))) {
    throw new Error(`${quote(host)} is not a host name or an IP address`)
  }
}

/** `tenant/agent` gets the ID that Kubernetes meshes give to service account `agent` in namespace `tenant`. */
export function workloadFor(name: string, trustDomain: string): Workload {
  const prefix = `spiffe://${trustDomain}/`
  if (AGENT_NAME.test(name)) return { id: `${prefix}ns/${name.replace('/', '/sa/')}`, stem: name }
  if (!parseSpiffeId(name)) {
    throw new Error(
      `${quote(name)} is neither tenant/agent nor a SPIFFE ID, such as retail/storefront; each part takes letters, digits and . _ -`,
    )
  }
  if (!name.startsWith(prefix)) {
    throw new Error(`${quote(name)} must start with ${prefix}; --trust-domain chooses another domain`)
  }
  return { id: name, stem: name.slice(prefix.length).replace(/^ns\/([^/]+)\/sa\/([^/]+)$/, '$1/$2') }
}
