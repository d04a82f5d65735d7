import type { Transform } from 'node:stream'
import { createBrotliDecompress, createUnzip } from 'node:zlib'
import type { Room } from '../../protocols/http/room.js'

const DECODERS = new Map<string, () => Transform>([
  ['gzip', createUnzip],
  ['x-gzip', createUnzip],
  ['deflate', createUnzip],
  ['br', createBrotliDecompress],
])

/** RFC 7932, section 9.1. Windows of up to 128 KiB are all taken as that. */
const brotliWindow = (first: number) => 2 ** (17 + (first & 1 ? (first >> 1) & 7 : 0))

/** The source of a body's bytes. */
export interface Flow {
  pause(): void
  resume(): void
  abort(reason: Error): void
}

/** Where a body's bytes go. */
export interface BodyReader {
  data(flow: Flow, chunk: Buffer): void
  end(): void
  fail(error: Error): void
}

/** Stands between a compressed reply and its reader, and inflates no faster than that reads. */
export class Inflater implements BodyReader, Flow {
  #decoder: Transform | undefined
  #over = false
  #inflated = 0
  /** How much of its output the decoder keeps, where that is worth counting. */
  #window = 0

  constructor(
    private readonly encoding: string,
    private readonly source: Flow,
    private readonly reader: BodyReader,
  ) {}

  data(_: Flow, chunk: Buffer): void {
    if (!this.#decoder && this.encoding === 'br') this.#window = brotliWindow(chunk[0] ?? 0)
    // Made at the first byte, since an empty body is none the worse for the header.
    this.#decoder ??= this.#open()
    if (!this.#decoder) this.abort(new Error(`the reply's Content-Encoding, ${this.encoding}, cannot be read`))
    else if (!this.#decoder.write(chunk)) this.source.pause()
  }

  end(): void {
    if (this.#decoder) this.#decoder.end()
    else this.reader.end()
  }

  fail(error: Error): void {
    if (this.#over) return
    this.#over = true
    this.#decoder?.destroy()
    this.reader.fail(error)
  }

  pause(): void {
    this.#decoder?.pause()
  }

  resume(): void {
    this.#decoder?.resume()
  }

  abort(reason: Error): void {
    this.fail(reason)
    this.source.abort(reason)
  }

  /** Adds what the decoder keeps, which in a stream outlasts each event. */
  counting(room: Room): Room {
    const kept = () => Math.min(this.#inflated, this.#window)
    return { ...room, grow: (size) => room.grow(size + kept()), hold: (size) => room.hold(size + kept()) }
  }

  #open(): Transform | undefined {
    return DECODERS.get(this.encoding)?.()
      .on('data', (chunk: Buffer) => {
        this.#inflated += chunk.length
        this.reader.data(this, chunk)
      })
      .on('drain', () => this.source.resume())
      .on('end', () => this.reader.end())
      .on('error', (error) => this.abort(new Error(`the reply is not valid ${this.encoding}: ${error.message}`)))
  }
}
