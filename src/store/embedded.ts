import { mkdirSync } from 'node:fs'
import { type Database, open, type RootDatabase } from 'lmdb'
import type { Log } from '../core/log.js'
import { errorMessage } from '../core/text.js'
import {
  type Counter,
  embeddedPath,
  type Handle,
  type Holding,
  handleKey,
  parseHandleKey,
  STORE_FORMAT,
  type Store,
  StoreError,
} from './store.js'

const SWEEP_MS = 60_000
const SWEEP_BATCH = 5000
const PROBE_MS = 1000
/** More than a few pages, so that it fails on a disk that is still full. */
const PROBE = ' '.repeat(256 * 1024)

const OPTIONS = {
  encoding: 'json',
  // With overlapping sync, a write would be acknowledged before it is on disk.
  overlappingSync: false,
  // The library's own batches have a promise that nobody holds, so a failed commit would end the process.
  eventTurnBatching: false,
  txnStartThreshold: 1000,
  // Every commit rewrites the free pages held in memory, and a bulk write leaves tens of thousands.
  maxFreeSpaceToLoad: 1000,
  maxFreeSpaceToRetain: 1500,
} as const

/** One LMDB file. Writes of the same moment share a commit, off the event loop. */
export class EmbeddedStore implements Store {
  error: string | undefined
  readonly #meta: Database<number | string, string>
  readonly #rates = new Map<string, { expiresAt: number; count: number }>()
  #prober: NodeJS.Timeout | undefined
  readonly #root: RootDatabase
  readonly #holdings: Database<Holding, string>
  readonly #tasksByOwner: Database<true, [agent: string, owner: string, createdAt: number, id: string]>
  readonly #counters: Database<number, [expiresAt: number, name: string]>
  readonly #sweeper: NodeJS.Timeout

  constructor(
    dataDir: string,
    private readonly log: Log,
  ) {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 })
    const path = embeddedPath(dataDir)
    this.#root = open({ path, ...OPTIONS })
    this.#meta = this.#root.openDB({ name: 'meta' })
    const format = this.#meta.get('format')
    if (format === undefined) this.#meta.putSync('format', STORE_FORMAT)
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
    return this.#holdings.get(handleKey(handle))
  }

  async claim(handle: Handle, holding: Holding): Promise<Holding> {
    const key = handleKey(handle)
    const claiming = this.#holdings.ifNoExists(key, () => {
      this.#holdings.put(key, holding)
      if (handle.kind === 'task')
        this.#tasksByOwner.put([handle.agent, holding.owner, holding.createdAt, handle.id], true)
    })
    const standing = (await this.#committed(claiming)) ? holding : this.#holdings.get(key)
    if (!standing) throw new StoreError('a record was removed while it was being claimed')
    return standing
  }

  async amend(handle: Handle, holding: Holding): Promise<void> {
    const key = handleKey(handle)
    await this.#committed(
      this.#root.transaction(() => this.#holdings.doesExist(key) && void this.#holdings.put(key, holding)),
    )
  }

  async remove(handle: Handle, { owner, createdAt }: Holding): Promise<void> {
    const removing = this.#root.transaction(() => {
      const standing = this.#holdings.get(handleKey(handle))
      if (standing?.owner !== owner || standing.createdAt !== createdAt) return
      this.#holdings.remove(handleKey(handle))
      if (handle.kind === 'task') this.#tasksByOwner.remove([handle.agent, owner, createdAt, handle.id])
    })
    await this.#committed(removing)
  }

  async *entries(): AsyncGenerator<[Handle, Holding]> {
    // Without a snapshot, so that a long walk does not keep freed pages from being reused.
    for (const { key, value } of this.#holdings.getRange({ snapshot: false })) yield [parseHandleKey(key), value]
  }

  async tasksOf(agent: string, owner: string, limit: number): Promise<string[]> {
    const range = { start: [agent, owner, 0], end: [agent, owner, Number.MAX_SAFE_INTEGER], limit }
    return [...this.#tasksByOwner.getKeys(range)].map(([, , , id]) => id)
  }

  spend({ name, expiresAt }: Counter, limit: number): Promise<boolean> {
    const spending = this.#counters.transaction(() => {
      const count = this.#counters.get([expiresAt, name]) ?? 0
      if (count < limit) this.#counters.put([expiresAt, name], count + 1)
      return count < limit
    })
    return this.#committed(spending)
  }

  async count({ name, expiresAt }: Counter, limit: number): Promise<boolean> {
    const key = `${expiresAt} ${name}`
    const count = this.#rates.get(key)?.count ?? 0
    if (count < limit) this.#rates.set(key, { expiresAt, count: count + 1 })
    return count < limit
  }

  async spent({ name, expiresAt }: Counter): Promise<number> {
    return this.#counters.get([expiresAt, name]) ?? 0
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper)
    clearTimeout(this.#prober)
    await this.#root.close()
  }

  #committed<T>(write: Promise<T>): Promise<T> {
    return write.catch(async (error: Error & { commitError?: Promise<never> }) => {
      const cause = errorMessage((await error.commitError?.catch((inner: unknown) => inner)) ?? error)
      if (!this.error) {
        this.log('error', 'the store is down, so calls that need it are refused', { error: cause })
        this.#probeLater()
      }
      this.error = cause
      throw new StoreError(cause)
    })
  }

  #probeLater(): void {
    const recovered = () => {
      this.error = undefined
      this.log('info', 'the store is up')
      return this.#committed(this.#meta.remove('probe')).catch(() => {})
    }
    const probe = () => this.#committed(this.#meta.put('probe', PROBE)).then(recovered, () => this.#probeLater())
    this.#prober = setTimeout(probe, PROBE_MS).unref()
  }

  async #sweep(): Promise<void> {
    for (const [key, { expiresAt }] of this.#rates) if (expiresAt < Date.now()) this.#rates.delete(key)
    // A call judged just before its chain ended may still be on its way to spend.
    const range = { end: [Date.now() - SWEEP_MS], limit: SWEEP_BATCH }
    let expired: [number, string][]
    do {
      expired = [...this.#counters.getKeys(range)]
      await this.#committed(Promise.all(expired.map((key) => this.#counters.remove(key))))
    } while (expired.length === SWEEP_BATCH)
  }
}
