import { Countdown } from '../core/countdown.js'
import type { Log } from '../core/log.js'
import { errorMessage } from '../core/text.js'
import type { AuditRecord, OutcomeRecord } from './audit-record.js'
import { wellFormedJson } from './canonical-json.js'
import { formatHead, HashChain, type Head, type SigningKey } from './hash-chain.js'
import { HeadFile } from './head-file.js'
import { RotatedFile } from './rotated-file.js'
import { Descriptor, type Sink } from './sink.js'

const STANDARD_OUTPUT = 1
/** A sink that takes longer than this counts as blocked. */
const BLOCKED_MS = 2000
const ROTATION_CHECK_MS = 1000
const CHECKPOINT_MS = 10_000

export interface AuditSettings {
  /** Standard output, if none. */
  readonly file: string | undefined
  readonly headFile: string
  readonly key: () => SigningKey
}

class Batch {
  readonly records: string[] = []
  checkpoint: 'interval' | 'stop' | undefined
  settle: (written: boolean) => void = () => {}
  readonly written = new Promise<boolean>((resolve) => {
    this.settle = resolve
  })
}

/** Appends hash-chained JSON lines off the event loop. Records that arrive together share one write. */
export class AuditLog {
  /** Why the latest write failed. */
  error: string | undefined
  readonly #sink: Sink
  readonly #checker = setInterval(() => this.followRotation(), ROTATION_CHECK_MS).unref()
  readonly #signer = setInterval(() => this.#checkpoint(), CHECKPOINT_MS).unref()
  readonly #headFile: HeadFile
  readonly #chain: HashChain
  #waiting: Batch | undefined
  #writing: Batch | undefined
  #blocked = false
  #closed = false

  constructor(
    { file, headFile, key }: AuditSettings,
    private readonly log: Log,
  ) {
    this.#sink = file ? new RotatedFile(file, log) : new Descriptor(STANDARD_OUTPUT)
    this.#headFile = new HeadFile(headFile, log)
    this.#chain = new HashChain(this.#headFile.read(), key)
  }

  /** Resolves to whether the operating system has taken the record. */
  write(record: AuditRecord | OutcomeRecord): Promise<boolean> {
    if (this.#blocked || this.#closed) return Promise.resolve(false)
    const batch = this.#nextBatch()
    batch.records.push(wellFormedJson(record))
    return batch.written
  }

  /** Catches up with a rotation now. A write does so by itself. */
  followRotation(): void {
    if (this.#blocked || this.#closed || this.#waiting || this.#writing || !this.#sink.isBehind()) return
    this.#waiting = new Batch()
    this.#flush()
  }

  async close(): Promise<void> {
    clearInterval(this.#checker)
    clearInterval(this.#signer)
    this.#closed = true
    if (!this.#blocked && (this.#chain.begun || this.#waiting)) this.#nextBatch().checkpoint = 'stop'
    await (this.#waiting ?? this.#writing)?.written
    if (!this.#blocked) this.#sink.close()
  }

  #nextBatch(): Batch {
    if (!this.#waiting) {
      this.#waiting = new Batch()
      if (!this.#writing) setImmediate(() => this.#flush())
    }
    return this.#waiting
  }

  #checkpoint(): void {
    if (!this.#blocked && this.#chain.needsCheckpoint) this.#nextBatch().checkpoint = 'interval'
  }

  #flush(): void {
    const batch = this.#waiting
    this.#writing = batch
    this.#waiting = undefined
    if (!batch) return

    const clock = new Countdown(BLOCKED_MS, () => {
      this.#blocked = true
      this.#setError(`the sink has taken nothing for ${BLOCKED_MS} ms`)
      batch.settle(false)
      this.#waiting?.settle(false)
      this.#waiting = undefined
    })
    const { text, checkpoints } = this.#chain.link(batch.records, batch.checkpoint)
    this.#sink.append(Buffer.from(text), (error) => {
      clock.stop()
      this.#blocked = false
      this.#setError(error && errorMessage(error))
      if (error) this.#chain.failed()
      else this.#confirm(checkpoints)
      batch.settle(!error)
      this.#flush()
    })
  }

  #confirm(checkpoints: readonly Head[]): void {
    this.#chain.written()
    const { logId } = this.#chain
    for (const head of checkpoints) {
      this.#headFile.save({ logId, head })
      this.log('info', 'audit checkpoint', { logId, head: formatHead(head) })
    }
  }

  #setError(error: string | undefined): void {
    if (error && !this.error) this.log('error', 'cannot write the audit log, so calls are refused', { error })
    if (!error && this.error) this.log('info', 'the audit log is being written again')
    this.error = error
  }
}
