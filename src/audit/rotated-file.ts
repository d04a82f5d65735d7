import { type BigIntStats, close, constants, fstatSync, mkdirSync, openSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import type { Log } from '../core/log.js'
import { RecentLines } from './recent-lines.js'
import { Descriptor, type Done, type Sink } from './sink.js'

const MARK_MS = 1000
/** Looking before a write only spares a duplicate, so a busy log relies on the look after the last one. */
const FRESH_MS = 5
/** logrotate makes the new file just after the rename, and sets aside any that it finds there. */
const CREATE_AFTER_MS = 250
const REOPEN_RETRY_MS = 2
const MAX_WRITES = 5
const STAT = { bigint: true, throwIfNoEntry: false } as const

/**
 * A file that others rename, remove or truncate. Lines count as written only if the file still has its name
 * afterwards, since whatever reads a renamed file may already have reached its end. Otherwise they are written again.
 */
export class RotatedFile implements Sink {
  #out: Descriptor
  #opened: BigIntStats
  /** The least that the file holds, unless it has been truncated. */
  #size: number
  #state: 'current' | 'moved' | 'truncated' = 'current'
  #lookedAt = 0
  #cannotOpen = false
  readonly #recent = new RecentLines()
  readonly #marker = setInterval(() => this.#state === 'current' && this.#recent.mark(), MARK_MS).unref()

  constructor(
    private readonly path: string,
    private readonly log: Log,
  ) {
    this.#out = new Descriptor(this.#create())
    this.#opened = fstatSync(this.#out.fd, { bigint: true })
    this.#size = Number(this.#opened.size)
  }

  append(lines: Buffer, done: Done): void {
    if (performance.now() - this.#lookedAt > FRESH_MS) this.#look()
    this.#write(lines, done, MAX_WRITES)
  }

  isBehind(): boolean {
    this.#look()
    return this.#state !== 'current'
  }

  close(): void {
    clearInterval(this.#marker)
    close(this.#out.fd)
  }

  #write(lines: Buffer, done: Done, tries: number): void {
    if (tries === 0) done(new Error(`${this.path} is replaced during every write`))
    else if (this.#state === 'moved') {
      const deadline = performance.now() + (this.#cannotOpen ? 0 : CREATE_AFTER_MS)
      this.#reopen(deadline, (error) => (error ? done(error) : this.#write(lines, done, tries)))
    } else this.#writeAndLook(lines, done, tries)
  }

  #writeAndLook(lines: Buffer, done: Done, tries: number): void {
    const uncopied = this.#state === 'truncated' ? this.#uncopied() : undefined
    const bytes = uncopied ? Buffer.concat([uncopied, lines]) : lines
    this.#out.append(bytes, (error) => {
      if (error && uncopied) {
        this.#recent.add(uncopied)
        this.#state = 'truncated'
      }
      if (error) return done(error)
      this.#size += bytes.length
      this.#look()
      if (this.#state === 'moved') return this.#write(bytes, done, tries - 1)
      this.#recent.add(bytes)
      if (this.#state === 'truncated') this.#write(Buffer.alloc(0), done, tries - 1)
      else done()
    })
  }

  /** `copytruncate` drops what was written between its copy and its truncation, and nothing tells when that began. */
  #uncopied(): Buffer {
    const lines = this.#recent.take()
    this.#state = 'current'
    this.log('info', 'the audit log was truncated, so its latest records are written again', { bytes: lines.length })
    return lines
  }

  #look(): void {
    this.#lookedAt = performance.now()
    const named = this.#stat()
    if (named?.ino !== this.#opened.ino || named.dev !== this.#opened.dev) this.#state = 'moved'
    else {
      const size = Number(named.size)
      if (size < this.#size && named.isFile()) this.#state = 'truncated'
      this.#size = size
    }
  }

  #stat(): BigIntStats | undefined {
    try {
      return statSync(this.path, STAT)
    } catch {
      // Opening it again says what is wrong.
      return undefined
    }
  }

  #reopen(deadline: number, done: Done): void {
    const waits = performance.now() < deadline
    let fd: number
    try {
      fd = waits ? openSync(this.path, constants.O_WRONLY | constants.O_APPEND) : this.#create()
    } catch (error) {
      this.#cannotOpen = !waits
      if (waits) setTimeout(() => this.#reopen(deadline, done), REOPEN_RETRY_MS)
      else done(error as Error)
      return
    }
    close(this.#out.fd)
    this.#out = new Descriptor(fd)
    this.#opened = fstatSync(fd, { bigint: true })
    this.#size = Number(this.#opened.size)
    this.#state = 'current'
    this.#cannotOpen = false
    this.#recent.forget()
    done()
  }

  #create(): number {
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 })
    return openSync(this.path, 'a', 0o600)
  }
}
