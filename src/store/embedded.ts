import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { type Database, open, type RootDatabase } from 'lmdb'
import { exceeds, plus } from '../core/decimal.js'
import type { Log } from '../core/log.js'
import { errorMessage } from '../core/text.js'
import { EmbeddedFlags } from './embedded-flags.js'
import { EmbeddedMarks } from './embedded-marks.js'
import { EmbeddedOwners } from './embedded-owners.js'
import { EmbeddedSums } from './embedded-sums.js'
import { EmbeddedValues } from './embedded-values.js'
import { StoreIdentity } from './identity.js'
import { Journal } from './journal.js'
import { LiveSegments } from './live-segments.js'
import { isMarked } from './marks.js'
import { RateWindows } from './rate-windows.js'
import type { RecentWrites } from './recent-writes.js'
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
  STORE_FORMAT,
  type Store,
  StoreError,
  type Transaction,
  unreadableFormat,
} from './store.js'

const SWEEP_MS = 60_000
const PROBE_MS = 1000
/** More than a few pages, so that it fails on a disk that is still full. */
const PROBE = ' '.repeat(256 * 1024)

const REMEDY =
  'If the gateway is running, stop it normally, and it saves the records. If not, put the file back: ' +
  'a start without it loses them, and ends the chains under way.'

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

