import type { Readable } from 'node:stream'
import { createUnzip } from 'node:zlib'
import { mergePieces } from '../../core/net/pieces.js'
import { type Refusal, replyTooLarge, upstreamFailed } from '../../core/refusal.js'
import { errorMessage } from '../../core/text.js'
import { Arriving } from '../../protocols/http/arriving.js'
import type { Room } from '../../protocols/http/room.js'

/** A compression flag, then the length. */
const HEADER_BYTES = 5

/** Takes a reply's messages off its stream, each only when it is asked for and no faster than there is room. */
export class GrpcMessages {
  /** The reply's `grpc-encoding`. */
  encoding: unknown
  /** Set once the stream has ended within a message. */
  isCutShort = false
  #isStopped = false
  #isComplete = false
  #wake: (() => void) | undefined
  /** What has come after the last message. */
  #rest: Buffer | undefined

  constructor(
    private readonly stream: Readable,
    private readonly limit: number,
    private readonly room: Room,
  ) {
    mergePieces(stream)
    stream.on('readable', () => this.#wake?.())
  }

  /** The stream has had all that it will get. */
  complete(): void {
    this.#isComplete = true
    this.#wake?.()
  }

  stop(): void {
    this.#isStopped = true
    this.#rest = undefined
    this.complete()
  }

  /** Undefined when there are no more. With `isLast`, the one that came before should have been the last. */
  async next(isLast: boolean): Promise<Buffer | Refusal | undefined> {
    let header: Buffer | undefined
    while (!header || header.length < HEADER_BYTES) {
      const chunk = this.#read(HEADER_BYTES - (header?.length ?? 0))
      if (chunk) header = header ? Buffer.concat([header, chunk]) : chunk
      else if (this.#isComplete) return this.#ended(header !== undefined)
      else await this.#more()
    }
    if (isLast) return upstreamFailed('the agent answered a plain call with a stream')
    const [flag, size] = [header[0], header.readUInt32BE(1)]
    if (size > this.limit) return replyTooLarge(this.limit)

    const body = new Arriving(size)
    while (body.size < size) {
      const chunk = this.#read(size - body.size)
      if (chunk) {
        const wait = this.room.grow(body.size + chunk.length)
        if (wait) await wait
        body.add(chunk)
      } else if (this.#isComplete) {
        body.drop()
        return this.#ended(true)
      } else await this.#more()
    }
    const message = await (flag === 0
      ? body.take(this.room.turns)
      : this.#inflate(flag, await body.take(this.room.turns)))
    if (this.#isStopped) return undefined
    const wait = Buffer.isBuffer(message) && this.room.hold(message.length)
    if (wait) await wait
    return message
  }

  async #inflate(flag: number | undefined, packed: Buffer): Promise<Buffer | Refusal | undefined> {
    if (flag !== 1 || (this.encoding !== 'gzip' && this.encoding !== 'deflate')) {
      return upstreamFailed(`the reply's compression, ${String(this.encoding)}, cannot be read`)
    }
    const body = new Arriving(this.limit)
    try {
      for await (const chunk of createUnzip().end(packed)) {
        if (body.size + chunk.length > this.limit) return replyTooLarge(this.limit)
        if (this.#isStopped) return undefined
        await this.room.grow(packed.length + body.size + chunk.length)
        body.add(chunk)
      }
      return await body.take(this.room.turns)
    } catch (error) {
      return upstreamFailed(`the reply is not valid ${this.encoding}: ${errorMessage(error)}`)
    } finally {
      body.drop()
    }
  }

  /** At most this many bytes, if any have come. */
  #read(most: number): Buffer | undefined {
    const chunk: Buffer | null = this.#isStopped ? null : (this.#rest ?? this.stream.read())
    this.#rest = chunk && chunk.length > most ? chunk.subarray(most) : undefined
    return this.#rest ? chunk?.subarray(0, most) : (chunk ?? undefined)
  }

  #more(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve
    })
  }

  #ended(withinMessage: boolean): undefined {
    this.isCutShort = withinMessage
    return undefined
  }
}
