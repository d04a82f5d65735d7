import type { OutboundConfig } from '../../config/outbound-schema.js'
import type { Config } from '../../config/schema.js'
import type { Log } from '../../core/log.js'
import { suggest } from '../../core/text.js'
import type { Policy } from '../../policy/model.js'
import type { Identity } from '../../policy/schema.js'

/** The keys that would give this entry what its agent's identity needs. */
function lacking({ mesh, workloadApi }: Config, { tls, oauth, headers }: OutboundConfig, identity: Identity): string[] {
  const hasAuthorization = Boolean(oauth ?? headers.authorization)
  return [
    // The header may hold a JWT-SVID.
    identity.spiffe && !tls && !mesh && !workloadApi && (identity.oauth || !headers.authorization) && 'tls',
    identity.oauth && !identity.oauth.forPeople && !hasAuthorization && 'oauth',
    identity.apiKey && !headers['x-api-key'] && 'headers.x-api-key',
    identity.basic && !headers.authorization && 'headers.authorization',
  ].filter((key) => typeof key === 'string')
}

/** Warns of `outbound` and `peers` entries through which no call could be allowed. */
export function reportOutboundMismatches(config: Config, { parties }: Policy, log: Log): void {
  for (const [agent, entry] of Object.entries(config.outbound)) {
    const party = parties.get(agent)
    if (party?.kind !== 'agent') {
      const hint = party ? 'an MCP server makes no calls' : suggest(agent, parties.keys())
      log('warn', 'an outbound entry is for no agent in the policy', { agent, hint })
      continue
    }
    const keys = lacking(config, entry, party.identity)
    if (keys.length === 0) continue
    const hint = `add ${keys.join(' and ')}`
    log('warn', "an outbound entry lacks a credential that its agent's identity needs", { agent, hint })
  }
  for (const target of Object.keys(config.peers)) {
    if (!parties.has(target))
      log('warn', 'a peer is not in the policy', { target, hint: suggest(target, parties.keys()) })
  }
}
