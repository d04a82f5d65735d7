import type { Transform } from 'node:stream'
import { createBrotliDecompress, createUnzip } from 'node:zlib'

const DECODERS = new Map<string, () => Transform>([
  ['gzip', createUnzip],
  ['x-gzip', createUnzip],
  ['deflate', createUnzip],
  ['br', createBrotliDecompress],
])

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

  constructor(
    private readonly encoding: string,
    private readonly source: Flow,
    private readonly reader: BodyReader,
  ) {}

  data(_: Flow, chunk: Buffer): void {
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

  #open(): Transform | undefined {
    return DECODERS.get(this.encoding)?.()
      .on('data', (chunk: Buffer) => this.reader.data(this, chunk))
      .on('drain', () => this.source.resume())
      .on('end', () => this.reader.end())
      .on('error', (error) => this.abort(new Error(`the reply is not valid ${this.encoding}: ${error.message}`)))
  }
}
