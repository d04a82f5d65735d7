import { hash, type KeyObject, randomBytes, sign } from 'node:crypto'
import { canonicalJson } from './canonical-json.js'

/** One record's place in a hash chain. A run is what one process wrote with no failed write in between. */
export interface Head {
  readonly run: string
  readonly seq: number
  readonly hash: string
}

/** Where a gateway's hash chain stands. `logId` stays the same across runs. */
export interface Position {
  readonly logId: string
  readonly head?: Head | undefined
}

export interface SigningKey {
  readonly kid: string
  readonly privateKey: KeyObject
}

/** `resume` begins a run after a failed write, as `start` does in a new process. */
export type CheckpointEvent = 'start' | 'resume' | 'interval' | 'stop'

/** The lines of one write. */
export interface Lines {
  readonly text: string
  readonly checkpoints: readonly Head[]
}

export const SIGNATURE_ENCODING = 'ieee-p1363'
const RECORDS_PER_CHECKPOINT = 10_000

export const newId = () => randomBytes(8).toString('hex')
export const formatHead = ({ run, seq, hash }: Head) => `${run}:${seq}:${hash}`

/** `body` is the canonical JSON of the record without the hash chain's fields. */
export const hashOf = (run: string, seq: number, prev: string, body: string) =>
  hash('sha256', `${run}:${seq}:${prev}:${body}`, 'base64url')

/** The same keys sign JWTs, whose signed text never holds a space. */
export const signedBytes = (hash: string) => Buffer.from(`hopward audit checkpoint ${hash}`)

/** Numbers, links and signs the records of one gateway. Each `link` is followed by `written` or `failed`. */
export class HashChain {
  readonly logId: string
  /** The last record that the sink is known to hold. */
  #written: Head | undefined
  #opening: 'start' | 'resume' | undefined = 'start'
  #run = ''
  #seq = 0
  #hash = ''
  #unsigned = 0

  constructor(
    { logId, head }: Position,
    private readonly key: () => SigningKey,
  ) {
    this.logId = logId
    this.#written = head
  }

  /** Whether this process has had anything to write. */
  get begun(): boolean {
    return this.#opening !== 'start'
  }

  get needsCheckpoint(): boolean {
    return this.#unsigned > 0 || this.#opening === 'resume'
  }

  /** `bodies` are records in canonical JSON. `closing` asks for a checkpoint after them. */
  link(bodies: readonly string[], closing?: 'interval' | 'stop'): Lines {
    const checkpoints: Head[] = []
    let text = ''
    if (bodies.length === 0 && !closing) return { text, checkpoints }
    if (this.#opening) {
      this.#run = newId()
      this.#seq = this.#written?.seq ?? 0
      this.#hash = this.#written?.hash ?? ''
      text += this.#checkpoint(this.#opening, checkpoints, this.#written?.run)
      this.#opening = undefined
    }
    for (const body of bodies) text += `${this.#next(body)}}\n`
    this.#unsigned += bodies.length
    if (closing || this.#unsigned >= RECORDS_PER_CHECKPOINT)
      text += this.#checkpoint(closing ?? 'interval', checkpoints)
    return { text, checkpoints }
  }

  written(): void {
    if (!this.#opening) this.#written = this.#head()
  }

  /** Nothing tells how much of a failed write arrived, so a new run goes on from the write before it. */
  failed(): void {
    this.#opening ??= 'resume'
  }

  #head(): Head {
    return { run: this.#run, seq: this.#seq, hash: this.#hash }
  }

  /** The record's line, up to its closing brace. */
  #next(body: string): string {
    const prev = this.#hash
    this.#hash = hashOf(this.#run, ++this.#seq, prev, body)
    return `${body.slice(0, -1)},"run":"${this.#run}","seq":${this.#seq},"prev":"${prev}","hash":"${this.#hash}"`
  }

  #checkpoint(event: CheckpointEvent, heads: Head[], follows?: string): string {
    const { kid, privateKey } = this.key()
    const time = new Date().toISOString()
    const line = this.#next(canonicalJson({ kind: 'checkpoint', event, time, logId: this.logId, follows, kid }))
    const signature = sign('sha256', signedBytes(this.#hash), { key: privateKey, dsaEncoding: SIGNATURE_ENCODING })
    heads.push(this.#head())
    this.#unsigned = 0
    return `${line},"signature":"${signature.toString('base64url')}"}\n`
  }
}
