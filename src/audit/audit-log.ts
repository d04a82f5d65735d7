import { close, fstatSync, mkdirSync, openSync, statSync, write } from 'node:fs'
import { dirname } from 'node:path'
import type { Log } from '../core/log.js'
import { errorMessage } from '../core/text.js'
import type { AuditRecord } from './audit-record.js'

const STANDARD_OUTPUT = 1
/** A sink that takes longer than this counts as blocked. */
const BLOCKED_MS = 2000
const ROTATION_CHECK_MS = 1000
const NEWLINE = 0x0a

class Batch {
  text = ''
  settle: (written: boolean) => void = () => {}
  readonly written = new Promise<boolean>((resolve) => {
    this.settle = resolve
  })
}

/** Appends JSON lines off the event loop. Records that arrive together share one write. */
export class AuditLog {
  /** Why the latest write failed. */
  error: string | undefined
  #fd: number
  #waiting: Batch | undefined
  #writing: Batch | undefined
  #blocked = false
  #midLine = false
  #checkedAt = Date.now()

  constructor(
    private readonly file: string | undefined,
    private readonly log: Log,
  ) {
    if (file) mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
    this.#fd = file ? openSync(file, 'a', 0o600) : STANDARD_OUTPUT
  }

  /** Resolves to whether the operating system has taken the record. */
  write(record: AuditRecord): Promise<boolean> {
    if (this.#blocked) return Promise.resolve(false)
    if (!this.#waiting) {
      this.#waiting = new Batch()
      if (!this.#writing) setImmediate(() => this.#flush())
    }
    this.#waiting.text += `${JSON.stringify(record)}\n`
    return this.#waiting.written
  }

  async close(): Promise<void> {
    await (this.#waiting ?? this.#writing)?.written
    const busy = this.#blocked
    this.#blocked = true
    if (this.file && !busy) close(this.#fd)
  }

  #flush(): void {
    const batch = this.#waiting
    this.#writing = batch
    this.#waiting = undefined
    if (!batch) return
    this.#followRotation()

    const timer = setTimeout(() => {
      this.#blocked = true
      this.#setError(`the sink has taken nothing for ${BLOCKED_MS} ms`)
      batch.settle(false)
      this.#waiting?.settle(false)
      this.#waiting = undefined
    }, BLOCKED_MS)
    // After a failed write, a fresh line keeps the next record readable.
    this.#writeAll(Buffer.from(this.#midLine ? `\n${batch.text}` : batch.text), (error) => {
      clearTimeout(timer)
      this.#blocked = false
      this.#setError(error && errorMessage(error))
      batch.settle(!error)
      this.#flush()
    })
  }

  #writeAll(bytes: Buffer, done: (error?: Error) => void): void {
    write(this.#fd, bytes, (error, count) => {
      if (error?.code === 'EAGAIN') return void setTimeout(() => this.#writeAll(bytes, done), 5).unref()
      if (error) return done(error)
      if (count > 0) this.#midLine = bytes[count - 1] !== NEWLINE
      if (count < bytes.length) this.#writeAll(bytes.subarray(count), done)
      else done()
    })
  }

  /** Opens the file anew once it has been renamed or removed. */
  #followRotation(): void {
    if (!this.file || Date.now() - this.#checkedAt < ROTATION_CHECK_MS) return
    this.#checkedAt = Date.now()
    try {
      if (statSync(this.file, { throwIfNoEntry: false })?.ino === fstatSync(this.#fd).ino) return
      const old = this.#fd
      this.#fd = openSync(this.file, 'a', 0o600)
      close(old)
    } catch (error) {
      this.log('error', 'cannot reopen the audit log', { error: errorMessage(error) })
    }
  }

  #setError(error: string | undefined): void {
    if (error && !this.error) this.log('error', 'cannot write the audit log, so calls are refused', { error })
    if (!error && this.error) this.log('info', 'the audit log is being written again')
    this.error = error
  }
}
