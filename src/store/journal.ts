// Agents' ids are random, so LMDB would rewrite five scattered pages for each send. New records and flags are appended to a
// journal instead, and merged in bulk. Every process that has the store open follows these rules:
// - The journal is written only under LMDB's write lock, and LMDB says which of its segments are live.
// - The journal only adds keys. What LMDB has for a key counts, and a key is removed only once no live segment has it.
import { randomBytes } from 'node:crypto'
import type { Database, RootDatabase } from 'lmdb'
import { entry } from '../core/collections.js'
import { JournalFile, SALT_BYTES, Segment } from './journal-file.js'
import { RecentWrites } from './recent-writes.js'
import { StoreError } from './store.js'

/** Few enough for a commit not to hold up the calls that wait for the lock. */
const MERGED_AT_ONCE = 1000

const closed = () => new StoreError('it has been closed')

/** Only the last one can be open to new writes. */
interface SegmentName {
  readonly file: number
  readonly salt: string
  readonly isOpen: boolean
  /** Its first frame has been on the disk, so a file without that is blank or someone else's. */
  readonly hasBegun?: true
}

class LiveSegment {
  readonly writes = new RecentWrites()
  readonly segment: Segment

  constructor(
    public name: SegmentName,
    file: JournalFile,
  ) {
    this.segment = new Segment(file, name.salt)
  }

  catchUp(): void {
    for (let lines = this.segment.read(); lines; lines = this.segment.read())
      for (const line of lines) this.writes.replay(line)
  }

  async sync(): Promise<void> {
    const { unsynced } = this.writes
    const count = unsynced.length
    await this.segment.sync()
    unsynced.splice(0, count)
  }
}

/** Adds to the open segment's writes, and gives the lines for that. */
type Addition = (writes: RecentWrites) => string

export interface JournalParts {
  readonly root: RootDatabase
  /** Of the LMDB file. */
  readonly path: string
  /** Copies one of the writes into LMDB at each step, and leaves what is there. */
  copy(writes: RecentWrites): Iterator<void>
  /** Turns a failed write into an outage. */
  committed<T>(write: Promise<T>): Promise<T>
}

export class Journal {
  isClosed = false
  readonly files: readonly [JournalFile, JournalFile]
  readonly #meta: Database<SegmentName[], string>
  /** By salt. It outlasts a transaction that retires a segment, since that may fail. */
  readonly #loaded = new Map<string, LiveSegment>()
  #live: readonly LiveSegment[] = []
  /** Whether `#live` is what this write transaction sees, or what has been committed. */
  #view: 'locked' | 'committed' | undefined
  #isLocked = false
  #waiting: { additions: Addition[]; written: Promise<void> } | undefined
  #writing: Promise<unknown> | undefined
  #merging: Promise<unknown> | undefined
  /**
   * After a failed sync, nothing tells what the disk has, and a second one may succeed without writing. So nothing is
   * appended behind one, or behind what an earlier process has left.
   */
  #isInDoubt = true

  constructor(private readonly parts: JournalParts) {
    this.files = [new JournalFile(`${parts.path}-journal-0`), new JournalFile(`${parts.path}-journal-1`)]
    this.#meta = parts.root.openDB({ name: 'meta' })
  }

