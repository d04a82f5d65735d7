// What anyone may learn of how to get a token for an MCP address.
import type { KeySet } from '../chain/key-set.js'
import { entry } from '../core/collections.js'
import { tenantOf } from '../core/names.js'
import { sha256 } from '../core/text.js'
import type { Party } from '../policy/model.js'
import { NO_ADVICE, oauthCallers, type TokenAdvice, tokenAdvice } from '../protocols/mcp/token-advice.js'
import { serverNameAt } from './route.js'
import type { Snapshot } from './snapshot.js'

/** The servers of one snapshot, until its next rule expires. */
class Directory {
  readonly until: number
  readonly #byTenant = new Map<string, Map<string, Party>>()
  readonly #advice = new Map<Party, TokenAdvice>()
  readonly #callers: readonly Party[]

  constructor(
    private readonly snapshot: Snapshot,
    private readonly now: number,
  ) {
    const { policy, upstreams } = snapshot
    this.until = policy.rules.reduce((next, { until }) => (until > now ? Math.min(next, until) : next), Infinity)
    this.#callers = oauthCallers(policy)
    for (const name of upstreams.keys()) {
      const party = policy.parties.get(name)
      if (party?.kind === 'server') entry(this.#byTenant, party.tenant, () => new Map()).set(name, party)
    }
  }

  /**
   * A name with no server answers as a real one of its tenant does, and a tenant with none as some other tenant.
   * The choice is keyed, so that a stranger cannot work it out and see where the answer differs.
   */
  adviceFor(name: string, keys: KeySet): TokenAdvice {
    const tenant = tenantOf(name)
    const servers = ownOrStandIn(this.#byTenant, tenant, keys.digest(`stand-in tenant ${tenant}`))
    const server = servers && ownOrStandIn(servers, name, keys.digest(`stand-in server ${name}`))
    if (!server) return NO_ADVICE
    const { config, policy } = this.snapshot
    return entry(this.#advice, server, () => tokenAdvice(config, policy, this.#callers, server, this.now))
  }
}

/** Rendezvous hashing, so that a new server changes few answers. It runs for real names too, to take as long. */
function ownOrStandIn<T>(all: ReadonlyMap<string, T>, name: string, seed: string): T | undefined {
  let best = { score: '', name }
  for (const other of all.keys()) {
    const score = sha256(seed + other)
    if (score > best.score) best = { score, name: other }
  }
  return all.get(name) ?? all.get(best.name)
}

const directories = new WeakMap<Snapshot, Directory>()

/** Undefined where no MCP server could be. */
export function adviceAt(snapshot: Snapshot, keys: KeySet, path: string, now: number): TokenAdvice | undefined {
  const name = serverNameAt(snapshot, path)
  if (name === undefined) return undefined
  let directory = directories.get(snapshot)
  if (!directory || now >= directory.until) {
    directory = new Directory(snapshot, now)
    directories.set(snapshot, directory)
  }
  return directory.adviceFor(name, keys)
}
