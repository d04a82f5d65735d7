import { entry } from '../core/collections.js'
import { idKey, type ListedTask, type OwnedId, type OwnerRecord, parseIdKey } from './store.js'

export type Raised = number | [raisedAt: number, expiresAt: number]

/** What one segment of the journal holds. A line is a key and a record, or a flag and when it was raised. */
export class RecentWrites {
  /** As JSON, by `idKey`. */
  readonly records = new Map<string, string>()
  /** By agent and owner, in the order of the journal. */
  readonly tasks = new Map<string, Map<string, ListedTask[]>>()
  readonly flags = new Map<string, Raised>()
  /** The keys and flags that this process has added, and has yet to sync. */
  readonly unsynced: string[] = []

  /** Gives the line for the journal, as `addFlag` does. */
  addRecord(owned: OwnedId, record: OwnerRecord, key = idKey(owned)): string {
    const json = JSON.stringify(record)
    this.records.set(key, json)
    this.unsynced.push(key)
    if (owned.kind === 'task') {
      const owners = entry(this.tasks, owned.agent, () => new Map())
      // Cut from the key, since the id itself may keep a whole reply in memory.
      entry(owners, record.owner, () => []).push({ id: key.slice(-owned.id.length), createdAt: record.createdAt })
    }
    return `[${JSON.stringify(key)},${json}]\n`
  }

  addFlag(flag: string, raised: Raised): string {
    this.flags.set(flag, raised)
    this.unsynced.push(flag)
    return `[${JSON.stringify(flag)},${JSON.stringify(raised)}]\n`
  }

  replay(line: string): void {
    const [key, value] = JSON.parse(line) as [string, OwnerRecord | Raised]
    if (typeof value === 'number' || Array.isArray(value)) this.addFlag(key, value)
    else this.addRecord(parseIdKey(key), value, key)
    this.unsynced.pop()
  }

  /** Takes back all but the first `count` unsynced ones. */
  undo(count: number): void {
    for (const key of this.unsynced.splice(count)) {
      const json = this.records.get(key)
      const { kind, agent } = parseIdKey(key)
      if (json && kind === 'task') this.tasks.get(agent)?.get(JSON.parse(json).owner)?.pop()
      if (!this.records.delete(key)) this.flags.delete(key)
    }
  }
}
