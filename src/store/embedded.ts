import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { type Database, open, type RootDatabase } from 'lmdb'
import { exceeds, plus } from '../core/decimal.js'
import type { Log } from '../core/log.js'
import { errorMessage } from '../core/text.js'
import { isCutoff, parseFlag } from './cutoffs.js'
import { EmbeddedMarks } from './embedded-marks.js'
import { EmbeddedSums } from './embedded-sums.js'
import { EmbeddedValues } from './embedded-values.js'
import { StoreIdentity } from './identity.js'
import { lastUseOf } from './last-use.js'
import { isMarked } from './marks.js'
import { RateWindows } from './rate-windows.js'
import {
  type Counter,
  embeddedPath,
  type Flag,
  type Found,
  idKey,
  type ListedTask,
  LONGEST_USE_INTERVAL_MS,
  type OpenOptions,
  type OwnedId,
  type OwnerRecord,
  parseIdKey,
  STORE_FORMAT,
  type Store,
  StoreError,
  type Transaction,
  unreadableFormat,
} from './store.js'

const EXPIRING = 'flag '
const SWEEP_MS = 60_000
const SWEEP_BATCH = 5000
const PROBE_MS = 1000
/** More than a few pages, so that it fails on a disk that is still full. */
const PROBE = ' '.repeat(256 * 1024)

const OPTIONS = {
  encoding: 'json',
  maxDbs: 16,
  // With overlapping sync, a write would be acknowledged before it is on disk.
  overlappingSync: false,
  // The library's own batches have a promise that nobody holds, so a failed commit would end the process.
  eventTurnBatching: false,
  txnStartThreshold: 1000,
  // Every commit rewrites the free pages held in memory, and a bulk write leaves tens of thousands.
  maxFreeSpaceToLoad: 1000,
  maxFreeSpaceToRetain: 1500,
} as const

function isStopped(
  { counter, bearers = [], sums = [] }: Transaction,
  { unless, despiteLoss, unlessMarked = [], add = [] }: NonNullable<Transaction['writes']>,
  found: Found,
): boolean {
  return (
    (found.lost && !despiteLoss) ||
    found.claimedByOther ||
    found.usedUp ||
    (counter !== undefined && found.count >= counter.limit) ||
    unless.some((flag) => found.raised.has(flag)) ||
    unlessMarked.some((test) => isMarked(test, bearers, found.marks)) ||
    add.some(({ name, amount, max }) => exceeds(plus(found.sums[sums.indexOf(name)]?.amount ?? '0', amount), max))
  )
}

/** One LMDB file. Writes of the same moment share a commit, off the event loop. */
export class EmbeddedStore implements Store {
  error: string | undefined
  readonly full = undefined
  readonly isShared = false
  useInterval = LONGEST_USE_INTERVAL_MS
  readonly id: string
  readonly identity: StoreIdentity
  readonly format: number
  readonly values: EmbeddedValues
  readonly bearers: EmbeddedMarks
  readonly sums: EmbeddedSums
  readonly #meta: Database<number | string | string[], string>
  readonly #rates = new RateWindows()
  #prober: NodeJS.Timeout | undefined
  readonly #root: RootDatabase
  readonly #records: Database<OwnerRecord, string>
  readonly #tasksByOwner: Database<true, [agent: string, owner: string, createdAt: number, id: string]>
  readonly #flags: Database<number | [raisedAt: number, expiresAt: number], string>
  readonly #counters: Database<number, [expiresAt: number, name: string]>
  readonly #sweeper: NodeJS.Timeout

