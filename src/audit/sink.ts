import { write } from 'node:fs'

const NEWLINE = 0x0a

export type Done = (error?: Error) => void

/** Where the audit log's lines go, one write at a time. */
export interface Sink {
  append(lines: Buffer, done: Done): void
  /** Whether it needs an `append`, even of nothing, to catch up with a rotation. */
  isBehind(): boolean
  close(): void
}

/** An open descriptor. */
export class Descriptor implements Sink {
  #midLine = false

  constructor(readonly fd: number) {}

  append(lines: Buffer, done: Done): void {
    // After a failed write, a fresh line keeps the next record readable.
    this.#writeAll(this.#midLine ? Buffer.concat([Buffer.of(NEWLINE), lines]) : lines, done)
  }

  isBehind(): boolean {
    return false
  }

  close(): void {}

  #writeAll(bytes: Buffer, done: Done): void {
    write(this.fd, bytes, (error, count) => {
      if (error?.code === 'EAGAIN') return void setTimeout(() => this.#writeAll(bytes, done), 5).unref()
      if (error) return done(error)
      if (count > 0) this.#midLine = bytes[count - 1] !== NEWLINE
      if (count < bytes.length) this.#writeAll(bytes.subarray(count), done)
      else done()
    })
  }
}
