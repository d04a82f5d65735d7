import type { Config } from '../../config/schema.js'
import { formatSize } from '../../config/sizes.js'
import type { Log } from '../../core/log.js'
import { isLoopback } from '../../core/net/address.js'
import { quote, suggest } from '../../core/text.js'
import { profileOf } from '../../identity/oauth/profiles.js'
import type { Policy } from '../../policy/model.js'
import { observedParties } from '../../policy/observe.js'
import { agentsIssuers, unvouchedSets } from '../../policy/people.js'
import { ANY_CLIENT } from '../../policy/token-agents.js'
import { reportMissingEngines } from '../engines/mismatches.js'
import { reportApprovalMismatches } from './approval-mismatches.js'
import { reportOutboundMismatches } from './outbound-mismatches.js'

/** Throws if the policy would let in every customer of a provider, or people whom it means to ban. */
export function checkIssuers(config: Config, policy: Policy): void {
  const problem = sharedAnyClients(config, policy)[0] ?? vainBan(config, policy)
  if (problem) throw new Error(problem)
}

/** Describes the first ban that would stop nobody. An issuer that an agent vouches for may be another gateway's. */
export function vainBan({ issuers }: Config, policy: Policy): string | undefined {
  const set = unvouchedSets(policy, Date.now()).find(({ issuer }) => !Object.hasOwn(issuers, issuer))
  if (!set) return undefined
  const { name, place, issuer } = set
  const fix = suggest(issuer, Object.keys(issuers)) ?? 'name an entry under issuers, or remove the ban'
  return `${place.file}:${place.line}: a ban on ${name} stops nobody, as there is no issuer ${quote(issuer)}: ${fix}`
}

function sharedAnyClients({ issuers }: Config, { parties }: Policy): string[] {
  return [...parties.values()].flatMap(({ name, place, identity: { oauth } }) => {
    const issuer = oauth?.client === ANY_CLIENT && Object.hasOwn(issuers, oauth.issuer) && issuers[oauth.issuer]
    if (!issuer || !profileOf(issuer).shared) return []
    const cause = `${name} has client "*", and anyone can make a client at an issuer with the ${issuer.profile} profile`
    return `${place.file}:${place.line}: ${cause}: name the client`
  })
}

/** Warnings only: one policy may serve many gateways, and what is unmatched is simply never allowed. */
export function reportMismatches(config: Config, policy: Policy, log: Log): void {
  const { hostname, port } = new URL(config.publicUrl)
  if (!config.mesh && isLoopback(hostname) && port !== '' && Number(port) !== config.listen.port) {
    log('warn', 'publicUrl names another port than listen, and cards will send callers there')
  }
  const { maxBufferedBytes, maxReplyBytes } = config.limits
  if (maxBufferedBytes < 3 * maxReplyBytes) {
    const hint = `raise it to ${formatSize(3 * maxReplyBytes)}, or lower maxReplyBytes`
    log('warn', 'limits.maxBufferedBytes is under three times maxReplyBytes, so large replies can overrun it', { hint })
  }
  for (const target of Object.keys(config.upstreams)) {
    if (policy.parties.has(target)) continue
    const hint = suggest(target, policy.parties.keys())
    log('warn', 'an upstream is not in the policy, so nobody can reach it', { target, hint })
  }
  const targets = observedParties(policy).map(({ name }) => name)
  if (targets.length > 0) {
    log('warn', "unsafeObserve lets their own tenant's chains call these targets without a rule", { targets })
  }
  reportOutboundMismatches(config, policy, log)
  reportMissingEngines(config, policy, log)
  reportApprovalMismatches(config, policy, log)
  for (const issuer of agentsIssuers(policy)) {
    if (Object.hasOwn(config.issuers, issuer)) continue
    const hint = suggest(issuer, Object.keys(config.issuers))
    log('warn', 'the policy names an issuer that is not configured, so its agents cannot call', { issuer, hint })
  }
  for (const { name, issuer } of policy.people.sets.values()) {
    if (Object.hasOwn(config.issuers, issuer)) continue
    const hint = suggest(issuer, Object.keys(config.issuers))
    log('warn', 'a set of people names an issuer that is not configured, so nobody is in it', {
      set: name,
      issuer,
      hint,
    })
  }
  // A reload is not held up by this, since it may bring an urgent deny too.
  for (const error of sharedAnyClients(config, policy)) log('error', 'an agent matches no token', { error })
}