  constructor(
    dataDir: string,
    private readonly log: Log,
    { keepFormat, publicUrl }: OpenOptions = {},
  ) {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 })
    const path = embeddedPath(dataDir)
    this.#root = open({ path, ...OPTIONS })
    this.#meta = this.#root.openDB({ name: 'meta' })
    const format = this.#meta.get('format')
    const unreadable = format !== undefined && unreadableFormat(format)
    if (unreadable) {
      void this.#root.close()
      throw new Error(`${path} has ${unreadable}`)
    }
    this.identity = new StoreIdentity([publicUrl, resolve(path)], log)
    if (!keepFormat) this.#settleId(path)
    this.format = Number(this.#meta.get('format'))
    this.id = String(this.#meta.get('id'))
    this.#records = this.#root.openDB({ name: 'holdings' })
    this.#tasksByOwner = this.#root.openDB({ name: 'tasksByOwner' })
    this.#flags = this.#root.openDB({ name: 'flags' })
    this.#counters = this.#root.openDB({ name: 'counters' })
    this.values = new EmbeddedValues(this.#root, (write) => this.#committed(write))
    const atomically = <T>(step: () => T) => this.#committed(this.#root.transaction(step))
    this.bearers = new EmbeddedMarks(this.#root, atomically)
    this.sums = new EmbeddedSums(this.#root, atomically)
    // A failed sweep is harmless, and the next one covers it.
    this.#sweeper = setInterval(() => this.#sweep().catch(() => {}), SWEEP_MS).unref()
  }

  async get(owned: OwnedId): Promise<OwnerRecord | undefined> {
    return this.#records.get(idKey(owned))
  }

  async claim(owned: OwnedId, record: OwnerRecord): Promise<OwnerRecord> {
    const key = idKey(owned)
    const claiming = this.#records.ifNoExists(key, () => {
      this.#records.put(key, record)
      if (owned.kind === 'task') this.#tasksByOwner.put([owned.agent, record.owner, record.createdAt, owned.id], true)
    })
    const standing = (await this.#committed(claiming)) ? record : this.#records.get(key)
    if (!standing) throw new StoreError('a record was removed while it was being claimed')
    return standing
  }

  async update(owned: OwnedId, change: (record: OwnerRecord) => OwnerRecord): Promise<void> {
    const updating = this.#root.transaction(() => {
      const record = this.#records.get(idKey(owned))
      const changed = record && change(record)
      if (changed && changed !== record) this.#records.put(idKey(owned), changed)
    })
    await this.#committed(updating)
  }

  async remove(owned: OwnedId, record: OwnerRecord): Promise<void> {
    const { owner } = record
    const removing = this.#root.transaction(() => {
      const standing = this.#records.get(idKey(owned))
      if (standing?.owner !== owner || lastUseOf(standing) !== lastUseOf(record)) return
      this.#records.remove(idKey(owned))
      if (owned.kind === 'task') this.#tasksByOwner.remove([owned.agent, owner, standing.createdAt, owned.id])
    })
    await this.#committed(removing)
  }

  async *entries(kind?: OwnedId['kind']): AsyncGenerator<[OwnedId, OwnerRecord]> {
    // `!` is the character after the space.
    const range = kind && { start: `${kind} `, end: `${kind}!` }
    // Without a snapshot, so that a long walk does not keep freed pages from being reused.
    for (const { key, value } of this.#records.getRange({ ...range, snapshot: false })) yield [parseIdKey(key), value]
  }

  async tasksOf(agent: string, owner: string, limit: number, after?: ListedTask): Promise<ListedTask[]> {
    const start = after ? [agent, owner, after.createdAt, after.id] : [agent, owner, Number.MAX_SAFE_INTEGER]
    const range = { start, end: [agent, owner], reverse: true, exclusiveStart: true, limit }
    return [...this.#tasksByOwner.getKeys(range)].map(([, , createdAt, id]) => ({ id, createdAt }))
  }

  async countTasks(agent: string, owner: string): Promise<number> {
    return this.#tasksByOwner.getKeysCount({ start: [agent, owner], end: [agent, owner, Number.MAX_SAFE_INTEGER] })
  }

  async unlist({ agent, id }: OwnedId, { owner, createdAt }: OwnerRecord): Promise<void> {
    await this.#committed(this.#tasksByOwner.remove([agent, owner, createdAt, id]))
  }

  async transact(transaction: Transaction): Promise<Found> {
    const { counter, writes } = transaction
    if (!writes) return this.#read(transaction)
    const writing = this.#root.transaction(() => {
      const found = this.#read(transaction)
      if (isStopped(transaction, writes, found)) return found
      if (counter) this.#counters.put([counter.expiresAt, counter.name], found.count + 1)
      for (const flag of writes.raise) if (!this.#flags.doesExist(flag)) this.#flags.put(flag, Date.now())
      const { claim, add = [], use = [], marking, decision = '' } = writes
      if (claim && !this.#records.doesExist(idKey(claim.id))) this.#records.put(idKey(claim.id), claim.record)
      for (const addition of add) this.sums.add(addition, decision)
      for (const value of use) this.values.use(value)
      if (marking) this.bearers.apply(marking, decision)
      return { ...found, written: true }
    })
    return this.#committed(writing)
  }

  #read({ flags, counter, bearers = [], sums = [], writes, chain }: Transaction): Found {
    const lost = chain !== undefined && this.identity.hasLost(chain)
    if (lost) this.identity.noteLostChain()
    const owner = writes?.claim && this.#records.get(idKey(writes.claim.id))?.owner
    return {
      raised: new Set(flags.filter((flag) => this.#isRaised(flag))),
      count: (counter && this.#counters.get([counter.expiresAt, counter.name])) ?? 0,
      claimedByOther: owner !== undefined && !writes?.claim?.owners.includes(owner),
      lost,
      marks: bearers.map((bearer) => this.bearers.read(bearer)),
      sums: sums.map((name) => this.sums.read(name)),
      usedUp: writes?.use?.some((value) => !this.values.stands(value)) ?? false,
      written: false,
    }
  }

  #isRaised(asked: string): boolean {
    if (!isCutoff(asked)) return this.#flags.doesExist(asked)
    const [flag, seen = 0] = parseFlag(asked)
    return this.#cutoff(flag) > seen
  }

  #cutoff(flag: string): number {
    return Number(this.#flags.get(flag) ?? 0)
  }

  async raise(flags: readonly string[], at: number, expiresAt?: number): Promise<boolean> {
    const missing = flags.filter((flag) => !this.#flags.doesExist(flag))
    if (missing.length === 0) return false
    const writes = missing.flatMap((flag) => [
      // Listed among the counters, so that their sweep finds it.
      expiresAt !== undefined && this.#counters.put([expiresAt, EXPIRING + flag], 0),
      this.#flags.put(flag, expiresAt === undefined ? at : [at, expiresAt]),
    ])
    await this.#committed(Promise.all(writes))
    return true
  }

  async *flags(): AsyncGenerator<Flag> {
    for (const { key, value } of this.#flags.getRange({ snapshot: false }))
      yield typeof value === 'number' ? [key, value] : [key, ...value]
  }

  async renewFlag(flag: string, at: number): Promise<void> {
    await this.#committed(this.#root.transaction(() => void (this.#flags.doesExist(flag) && this.#flags.put(flag, at))))
  }

  async cutoff(flag: string): Promise<number> {
    return this.#cutoff(flag)
  }

  async advanceCutoff(flag: string, at: number): Promise<void> {
    const advance = () => void this.#flags.put(flag, Math.max(at, this.#cutoff(flag) + 1))
    await this.#committed(this.#root.transaction(advance))
  }

  async removeFlag(flag: string): Promise<void> {
    await this.#committed(this.#flags.remove(flag))
  }

  async count(counter: Counter, limit: number): Promise<boolean> {
    return this.#rates.count(counter, limit)
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper)
    clearTimeout(this.#prober)
    await this.#root.close()
  }

  /** A file beside the store repeats its id, so that a store that is gone does not look like a first start. */
  #settleId(path: string): void {
    const { identity } = this
    const witness = `${path}-id`
    const before = existsSync(witness) ? readFileSync(witness, 'utf8') : ''
    identity.id = before
    const found = this.#meta.get('id')
    const id = typeof found === 'string' && !identity.isOutdated(found) ? found : identity.newId()
    const homes = this.#meta.get('homes')
    const known = Array.isArray(homes) ? homes : []
    for (const home of known) identity.homes.add(home)
    identity.adopt(id, `${path} was deleted or replaced`)
    if (id === before && known.length === identity.homes.size && this.#meta.get('format') === STORE_FORMAT) return
    this.#root.transactionSync(() => {
      // Another process may be opening the same new store.
      if (this.#meta.get('id') !== found) identity.id = String(this.#meta.get('id'))
      this.#meta.putSync('format', STORE_FORMAT)
      this.#meta.putSync('id', identity.id)
      this.#meta.putSync('homes', [...identity.homes])
    })
    writeFileSync(witness, identity.id, { mode: 0o600 })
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
    this.#rates.dropExpired()
    await this.values.sweep()
    // A call judged just before its chain ended may still be on its way to spend.
    await this.sums.sweep(Date.now() - SWEEP_MS)
    const range = { end: [Date.now() - SWEEP_MS], limit: SWEEP_BATCH }
    let expired: [number, string][]
    do {
      expired = [...this.#counters.getKeys(range)]
      const flags = expired.flatMap(([, name]) => (name.startsWith(EXPIRING) ? name.slice(EXPIRING.length) : []))
      await this.#committed(
        Promise.all([
          ...flags.map((flag) => this.#flags.remove(flag)),
          ...expired.map((key) => this.#counters.remove(key)),
        ]),
      )
    } while (expired.length === SWEEP_BATCH)
  }
}
