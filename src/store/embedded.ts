import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { type Database, open, type RootDatabase } from 'lmdb'
import { type Counter, type Handle, type Holding, STORE_FORMAT, type Store } from './store.js'

const SWEEP_MS = 60_000
const SWEEP_BATCH = 5000

const keyOf = ({ kind, agent, id }: Handle) => `${kind} ${agent} ${id}`

/** One LMDB file. Writes of the same moment share a commit, off the event loop. */
export class EmbeddedStore implements Store {
  readonly #root: RootDatabase
  readonly #holdings: Database<Holding, string>
  readonly #tasksByOwner: Database<true, [agent: string, owner: string, createdAt: number, id: string]>
  readonly #counters: Database<number, [expiresAt: number, name: string]>
  readonly #sweeper: NodeJS.Timeout

  constructor(dataDir: string) {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 })
    const path = join(dataDir, 'owners.mdb')
    // With overlapping sync, a write would be acknowledged before it is on disk.
    this.#root = open({ path, encoding: 'json', overlappingSync: false })
    const meta = this.#root.openDB<number, string>({ name: 'meta' })
    const format = meta.get('format')
    if (format === undefined) meta.putSync('format', STORE_FORMAT)
    else if (format !== STORE_FORMAT) {
      void this.#root.close()
      throw new Error(`${path} has store format ${format}, and this release reads format ${STORE_FORMAT}`)
    }
    this.#holdings = this.#root.openDB({ name: 'holdings' })
    this.#tasksByOwner = this.#root.openDB({ name: 'tasksByOwner' })
    this.#counters = this.#root.openDB({ name: 'counters' })
    // A failed sweep is harmless, and the next one covers it.
    this.#sweeper = setInterval(() => this.#sweep().catch(() => {}), SWEEP_MS).unref()
  }

  async get(handle: Handle): Promise<Holding | undefined> {
    return this.#holdings.get(keyOf(handle))
  }

  async claim(handle: Handle, holding: Holding): Promise<Holding> {
    const key = keyOf(handle)
    const stored = await this.#holdings.ifNoExists(key, () => {
      this.#holdings.put(key, holding)
      if (handle.kind === 'task')
        this.#tasksByOwner.put([handle.agent, holding.owner, holding.createdAt, handle.id], true)
    })
    const standing = stored ? holding : this.#holdings.get(key)
    if (!standing) throw new Error('the store lost a record while it was being claimed')
    return standing
  }

  async amend(handle: Handle, holding: Holding): Promise<void> {
    await this.#holdings.put(keyOf(handle), holding)
  }

  async tasksOf(agent: string, owner: string, limit: number): Promise<string[]> {
    const range = { start: [agent, owner, 0], end: [agent, owner, Number.MAX_SAFE_INTEGER], limit }
    return [...this.#tasksByOwner.getKeys(range)].map(([, , , id]) => id)
  }

  spend({ name, expiresAt }: Counter, limit: number): Promise<boolean> {
    return this.#counters.transaction(() => {
      const count = this.#counters.get([expiresAt, name]) ?? 0
      if (count < limit) this.#counters.put([expiresAt, name], count + 1)
      return count < limit
    })
  }

  async spent({ name, expiresAt }: Counter): Promise<number> {
    return this.#counters.get([expiresAt, name]) ?? 0
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper)
    await this.#root.close()
  }

  async #sweep(): Promise<void> {
    // A call judged just before its chain ended may still be on its way to spend.
    const range = { end: [Date.now() - SWEEP_MS], limit: SWEEP_BATCH }
    let expired: [number, string][]
    do {
      expired = [...this.#counters.getKeys(range)]
      await Promise.all(expired.map((key) => this.#counters.remove(key)))
    } while (expired.length === SWEEP_BATCH)
  }
}
