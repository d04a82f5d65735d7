import type { Config } from '../../config/schema.js'
import type { Log } from '../../core/log.js'
import { isLoopback } from '../../core/net/address.js'
import { suggest } from '../../core/text.js'
import type { Policy } from '../../policy/model.js'

/** Warnings only: one policy may serve many gateways, and what is unmatched is simply never allowed. */
export function reportMismatches(config: Config, policy: Policy, log: Log): void {
  const { hostname, port } = new URL(config.publicUrl)
  if (!config.mesh && isLoopback(hostname) && port !== '' && Number(port) !== config.listen.port) {
    log('warn', 'publicUrl names another port than listen, and cards will send callers there')
  }
  for (const target of Object.keys(config.upstreams)) {
    if (policy.parties.has(target)) continue
    const hint = suggest(target, policy.parties.keys())
    log('warn', 'an upstream is not in the policy, so nobody can reach it', { target, hint })
  }
  const issuers = new Set([...policy.parties.values()].map(({ identity }) => identity.oauth?.issuer))
  for (const issuer of issuers) {
    if (issuer === undefined || Object.hasOwn(config.issuers, issuer)) continue
    const hint = suggest(issuer, Object.keys(config.issuers))
    log('warn', 'the policy names an issuer that is not configured, so its agents cannot call', { issuer, hint })
  }
}
