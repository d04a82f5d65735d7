import { throughOutage } from '../store/outage.js'
import type { OwnerRecord, Store } from '../store/store.js'
import type { Owner } from './owner.js'
import { revokedAmong } from './state.js'
import { ancestryOf, callerWorkOf, sendOf, type Ticket } from './ticket.js'

/** What is stored for an MCP task that an allowed call makes. `onward` is that call's ticket. */
export const taskRecord = (owner: Owner, onward: Ticket): OwnerRecord => ({
  owner: owner.key,
  createdAt: Date.now(),
  skill: onward.links.at(-1)?.skill,
  chainId: onward.chainId,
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

  async isRevoked({ chainId, above }: OwnerRecord): Promise<boolean> {
    return chainId !== undefined && (await revokedAmong(this.store, [chainId, ...(above?.chains ?? [])])).length > 0
  }

  /** False if the id already stands for a task of another owner or tool. */
  async adopt(id: string, record: OwnerRecord): Promise<boolean> {
    const { owner, skill } = await throughOutage(this.store, () =>
      this.store.claim({ kind: 'task', agent: this.server, id }, record),
    )
    return owner === record.owner && skill === record.skill
  }
}
