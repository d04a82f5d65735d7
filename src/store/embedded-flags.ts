import type { Database, RootDatabase } from 'lmdb'
import { isCutoff, parseFlag } from './cutoffs.js'
import { addMissing, everyKey } from './embedded-tables.js'
import type { Journal } from './journal.js'
import type { Raised, RecentWrites } from './recent-writes.js'
import type { Counter, Flag } from './store.js'

const EXPIRING = 'flag '
const SWEEP_BATCH = 5000

/** The flags, from LMDB and its journal together, and the counters, among which those that expire are listed. */
export class EmbeddedFlags {
  readonly #flags: Database<Raised, string>
  readonly #counters: Database<number, [expiresAt: number, name: string]>

  constructor(
    root: RootDatabase,
    private readonly journal: Journal,
  ) {
    this.#flags = root.openDB({ name: 'flags' })
    this.#counters = root.openDB({ name: 'counters' })
  }

  isRaised(asked: string): boolean {
    if (!isCutoff(asked))
      return this.journal.live.some(({ writes }) => writes.flags.has(asked)) || this.#flags.doesExist(asked)
    const [flag, seen = 0] = parseFlag(asked)
    return this.cutoff(flag) > seen
  }

  async raise(flags: readonly string[], at: number, expiresAt?: number): Promise<boolean> {
    if (flags.every((flag) => this.#get(flag) !== undefined)) {
      for (const flag of flags) await this.journal.confirm(flag)
      return false
    }
    let isNews = false
    await this.journal.add((writes) => {
      let lines = ''
      for (const flag of flags)
        if (this.#get(flag) === undefined) lines += writes.addFlag(flag, expiresAt === undefined ? at : [at, expiresAt])
      isNews = lines !== ''
      return lines
    })
    return isNews
  }

  /** A part of the store's transaction. What the journal has is copied, since that may not be on the disk yet. */
  raiseNow(flag: string): void {
    addMissing(this.#flags, flag, this.#get(flag) ?? Date.now())
  }

  async *entries(): AsyncGenerator<Flag> {
    const recent = this.journal.live.flatMap(({ writes }) => [...writes.flags.keys()])
    for (const [flag, raised] of everyKey(this.#flags, recent, (flag) => this.#get(flag)))
      yield typeof raised === 'number' ? [flag, raised] : [flag, ...raised]
  }

  renew(flag: string, at: number): Promise<void> {
    return this.journal.locked(() => void (this.isRaised(flag) && this.#flags.put(flag, at)))
  }

  cutoff(flag: string): number {
    return Number(this.#get(flag) ?? 0)
  }

  advanceCutoff(flag: string, at: number): Promise<void> {
    return this.journal.locked(() => void this.#flags.put(flag, Math.max(at, this.cutoff(flag) + 1)))
  }

  remove(flag: string): Promise<void> {
    return this.journal.remove(
      ({ flags }) => flags.has(flag),
      () => this.#flags.remove(flag),
    )
  }

  count({ expiresAt, name }: Counter): number {
    return this.#counters.get([expiresAt, name]) ?? 0
  }

  /** A part of the store's transaction. */
  setCount({ expiresAt, name }: Counter, count: number): void {
    this.#counters.put([expiresAt, name], count)
  }

  /** A flag that a merge brings back is listed again, and goes with the next sweep. */
  async sweep(before: number): Promise<void> {
    const expired = (limit: number) => [...this.#counters.getKeys({ end: [before], limit })]
    while (expired(1).length > 0) {
      await this.journal.locked(() => {
        for (const key of expired(SWEEP_BATCH)) {
          if (key[1].startsWith(EXPIRING)) this.#flags.remove(key[1].slice(EXPIRING.length))
          this.#counters.remove(key)
        }
      })
    }
  }

  *copy({ flags }: RecentWrites): Generator<void> {
    for (const [flag, raised] of flags) {
      if (typeof raised !== 'number') addMissing(this.#counters, [raised[1], EXPIRING + flag], 0)
      yield addMissing(this.#flags, flag, raised)
    }
  }

  #get(flag: string): Raised | undefined {
    const { live } = this.journal
    return this.#flags.get(flag) ?? live.find(({ writes }) => writes.flags.has(flag))?.writes.flags.get(flag)
  }
}
