import { nextTurn } from '../../core/turns.js'

const NOTHING = Buffer.alloc(0)
const SLICE_BYTES = 1024 * 1024
const STAGED_FROM = 256 * 1024

/** Resizable buffers, which Node 20 has although its version of the language does not. */
type Stage = ArrayBuffer & { resize(size: number): void }
const Stage = ArrayBuffer as unknown as new (size: number, options: { maxByteLength: number }) => Stage

const collected = new WeakSet<ArrayBufferLike>()

function allocate(size: number): Buffer {
  const bytes = Buffer.allocUnsafeSlow(size)
  collected.add(bytes.buffer)
  return bytes
}

/** Whether a body has memory of its own, which it shares with no other. */
export const isCollected = (body: Buffer) => collected.has(body.buffer)

/**
 * Collects a body. Chunks are copied, since a tiny one may keep a whole read of its socket alive. A large body grows in
 * pages of its own, which go back to the system at once, not when the collector next runs.
 */
export class Arriving {
  size = 0
  #bytes: Buffer = NOTHING
  #stage: Stage | undefined

  /** Whoever adds must keep to `limit`. */
  constructor(private readonly limit: number) {}

  add(chunk: Buffer): void {
    const at = this.size
    this.size += chunk.length
    if (at === 0) this.#bytes = chunk
    else {
      if (this.size > this.#bytes.length) this.#enlarge(at)
      this.#bytes.set(chunk, at)
    }
  }

  /** Gives the body, and starts anew. */
  take(): Promise<Buffer> | Buffer {
    const [bytes, stage, size] = [this.#bytes, this.#stage, this.size]
    this.#stage = undefined
    this.drop()
    return stage ? unstage(stage, size) : size === bytes.length ? bytes : bytes.subarray(0, size)
  }

  drop(): void {
    this.#stage?.resize(0)
    this.#stage = undefined
    this.#bytes = NOTHING
    this.size = 0
  }

  #enlarge(used: number): void {
    const before = this.#stage ? NOTHING : this.#bytes.subarray(0, used)
    const roomy = Math.min(this.limit, Math.ceil(this.size * 1.25))
    if (this.size < STAGED_FROM) this.#bytes = allocate(roomy)
    else {
      this.#stage ??= new Stage(0, { maxByteLength: this.limit })
      this.#stage.resize(Math.min(roomy, this.size + SLICE_BYTES))
      this.#bytes = Buffer.from(this.#stage, 0, this.#stage.byteLength)
    }
    this.#bytes.set(before)
  }
}

/** An ordinary buffer is quicker to read. It is filled from the end, so that the body is never held twice. */
async function unstage(stage: Stage, size: number): Promise<Buffer> {
  const whole = allocate(size)
  for (let end = size; end > 0; end -= SLICE_BYTES) {
    if (end < size) await nextTurn()
    const start = Math.max(0, end - SLICE_BYTES)
    whole.set(new Uint8Array(stage, start, end - start), start)
    stage.resize(start)
  }
  return whole
}
