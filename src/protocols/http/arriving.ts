import { countKept, countSpent, isTight } from '../../core/garbage.js'
import { nextTurn, type TakesTurns } from '../../core/turns.js'

const NOTHING = Buffer.alloc(0)
const SLICE_BYTES = 512 * 1024
const READ_PER_TURN = 256 * 1024
/** A smaller chunk takes about as long to read. */
const LEAST_CHUNK_BYTES = 64
const STAGED_FROM = 256 * 1024
/** V8 counts a buffer's untouched pages too, so a body must have this part of its limit to be given all of it. */
const WHOLE_FROM = 1 / 4
/** glibc keeps the pages of a smaller buffer when it is freed. That is quicker, but they are of no use to a larger one. */
const MAPPED_FROM = 32 * 1024 * 1024

/** Resizable buffers, which Node 20 has although its version of the language does not. */
type Stage = ArrayBuffer & { resize(size: number): void }
const Stage = ArrayBuffer as unknown as new (size: number, options: { maxByteLength: number }) => Stage

const collected = new WeakSet<ArrayBufferLike>()

function allocate(size: number): Buffer {
  const padded = size >= MAPPED_FROM * WHOLE_FROM && size < MAPPED_FROM && isTight() ? MAPPED_FROM : size
  countKept(padded)
  const bytes = Buffer.allocUnsafeSlow(padded)
  collected.add(bytes.buffer)
  return padded === size ? bytes : bytes.subarray(0, size)
}

/** Whether a body has memory of its own, which it shares with no other. */
export const isCollected = (body: Buffer) => collected.has(body.buffer)

/**
 * Collects a body. Chunks are copied, since a tiny one may keep a whole read of its socket alive. A large body grows in
 * pages of its own, which go back to the system at once, not when the collector next runs. Once it is large for its
 * limit, the rest goes straight to its final place, since fresh pages cost more than all else here.
 */
export class Arriving {
  size = 0
  #bytes: Buffer = NOTHING
  #stage: Stage | undefined
  /** How much of the body is on the stage, if the rest is not. */
  #staged: number | undefined
  #sincePause = 0

  /** Whoever adds must keep to `limit`. */
  constructor(private readonly limit: number) {}

  add(chunk: Buffer): void {
    const at = this.size
    this.size += chunk.length
    this.#sincePause += Math.max(chunk.length, LEAST_CHUNK_BYTES)
    if (at === 0) this.#bytes = chunk
    else {
      if (this.size > this.#bytes.length) this.#enlarge(at)
      this.#bytes.set(chunk, at)
      if (at > STAGED_FROM) countSpent(chunk.length)
    }
  }

  /** Gives a promise if the source should pause for a turn. Node would read 2 MiB from a socket before serving others. */
  pace(turns: TakesTurns | undefined): Promise<void> | undefined {
    if (this.#sincePause < READ_PER_TURN) return undefined
    this.#sincePause = 0
    return nextTurn(turns)
  }

  /** Gives the body, and starts anew. */
  take(turns?: TakesTurns): Promise<Buffer> | Buffer {
    const [bytes, stage, staged, size] = [this.#bytes, this.#stage, this.#staged, this.size]
    this.#stage = undefined
    this.drop()
    if (!stage) return size === bytes.length ? bytes : bytes.subarray(0, size)
    return unstage(stage, staged ?? size, staged === undefined ? allocate(size) : bytes.subarray(0, size), turns)
  }

  drop(): void {
    this.#stage?.resize(0)
    this.#stage = undefined
    this.#staged = undefined
    this.#bytes = NOTHING
    this.size = 0
    this.#sincePause = 0
  }

  #enlarge(used: number): void {
    const before = this.#stage ? NOTHING : this.#bytes.subarray(0, used)
    const roomy = Math.min(this.limit, Math.ceil(this.size * 1.25))
    if (this.size < STAGED_FROM) this.#bytes = allocate(roomy)
    else if (this.size >= this.limit * WHOLE_FROM) {
      this.#staged = used
      this.#bytes = allocate(this.limit)
    } else {
      this.#stage ??= new Stage(0, { maxByteLength: this.limit })
      this.#stage.resize(Math.min(roomy, this.size + SLICE_BYTES))
      this.#bytes = Buffer.from(this.#stage, 0, this.#stage.byteLength)
    }
    this.#bytes.set(before)
  }
}

/** An ordinary buffer is quicker to read. It is filled from the end, so that the body is never held twice. */
async function unstage(stage: Stage, size: number, whole: Buffer, turns?: TakesTurns): Promise<Buffer> {
  for (let end = size; end > 0; end -= SLICE_BYTES) {
    if (end < size) await nextTurn(turns)
    const start = Math.max(0, end - SLICE_BYTES)
    whole.set(new Uint8Array(stage, start, end - start), start)
    stage.resize(start)
  }
  return whole
}
