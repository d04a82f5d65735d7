import { entryFor } from '../policy/lookup.js'
import type { Policy } from '../policy/model.js'
import { observedParties, withUnlisted } from '../policy/observe.js'

/**
 * The policy with an entry of its own for each unlisted tool that `other` lists. A diff then sees that listing a tool
 * of an observed server gains nothing, and that dropping its entry drops the entry's guards.
 */
export function withToolsOf(policy: Policy, other: Policy): Policy {
  const servers = observedParties(policy).filter(({ kind }) => kind === 'server')
  if (servers.length === 0) return policy
  const parties = new Map(policy.parties)
  for (const server of servers) {
    const theirs = [...(other.parties.get(server.name)?.skills.values() ?? [])]
    const unlisted = theirs.filter(({ id }) => !server.skills.has(id) && entryFor(server, id))
    parties.set(server.name, withUnlisted(server, unlisted))
  }
  return { ...policy, parties }
}