  /** The path of a file whose live writes are gone or damaged. */
  lostFile(): string | undefined {
    const isLost = (name: SegmentName) => {
      if (!this.#fileOf(name).isWhole) return true
      const live = this.#load(name)
      return live.segment.isDamaged(() => live.catchUp()) || (name.hasBegun && live.segment.isEmpty)
    }
    const lost = this.#names().find(isLost)
    this.parts.root.resetReadTxn()
    // A running gateway may have merged that segment meanwhile, and begun to write over it.
    return lost && this.#names().some(({ salt }) => salt === lost.salt) ? this.#fileOf(lost).path : undefined
  }

  /** Ask for these before reading LMDB, which may otherwise be read as it was before their merge. */
  get live(): readonly LiveSegment[] {
    if (this.isClosed && !this.#isLocked) throw closed()
    const view = this.#isLocked ? 'locked' : 'committed'
    if (this.#view === view) return this.#live
    if (this.#isLocked) this.#follow(this.#names())
    else this.#followCommitted()
    this.#view = view
    // Other processes may write as soon as this transaction, or this turn, is over.
    ;(this.#isLocked ? queueMicrotask : setImmediate)(this.#lapse)
    return this.#live
  }

  /** Runs a step in a write transaction, and resolves when that is on the disk. */
  locked<T>(step: () => T): Promise<T> {
    if (this.isClosed) return Promise.reject(closed())
    const writing = this.parts.root.transaction(() => {
      this.#isLocked = true
      try {
        return step()
      } finally {
        this.#isLocked = false
      }
    })
    return this.parts.committed(writing)
  }

  /** Runs `addition` under the lock, and resolves when all that it added or saw is on the disk. */
  add(addition: Addition): Promise<void> {
    if (!this.#waiting) {
      const additions: Addition[] = []
      const written = Promise.resolve(this.#writing).then(() => this.#write(additions))
      this.#waiting = { additions, written }
      this.#writing = written.catch(() => {})
    }
    this.#waiting.additions.push(addition)
    return this.#waiting.written
  }

  isUnsynced(key: string): boolean {
    return this.live.some(({ writes }) => writes.unsynced.includes(key))
  }

  /** Gives a promise if a key that has been read may not be on the disk yet. */
  confirm(key: string): Promise<void> | undefined {
    return this.isUnsynced(key) ? this.add(() => '') : undefined
  }

  /** Runs a removal under the lock, at a moment when no live segment `has` its key, since a merge would bring that back. */
  async remove(has: (writes: RecentWrites) => boolean, removal: () => void): Promise<void> {
    const tryNow = () => {
      const isMerged = !this.live.some(({ writes }) => has(writes))
      if (isMerged) removal()
      return isMerged
    }
    while (!(await this.locked(tryNow))) await this.merge()
  }

  /** Resolves when LMDB has everything that was added before. */
  async merge(): Promise<void> {
    if (this.live.length === 0) return
    await this.locked(() => this.#rename(this.#sealedNames()))
    await this.#mergeSealed()
  }

  /** One that has written, or holds a file that is lost, leaves everything in LMDB. If it cannot, the journal has it. */
  async close(): Promise<void> {
    const mustMerge = this.#writing !== undefined || this.files.some((file) => file.isLost)
    await this.#writing
    if (mustMerge) await this.merge().catch(() => {})
    // The library cannot be closed while it is writing, if anything reads meanwhile.
    const last = this.locked(() => {})
    this.isClosed = true
    await Promise.allSettled([last, this.#writing, this.#merging])
    for (const file of this.files) file.close()
  }

  readonly #lapse = () => {
    this.#view = undefined
  }

  #names(): SegmentName[] {
    return this.#meta.get('journal') ?? []
  }

  #sealedNames(): SegmentName[] {
    return this.live.map(({ name }) => ({ ...name, isOpen: false }))
  }

  #rename(names: SegmentName[]): void {
    this.#meta.put('journal', names)
    this.#follow(names)
  }

  #fileOf({ file }: SegmentName): JournalFile {
    return this.files[file ? 1 : 0]
  }

  #load(name: SegmentName): LiveSegment {
    return entry(this.#loaded, name.salt, () => new LiveSegment(name, this.#fileOf(name)))
  }

  #follow(names: readonly SegmentName[]): void {
    this.#live = names.map((name) => {
      const live = this.#load(name)
      live.name = name
      live.catchUp()
      return live
    })
  }

  /** Without the lock, a segment can be merged and written over while it is read. So the names are read again. */
  #followCommitted(): void {
    let names = this.#live.map(({ name }) => name)
    let salts: string
    do {
      salts = names.map(({ salt }) => salt).join()
      this.#follow(names)
      this.parts.root.resetReadTxn()
      names = this.#names()
    } while (salts !== names.map(({ salt }) => salt).join())
    this.#follow(names)
    for (const salt of this.#loaded.keys()) if (!salts.includes(salt)) this.#loaded.delete(salt)
  }

  async #write(additions: Addition[]): Promise<void> {
    const takeNoMore = () => {
      if (this.#waiting?.additions === additions) this.#waiting = undefined
    }
    const append = () => {
      const open = this.#openSegment()
      if (!open) return undefined
      takeNoMore()
      if (open.segment.hasSyncedFrame && !open.name.hasBegun)
        this.#rename(this.#names().with(-1, { ...open.name, hasBegun: true }))
      this.#append(open, additions)
      return this.live.filter(({ segment }) => !segment.isSynced)
    }
    try {
      if (this.#isInDoubt) await this.merge()
      this.#isInDoubt = false
      let unsynced = await this.locked(append)
      for (; !unsynced; unsynced = await this.locked(append)) await this.#openNext()
      this.#isInDoubt = true
      await this.parts.committed(Promise.all(unsynced.map((live) => live.sync())))
      // This process still has all that the file had.
      if (unsynced.some(({ segment }) => segment.file.isLost)) await this.merge()
      this.#isInDoubt = false
    } finally {
      takeNoMore()
    }
  }

  #openSegment(): LiveSegment | undefined {
    const last = this.live.at(-1)
    return last?.name.isOpen && !last.segment.isFull ? last : undefined
  }

  #append({ writes, segment }: LiveSegment, additions: readonly Addition[]): void {
    const before = writes.unsynced.length
    try {
      let lines = ''
      for (const addition of additions) lines += addition(writes)
      if (lines) segment.append(lines)
    } catch (error) {
      writes.undo(before)
      throw error
    }
  }

  /** A commit of its own, since the file may be written over only when the end of its last segment is on the disk. */
  async #openNext(): Promise<void> {
    const hasRoom = await this.locked(() => {
      if (this.#openSegment()) return true
      const names = this.#sealedNames()
      const file = this.files.findIndex((_, at) => names.every((name) => name.file !== at))
      if (file >= 0) names.push({ file, salt: randomBytes(SALT_BYTES).toString('hex'), isOpen: true })
      this.#rename(names)
      return file >= 0
    })
    const merged = this.#mergeSealed()
    if (!hasRoom) await merged
  }

  #mergeSealed(): Promise<void> {
    const merged = Promise.resolve(this.#merging).then(async () => {
      for (const { name } of this.live) if (!name.isOpen) await this.#mergeSegment(name.salt)
    })
    this.#merging = merged.catch(() => {})
    return merged
  }

  async #mergeSegment(salt: string): Promise<void> {
    let steps: Iterator<void> | undefined
    const copySome = () => {
      // Another process may have finished it, and removed some of its keys since.
      const live = this.live.find(({ name }) => name.salt === salt)
      if (!live) return true
      steps ??= this.parts.copy(live.writes)
      for (let done = 0; done < MERGED_AT_ONCE; done++) {
        if (!steps.next().done) continue
        this.#rename(this.#names().filter((name) => name.salt !== salt))
        return true
      }
      return false
    }
    while (!(await this.locked(copySome)));
  }
}
