import type { Log } from '../core/log.js'
import { errorMessage } from '../core/text.js'
import type { AuditRecord, OutcomeRecord } from './audit-record.js'
import { RotatedFile } from './rotated-file.js'
import { Descriptor, type Sink } from './sink.js'

const STANDARD_OUTPUT = 1
/** A sink that takes longer than this counts as blocked. */
const BLOCKED_MS = 2000
const ROTATION_CHECK_MS = 1000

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
  readonly #sink: Sink
  readonly #checker = setInterval(() => this.followRotation(), ROTATION_CHECK_MS).unref()
  #waiting: Batch | undefined
  #writing: Batch | undefined
  #blocked = false

  constructor(
    file: string | undefined,
    private readonly log: Log,
  ) {
    this.#sink = file ? new RotatedFile(file, log) : new Descriptor(STANDARD_OUTPUT)
  }

  /** Resolves to whether the operating system has taken the record. */
  write(record: AuditRecord | OutcomeRecord): Promise<boolean> {
    if (this.#blocked) return Promise.resolve(false)
    if (!this.#waiting) {
      this.#waiting = new Batch()
      if (!this.#writing) setImmediate(() => this.#flush())
    }
    this.#waiting.text += `${JSON.stringify(record)}\n`
    return this.#waiting.written
  }

  /** Catches up with a rotation now. A write does so by itself. */
  followRotation(): void {
    if (this.#blocked || this.#waiting || this.#writing || !this.#sink.isBehind()) return
    this.#waiting = new Batch()
    this.#flush()
  }

  async close(): Promise<void> {
    clearInterval(this.#checker)
    this.followRotation()
    await (this.#waiting ?? this.#writing)?.written
    const busy = this.#blocked
    this.#blocked = true
    if (!busy) this.#sink.close()
  }

  #flush(): void {
    const batch = this.#waiting
    this.#writing = batch
    this.#waiting = undefined
    if (!batch) return

    const timer = setTimeout(() => {
      this.#blocked = true
      this.#setError(`the sink has taken nothing for ${BLOCKED_MS} ms`)
      batch.settle(false)
      this.#waiting?.settle(false)
      this.#waiting = undefined
    }, BLOCKED_MS)
    this.#sink.append(Buffer.from(batch.text), (error) => {
      clearTimeout(timer)
      this.#blocked = false
      this.#setError(error && errorMessage(error))
      batch.settle(!error)
      this.#flush()
    })
  }

  #setError(error: string | undefined): void {
    if (error && !this.error) this.log('error', 'cannot write the audit log, so calls are refused', { error })
    if (!error && this.error) this.log('info', 'the audit log is being written again')
    this.error = error
  }
}
