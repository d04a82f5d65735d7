// A frame is a segment's salt, a length, a checksum and some lines. The checksum runs on from the frame before, so what a
// crash tore, what came after that, and what an earlier segment left in the file all read as the end.
import {
  closeSync,
  constants,
  fdatasync,
  fstatSync,
  fsyncSync,
  ftruncateSync,
  openSync,
  readFileSync,
  readSync,
  statSync,
  writeSync,
} from 'node:fs'
import { dirname } from 'node:path'
import { promisify } from 'node:util'
import { crc32 } from 'node:zlib'

/** The writes of about 16,000 sends. The more that are merged at once, the more of them share a page. */
export const JOURNAL_BYTES = 8 * 1024 * 1024
export const SALT_BYTES = 8
const FRAME = { length: SALT_BYTES, checksum: SALT_BYTES + 4, lines: SALT_BYTES + 8 }

const syncData = promisify(fdatasync)

/** It has its full length from the start, so that a cut shows, and is written over again and again. */
export class JournalFile {
  #fd: number | undefined
  #inode = 0

  constructor(readonly path: string) {}

  get isWhole(): boolean {
    return (statSync(this.path, { throwIfNoEntry: false })?.size ?? 0) >= JOURNAL_BYTES
  }

  /** Whether the file that is open has been deleted, replaced or cut short. */
  get isLost(): boolean {
    const named = statSync(this.path, { throwIfNoEntry: false })
    return this.#fd !== undefined && (named?.ino !== this.#inode || named.size < JOURNAL_BYTES)
  }

  open(): number {
    if (this.#fd !== undefined) return this.#fd
    if (!this.isWhole) this.#create()
    this.#fd = openSync(this.path, 'r+')
    this.#inode = fstatSync(this.#fd).ino
    return this.#fd
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd)
    this.#fd = undefined
  }

  #create(): void {
    change(this.path, constants.O_WRONLY | constants.O_CREAT, (fd) => ftruncateSync(fd, JOURNAL_BYTES))
    change(dirname(this.path), constants.O_RDONLY, () => {})
  }
}

function change(path: string, flags: number, step: (fd: number) => void): void {
  const fd = openSync(path, flags, 0o600)
  try {
    step(fd)
    fsyncSync(fd)
  } finally {
    closeSync(fd)
  }
}

/** One use of a journal file, from its first byte. */
export class Segment {
  readonly #salt: Buffer
  readonly #head = Buffer.alloc(FRAME.lines)
  #checksum = 0
  #end = 0
  #synced = 0

  constructor(
    readonly file: JournalFile,
    salt: string,
  ) {
    this.#salt = Buffer.from(salt, 'hex')
    // A deleted file is still the right one for a segment that began in it.
    if (file.isLost && !this.#hasFrame()) file.close()
  }

  get isFull(): boolean {
    return this.#end >= JOURNAL_BYTES
  }

  get hasSyncedFrame(): boolean {
    return this.#synced > 0
  }

  get isEmpty(): boolean {
    return this.#end === 0
  }

  get isSynced(): boolean {
    return this.#synced === this.#end
  }

  /** The lines of the next frame, if another process has written one. */
  read(): string[] | undefined {
    if (!this.#hasFrame()) return undefined
    const [fd, head] = [this.file.open(), this.#head]
    const length = head.readUInt32LE(FRAME.length)
    if (length === 0 || length > fstatSync(fd).size) return undefined
    const lines = Buffer.alloc(length)
    readSync(fd, lines, 0, length, this.#end + FRAME.lines)
    if (crc32(lines, this.#checksum) !== head.readUInt32LE(FRAME.checksum)) return undefined
    this.#pass(head)
    return lines.toString().split('\n').slice(0, -1)
  }

  /** A crash tears only the last frame. `readAll` runs in between, since another process may be appending. */
  isDamaged(readAll: () => void): boolean {
    const lastFrame = readFileSync(this.file.path).lastIndexOf(this.#salt)
    readAll()
    return lastFrame > this.#end
  }

  /** Only after everything has been read. Each of the `lines` ends with a line feed. */
  append(lines: string): void {
    const frame = Buffer.from(' '.repeat(FRAME.lines) + lines)
    this.#salt.copy(frame)
    frame.writeUInt32LE(frame.length - FRAME.lines, FRAME.length)
    frame.writeUInt32LE(crc32(frame.subarray(FRAME.lines), this.#checksum), FRAME.checksum)
    for (let done = 0; done < frame.length; )
      done += writeSync(this.file.open(), frame, done, frame.length - done, this.#end + done)
    this.#pass(frame)
  }

  async sync(): Promise<void> {
    const end = this.#end
    await syncData(this.file.open())
    this.#synced = end
  }

  /** Reads the next frame's head. */
  #hasFrame(): boolean {
    const count = readSync(this.file.open(), this.#head, 0, FRAME.lines, this.#end)
    return count === FRAME.lines && this.#salt.compare(this.#head, 0, SALT_BYTES) === 0
  }

  #pass(head: Buffer): void {
    this.#end += FRAME.lines + head.readUInt32LE(FRAME.length)
    this.#checksum = head.readUInt32LE(FRAME.checksum)
  }
}