/** One LMDB file and its journal. Writes of the same moment share a commit, off the event loop. */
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
  readonly #journal: Journal
  readonly #owners: EmbeddedOwners
  readonly #flags: EmbeddedFlags
  readonly #sweeper: NodeJS.Timeout

  constructor(
    dataDir: string,
    private readonly log: Log,
    { keepFormat, refuseLoss, publicUrl }: OpenOptions = {},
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
    const segments = new LiveSegments(this.#root, path)
    this.#journal = new Journal({
      root: this.#root,
      segments,
      copy: (writes) => this.#copy(writes),
      committed: (write) => this.#committed(write),
    })
    const lostFile = segments.lostFile()
    if (lostFile && refuseLoss) {
      for (const file of segments.files) file.close()
      void this.#root.close()
      throw new Error(`${lostFile} is missing or damaged. ${REMEDY}`)
    }
    if (!keepFormat) {
      this.#settleId(path, lostFile)
      // Only now, since that makes a lost one whole.
      for (const file of segments.files) file.open()
    }
    this.format = Number(this.#meta.get('format'))
    this.id = String(this.#meta.get('id'))
    this.#owners = new EmbeddedOwners(this.#root, this.#journal)
    this.#flags = new EmbeddedFlags(this.#root, this.#journal)
    const atomically = <T>(step: () => T) => this.#journal.locked(step)
    this.values = new EmbeddedValues(this.#root, atomically)
    this.bearers = new EmbeddedMarks(this.#root, atomically)
    this.sums = new EmbeddedSums(this.#root, atomically)
    // A first write merges what is left, so that the loss is not found again.
    if (lostFile) this.#journal.add(() => '').catch(() => {})
    // A failed sweep is harmless, and the next one covers it.
    this.#sweeper = setInterval(() => this.#sweep().catch(() => {}), SWEEP_MS).unref()
  }

  get(owned: OwnedId): Promise<OwnerRecord | undefined> {
    return this.#owners.get(owned)
  }

  claim(owned: OwnedId, record: OwnerRecord): Promise<OwnerRecord> {
    return this.#owners.claim(owned, record)
  }

  update(owned: OwnedId, change: (record: OwnerRecord) => OwnerRecord): Promise<void> {
    return this.#owners.update(owned, change)
  }

  remove(owned: OwnedId, record: OwnerRecord): Promise<void> {
    return this.#owners.remove(owned, record)
  }

  entries(kind?: OwnedId['kind']): AsyncIterable<[OwnedId, OwnerRecord]> {
    return this.#owners.entries(kind)
  }

  async tasksOf(agent: string, owner: string, limit: number, after?: ListedTask): Promise<ListedTask[]> {
    return this.#owners.tasksOf(agent, owner, limit, after)
  }

  async countTasks(agent: string, owner: string): Promise<number> {
    return this.#owners.countTasks(agent, owner)
  }

  unlist(owned: OwnedId, record: OwnerRecord): Promise<void> {
    return this.#owners.unlist(owned, record)
  }

  async transact(transaction: Transaction): Promise<Found> {
    const { counter, writes } = transaction
    if (!writes) return this.#read(transaction)
    return this.#journal.locked(() => {
      const found = this.#read(transaction)
      if (isStopped(transaction, writes, found)) return found
      if (counter) this.#flags.setCount(counter, found.count + 1)
      for (const flag of writes.raise) this.#flags.raiseNow(flag)
      const { claim, add = [], use = [], marking, decision = '' } = writes
      if (claim) this.#owners.claimNow(claim.id, claim.record)
      for (const addition of add) this.sums.add(addition, decision)
      for (const value of use) this.values.use(value)
      if (marking) this.bearers.apply(marking, decision)
      return { ...found, written: true }
    })
  }

  #read({ flags, counter, bearers = [], sums = [], writes, chain }: Transaction): Found {
    const lost = chain !== undefined && this.identity.hasLost(chain)
    if (lost) this.identity.noteLostChain()
    const owner = writes?.claim && this.#owners.read(idKey(writes.claim.id))?.owner
    return {
      raised: new Set(flags.filter((flag) => this.#flags.isRaised(flag))),
      count: counter ? this.#flags.count(counter) : 0,
      claimedByOther: owner !== undefined && !writes?.claim?.owners.includes(owner),
      lost,
      marks: bearers.map((bearer) => this.bearers.read(bearer)),
      sums: sums.map((name) => this.sums.read(name)),
      usedUp: writes?.use?.some((value) => !this.values.stands(value)) ?? false,
      written: false,
    }
  }

  raise(flags: readonly string[], at: number, expiresAt?: number): Promise<boolean> {
    return this.#flags.raise(flags, at, expiresAt)
  }

  flags(): AsyncIterable<Flag> {
    return this.#flags.entries()
  }

  renewFlag(flag: string, at: number): Promise<void> {
    return this.#flags.renew(flag, at)
  }

  async cutoff(flag: string): Promise<number> {
    return this.#flags.cutoff(flag)
  }

  advanceCutoff(flag: string, at: number): Promise<void> {
    return this.#flags.advanceCutoff(flag, at)
  }

  removeFlag(flag: string): Promise<void> {
    return this.#flags.remove(flag)
  }

  async count(counter: Counter, limit: number): Promise<boolean> {
    return this.#rates.count(counter, limit)
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper)
    await this.#journal.close()
    clearTimeout(this.#prober)
    await this.#root.close()
  }

  *#copy(writes: RecentWrites): Generator<void> {
    yield* this.#owners.copy(writes)
    yield* this.#flags.copy(writes)
  }

  /** A file beside the store repeats its id, so that a store that is gone does not look like a first start. */
  #settleId(path: string, lostFile: string | undefined): void {
    const { identity } = this
    const witness = `${path}-id`
    const before = existsSync(witness) ? readFileSync(witness, 'utf8') : ''
    identity.id = before
    const found = this.#meta.get('id')
    if (lostFile) identity.id ||= String(found)
    const id = typeof found === 'string' && !identity.isOutdated(found) && !lostFile ? found : identity.newId()
    const homes = this.#meta.get('homes')
    const known = Array.isArray(homes) ? homes : []
    for (const home of known) identity.homes.add(home)
    identity.adopt(id, lostFile ? `${lostFile} is missing or damaged` : `${path} was deleted or replaced`)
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
    if (this.#journal.isClosed) return
    const recovered = () => {
      this.error = undefined
      this.log('info', 'the store is up')
      return this.#journal.locked(() => void this.#meta.remove('probe')).catch(() => {})
    }
    const write = async () => {
      await this.#journal.merge()
      await this.#journal.locked(() => void this.#meta.put('probe', PROBE))
    }
    const probe = () => write().then(recovered, () => this.#probeLater())
    this.#prober = setTimeout(probe, PROBE_MS).unref()
  }

  async #sweep(): Promise<void> {
    this.#rates.dropExpired()
    // On a full disk it fails, and needs the pages that the rest will free.
    await this.#journal.merge().catch(() => {})
    await this.values.sweep()
    // A call judged just before its chain ended may still be on its way to spend.
    await this.sums.sweep(Date.now() - SWEEP_MS)
    await this.#flags.sweep(Date.now() - SWEEP_MS)
  }
}
