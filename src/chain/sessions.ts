import { isUseDue, noteUse } from '../store/last-use.js'
import { throughOutage } from '../store/outage.js'
import { type Store, StoreError } from '../store/store.js'
import type { Owner } from './owner.js'

/**
 * The MCP sessions of one caller at one server. A session is its opener's from the start. A handshake need carry no
 * ticket, so the session gets its origin and tenants from the first call that shows them.
 */
export class Sessions {
  constructor(
    private readonly store: Store,
    private readonly server: string,
    private readonly owner: Owner,
  ) {}

  /** If so, that counts as a use of the session. */
  async isOpener(id: string): Promise<boolean> {
    const owned = { kind: 'session', agent: this.server, id } as const
    const record = await this.store.get(owned)
    if (!this.owner.alone.owns(record)) return false
    if (isUseDue(this.store, record)) noteUse(this.store, owned, record, { ...owned, kind: 'session-use' })
    return true
  }

  /** For whom the session is used so far. */
  async useOf(id: string): Promise<'nobody' | 'owner' | 'other'> {
    const record = await this.store.get(this.dedication(id).id)
    return !record ? 'nobody' : this.owner.owns(record) ? 'owner' : 'other'
  }

  /** The key of the owner for whom the session is used so far. */
  async userKey(id: string): Promise<string | undefined> {
    return (await this.store.get(this.dedication(id).id))?.owner
  }

  /** The claim that ties the session to this owner. */
  dedication(id: string) {
    const record = { owner: this.owner.key, createdAt: Date.now() }
    return { id: { kind: 'session-use', agent: this.server, id } as const, record, owners: this.owner.keys }
  }

  /** Stores the owner of a session that the server has just given out. False if it is someone else's. */
  claim(id: string, dedicate: boolean): Promise<boolean> {
    return throughOutage(this.store, () => this.#claim(id, dedicate))
  }

  /** For a session that its server has ended. */
  async forget(id: string): Promise<void> {
    try {
      // In this order, so that a session is never left free for another origin.
      for (const kind of ['session', 'session-use'] as const) {
        const owned = { kind, agent: this.server, id }
        // A use that is stored meanwhile keeps the record from being removed.
        for (let record = await this.store.get(owned); record; record = await this.store.get(owned))
          await this.store.remove(owned, record)
      }
    } catch (error) {
      // The caller must still hear that the session is over. The records are left to the retention.
      if (!(error instanceof StoreError)) throw error
    }
  }

  async #claim(id: string, dedicate: boolean): Promise<boolean> {
    const { store, server, owner } = this
    const opener = owner.alone
    const record = { owner: opener.key, createdAt: Date.now() }
    if (!opener.owns(await store.claim({ kind: 'session', agent: server, id }, record))) return false
    const use = this.dedication(id)
    return !dedicate || owner.owns(await store.claim(use.id, use.record))
  }
}
