import { type Config, hasBundle } from '../../config/schema.js'
import { parseSpiffeId } from '../../core/spiffe-id.js'
import { hasCurrentRoot } from '../../identity/spiffe/svid.js'
import type { Trust } from '../../identity/spiffe/trust.js'
import type { Policy } from '../../policy/model.js'

/** Why the bundles leave this gateway of no use. While an agent can call without the bad ones, it is still of use. */
export function bundleFault(config: Config, policy: Policy, trust: Trust, now: number): string | undefined {
  const { mesh, jwtSvids } = config
  // These headers carry no certificate to check.
  if (mesh?.header === 'xfcc' || mesh?.header === 'linkerd') return undefined
  const vouches = (domain: string) => {
    if (mesh && !hasBundle(config, domain)) return true
    const bundle = trust.bundles.current.get(domain)
    return bundle && (hasCurrentRoot(bundle, now) || (jwtSvids && bundle.jwtKeys.size > 0))
  }
  const fault = (domains: Iterable<string>) => `no bundle of ${[...domains].join(' or ')} holds a CA that is valid now`

  // Another replica's Workload API may be sound, so this one steps aside whoever else could call.
  if (trust.svidDomain && !vouches(trust.svidDomain)) return fault([trust.svidDomain])

  // One that only makes its agents' calls has no callers to verify.
  if (Object.keys(config.upstreams).length === 0 && Object.keys(config.outbound).length > 0) return undefined

  const failing = new Set<string>()
  for (const { identity } of policy.parties.values()) {
    if (!Object.values(identity).some(Boolean)) continue
    const domain = parseSpiffeId(identity.spiffe ?? '')?.trustDomain
    if (!domain || (!failing.has(domain) && vouches(domain))) return undefined
    failing.add(domain)
  }
  return failing.size > 0 ? fault(failing) : undefined
}
