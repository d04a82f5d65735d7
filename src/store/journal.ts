// Agents' ids are random, so LMDB would rewrite five scattered pages for each send. New records and flags are appended to a
// journal instead, and merged in bulk. Every process that has the store open follows these rules:
// - The journal is written only under LMDB's write lock, and LMDB says which of its segments are live.
// - The journal only adds keys. What LMDB has for a key counts, and a key is removed only once no live segment has it.
import { randomBytes } from 'node:crypto'
import type { RootDatabase } from 'lmdb'
import { SALT_BYTES } from './journal-file.js'
import type { LiveSegment, LiveSegments, SegmentName } from './live-segments.js'
import type { RecentWrites } from './recent-writes.js'
import { StoreError } from './store.js'

/** Few enough for a commit not to hold up the calls that wait for the lock. */
const MERGED_AT_ONCE = 1000

const closed = () => new StoreError('it has been closed')

const sealed = (names: readonly SegmentName[]): SegmentName[] => names.map((name) => ({ ...name, isOpen: false }))

/** Adds to the open segment's writes, and gives the lines for that. */
type Addition = (writes: RecentWrites) => string

export interface JournalParts {
  readonly root: RootDatabase
  readonly segments: LiveSegments
  /** Copies one of the writes into LMDB at each step, and leaves what is there. */
  copy(writes: RecentWrites): Iterator<void>
  /** Turns a failed write into an outage. */
  committed<T>(write: Promise<T>): Promise<T>
}

export class Journal {
  isClosed = false
  #isLocked = false
  #waiting: { additions: Addition[]; written: Promise<void> } | undefined
  #writing: Promise<unknown> | undefined
  #merging: Promise<unknown> | undefined
  /**
   * After a failed sync, nothing tells what the disk has, and a second one may succeed without writing. So nothing is
   * appended behind one, or behind what an earlier process has left.
   */
  #isInDoubt = true

  constructor(private readonly parts: JournalParts) {}

  /** Ask for these before reading LMDB, which may otherwise be read as it was before their merge. */
  get live(): readonly LiveSegment[] {
    if (this.isClosed && !this.#isLocked) throw closed()
    return this.parts.segments.current(this.#isLocked)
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
    await this.locked(() => this.parts.segments.rename(sealed))
    await this.#mergeSealed()
  }

  /** One that has written, or holds a file that is lost, leaves everything in LMDB. If it cannot, the journal has it. */
  async close(): Promise<void> {
    const mustMerge = this.#writing !== undefined || this.parts.segments.files.some((file) => file.isLost)
    await this.#writing
    if (mustMerge) await this.merge().catch(() => {})
    // The library cannot be closed while it is writing, if anything reads meanwhile.
    const last = this.locked(() => {})
    this.isClosed = true
    await Promise.allSettled([last, this.#writing, this.#merging])
    for (const file of this.parts.segments.files) file.close()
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
        this.parts.segments.rename((names) => names.with(-1, { ...open.name, hasBegun: true }))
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
      const { segments } = this.parts
      const file = segments.files.findIndex((_, at) => this.live.every(({ name }) => name.file !== at))
      const next = file < 0 ? [] : [{ file, salt: randomBytes(SALT_BYTES).toString('hex'), isOpen: true }]
      segments.rename((names) => [...sealed(names), ...next])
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
        this.parts.segments.rename((names) => names.filter((name) => name.salt !== salt))
        return true
      }
      return false
    }
    while (!(await this.locked(copySome)));
  }
}
