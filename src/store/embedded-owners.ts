import { asBinary, type Database, type RootDatabase } from 'lmdb'
import { addMissing, everyKey } from './embedded-tables.js'
import type { Journal } from './journal.js'
import { lastUseOf } from './last-use.js'
import type { RecentWrites } from './recent-writes.js'
import { idKey, type ListedTask, newestFirst, type OwnedId, type OwnerRecord, parseIdKey } from './store.js'

/** The others are few, and may be removed soon, which would have to wait for a merge. */
const isForJournal = ({ kind }: OwnedId) => kind === 'task' || kind === 'context'

/** The records, and each owner's list of tasks, from LMDB and its journal together. */
export class EmbeddedOwners {
  readonly #records: Database<OwnerRecord, string>
  readonly #tasksByOwner: Database<true, [agent: string, owner: string, createdAt: number, id: string]>

  constructor(
    root: RootDatabase,
    private readonly journal: Journal,
  ) {
    this.#records = root.openDB({ name: 'holdings' })
    this.#tasksByOwner = root.openDB({ name: 'tasksByOwner' })
  }

  async get(owned: OwnedId): Promise<OwnerRecord | undefined> {
    const key = idKey(owned)
    const record = this.read(key)
    const confirming = record && this.journal.confirm(key)
    if (confirming) await confirming
    return record
  }

  /** What it gives may not be on the disk yet. */
  read(key: string): OwnerRecord | undefined {
    const { live } = this.journal
    const stored = this.#records.get(key)
    if (stored) return stored
    for (const { writes } of live) {
      const json = writes.records.get(key)
      if (json) return JSON.parse(json)
    }
    return undefined
  }

  claim(owned: OwnedId, record: OwnerRecord): Promise<OwnerRecord> {
    if (!isForJournal(owned)) return this.journal.locked(() => this.claimNow(owned, record))
    let standing: OwnerRecord | undefined
    const adding = this.journal.add((writes) => {
      const key = idKey(owned)
      standing = this.read(key)
      return standing ? '' : writes.addRecord(owned, record, key)
    })
    return adding.then(() => standing ?? record)
  }

  /** A part of a transaction, for an id that is not a task's. What the journal has is copied, since it may be unsynced. */
  claimNow(owned: OwnedId, record: OwnerRecord): OwnerRecord {
    const standing = this.read(idKey(owned)) ?? record
    addMissing(this.#records, idKey(owned), standing)
    return standing
  }

  update(owned: OwnedId, change: (record: OwnerRecord) => OwnerRecord): Promise<void> {
    return this.journal.locked(() => {
      // Nobody has been told of it yet, and a crash could leave a task with its record but off its list.
      if (this.journal.isUnsynced(idKey(owned))) return
      const record = this.read(idKey(owned))
      const changed = record && change(record)
      if (changed && changed !== record) this.#records.put(idKey(owned), changed)
    })
  }

  remove(owned: OwnedId, record: OwnerRecord): Promise<void> {
    return this.#remove(owned, () => {
      const standing = this.#records.get(idKey(owned))
      if (standing?.owner !== record.owner || lastUseOf(standing) !== lastUseOf(record)) return
      this.#records.remove(idKey(owned))
      if (owned.kind === 'task') this.#tasksByOwner.remove([owned.agent, record.owner, standing.createdAt, owned.id])
    })
  }

  unlist(owned: OwnedId, { owner, createdAt }: OwnerRecord): Promise<void> {
    return this.#remove(owned, () => this.#tasksByOwner.remove([owned.agent, owner, createdAt, owned.id]))
  }

  async *entries(kind?: OwnedId['kind']): AsyncGenerator<[OwnedId, OwnerRecord]> {
    const keys = this.journal.live.flatMap(({ writes }) => [...writes.records.keys()])
    const recent = kind ? keys.filter((key) => key.startsWith(`${kind} `)) : keys
    // `!` is the character after the space.
    const range = kind && { start: `${kind} `, end: `${kind}!` }
    for (const [key, record] of everyKey(this.#records, recent, (key) => this.read(key), range))
      yield [parseIdKey(key), record]
  }

  tasksOf(agent: string, owner: string, limit: number, after?: ListedTask): ListedTask[] {
    const recent = this.#unmerged(agent, owner)
      .filter((task) => !after || newestFirst(after, task) < 0)
      .sort((a, b) => b.createdAt - a.createdAt)
    const oldest = recent[limit - 1]?.createdAt ?? 0
    const start = after ? [agent, owner, after.createdAt, after.id] : [agent, owner, Number.MAX_SAFE_INTEGER]
    const range = { start, end: [agent, owner], reverse: true, exclusiveStart: true, limit }
    return [...this.#tasksByOwner.getKeys(range)]
      .map(([, , createdAt, id]) => ({ id, createdAt }))
      .concat(recent.filter(({ createdAt }) => createdAt >= oldest))
      .sort(newestFirst)
      .slice(0, limit)
  }

  countTasks(agent: string, owner: string): number {
    const { length } = this.#unmerged(agent, owner)
    return (
      length + this.#tasksByOwner.getKeysCount({ start: [agent, owner], end: [agent, owner, Number.MAX_SAFE_INTEGER] })
    )
  }

  /** In the order of the keys, so that each commit touches one stretch of the tree. */
  *copy({ records, tasks }: RecentWrites): Generator<void> {
    for (const key of [...records.keys()].sort())
      yield addMissing(this.#records, key, asBinary(Buffer.from(records.get(key) ?? '')) as unknown as OwnerRecord)
    for (const [agent, owners] of tasks)
      for (const [owner, listed] of owners)
        for (const { createdAt, id } of listed)
          yield addMissing(this.#tasksByOwner, [agent, owner, createdAt, id], true)
  }

  /** A merge copies each list from its start. */
  #unmerged(agent: string, owner: string): ListedTask[] {
    return this.journal.live.flatMap(({ writes }) => {
      const listed = writes.tasks.get(agent)?.get(owner) ?? []
      const first = listed.findIndex(
        ({ createdAt, id }) => !this.#tasksByOwner.doesExist([agent, owner, createdAt, id]),
      )
      return first < 0 ? [] : listed.slice(first)
    })
  }

  #remove(owned: OwnedId, removal: () => void): Promise<void> {
    return this.journal.remove(({ records }) => records.has(idKey(owned)), removal)
  }
}
