import type { Database, RootDatabase } from 'lmdb'
import { entry } from '../core/collections.js'
import { JournalFile, Segment } from './journal-file.js'
import { RecentWrites } from './recent-writes.js'

/** Only the last one can be open to new writes. */
export interface SegmentName {
  readonly file: number
  readonly salt: string
  readonly isOpen: boolean
  /** Its first frame has been on the disk, so a file without that is blank or another store's. */
  readonly hasBegun?: true
}

export class LiveSegment {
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

/** This process's copy of the journal's segments that LMDB names, which are those that have yet to be merged. */
export class LiveSegments {
  readonly files: readonly [JournalFile, JournalFile]
  readonly #meta: Database<SegmentName[], string>
  /** By salt. It outlasts a transaction that retires a segment, since that may fail. */
  readonly #loaded = new Map<string, LiveSegment>()
  #live: readonly LiveSegment[] = []
  /** Whether `#live` is what this write transaction sees, or what has been committed. */
  #view: 'locked' | 'committed' | undefined

  /** `path` is the LMDB file's. */
  constructor(
    private readonly root: RootDatabase,
    path: string,
  ) {
    this.files = [new JournalFile(`${path}-journal-0`), new JournalFile(`${path}-journal-1`)]
    this.#meta = root.openDB({ name: 'meta' })
  }

  /** The path of a file whose live writes are gone or damaged. */
  lostFile(): string | undefined {
    const isLost = (name: SegmentName) => {
      if (!this.#fileOf(name).isWhole) return true
      const live = this.#load(name)
      return live.segment.isDamaged(() => live.catchUp()) || (name.hasBegun && live.segment.isEmpty)
    }
    const lost = this.#names().find(isLost)
    // A running gateway may have merged that segment meanwhile, and begun to write over it.
    this.root.resetReadTxn()
    return lost && this.#names().some(({ salt }) => salt === lost.salt) ? this.#fileOf(lost).path : undefined
  }

  /** With what other processes have written. */
  current(isLocked: boolean): readonly LiveSegment[] {
    const view = isLocked ? 'locked' : 'committed'
    if (this.#view === view) return this.#live
    if (isLocked) this.#follow(this.#names())
    else this.#followCommitted()
    this.#view = view
    // They may write again as soon as this transaction, or this turn, is over.
    if (isLocked) queueMicrotask(this.#lapse)
    else setImmediate(this.#lapse)
    return this.#live
  }

  /** A part of a transaction. */
  rename(change: (names: SegmentName[]) => SegmentName[]): void {
    this.#meta.put('journal', change(this.#names()))
    this.#lapse()
  }

  readonly #lapse = () => {
    this.#view = undefined
  }

  #names(): SegmentName[] {
    return this.#meta.get('journal') ?? []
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
      this.root.resetReadTxn()
      names = this.#names()
    } while (salts !== names.map(({ salt }) => salt).join())
    for (const [at, live] of this.#live.entries()) live.name = names[at] ?? live.name
    for (const salt of this.#loaded.keys()) if (!salts.includes(salt)) this.#loaded.delete(salt)
  }
}
