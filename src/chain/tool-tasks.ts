import { throughOutage } from '../store/outage.js'
import type { OwnerRecord, Store } from '../store/store.js'
import type { KeySet } from './key-set.js'
import type { Owner } from './owner.js'
import { personKey } from './person.js'
import { revocationFlags } from './state.js'
import { ancestryOf, callersIn, callerWorkOf, sendOf, type Ticket } from './ticket.js'

/** The calls that led to a task's own, and whom they were for. */
export interface Provenance extends Pick<Ticket, 'origin' | 'person'> {
  readonly upstream: readonly string[]
  readonly links: readonly (string | null)[]
}

const PROVENANCE = 'provenance/1'

/** Sealed, so that the store and its exports name no person. */
function sealProvenance(keys: KeySet, onward: Ticket): string | undefined {
  const { origin, person } = onward
  const links = onward.links.slice(0, -1).map(({ skill }) => skill ?? null)
  const provenance: Provenance = { origin, person, upstream: callersIn(onward).slice(0, -1), links }
  return links.length > 0 ? keys.seal(PROVENANCE, provenance, Date.now()) : undefined
}

export const provenanceOf = (keys: KeySet, { provenance }: OwnerRecord) =>
  provenance === undefined ? undefined : keys.open<Provenance>(PROVENANCE, provenance)

/** What is stored for an MCP task that an allowed call makes. `onward` is that call's ticket. */
export const taskRecord = (owner: Owner, onward: Ticket, keys: KeySet): OwnerRecord => ({
  owner: owner.key,
  createdAt: Date.now(),
  skill: onward.links.at(-1)?.skill,
  chainId: onward.chainId,
  person: onward.person && personKey(onward.origin.issuer ?? '', onward.person.subject),
  provenance: sealProvenance(keys, onward),
  cutoff: onward.cutoff,
  startedBy: callerWorkOf(onward),
  above: ancestryOf(onward),
  work: sendOf(onward),
})

/** The records of one MCP server's tasks. A server holds no ticket, so these have no ends to track, as `Tasks` have. */
export class ToolTasks {
  constructor(
    private readonly store: Store,
    private readonly server: string,
  ) {}

  recordOf(id: string): Promise<OwnerRecord | undefined> {
    return this.store.get({ kind: 'task', agent: this.server, id })
  }

  async isRevoked({ chainId, above, cutoff, person }: OwnerRecord): Promise<boolean> {
    if (chainId === undefined) return false
    const { raised } = await this.store.transact({ flags: revocationFlags({ chainId, above, cutoff }, person) })
    return raised.size > 0
  }

  /** False if the id already stands for a task of another owner or tool. */
  async adopt(id: string, record: OwnerRecord): Promise<boolean> {
    const { owner, skill } = await throughOutage(this.store, () =>
      this.store.claim({ kind: 'task', agent: this.server, id }, record),
    )
    return owner === record.owner && skill === record.skill
  }
}
