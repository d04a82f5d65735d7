const CAPACITY = 4 * 1024 * 1024
const MARKS = 5
const NEWLINE = 0x0a

/** The lines written over the last few marks, as far as they fit in one ring of bytes. */
export class RecentLines {
  readonly #ring = Buffer.allocUnsafeSlow(CAPACITY)
  #total = 0
  #marks = [0]

  add(lines: Buffer): void {
    for (let done = 0; done < lines.length; ) {
      const count = lines.copy(this.#ring, this.#total % CAPACITY, done)
      done += count
      this.#total += count
    }
  }

  mark(): void {
    this.#marks = [...this.#marks.slice(-MARKS), this.#total]
  }

  /** Gives the lines, and forgets them. */
  take(): Buffer {
    const wanted = this.#total - (this.#marks[0] ?? 0)
    const size = Math.min(wanted, CAPACITY)
    const start = (this.#total - size) % CAPACITY
    const lines = Buffer.concat([this.#ring.subarray(start, start + size), this.#ring], size)
    this.forget()
    return wanted > size ? lines.subarray(lines.indexOf(NEWLINE) + 1) : lines
  }

  forget(): void {
    this.#marks = [this.#total]
  }
}
