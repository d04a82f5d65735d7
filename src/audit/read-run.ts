import type { ChainedLine } from './chained-line.js'

export interface Place {
  /** `FILE:LINE`, or `--head`. */
  readonly name: string
  /** Counts the lines of all the files, in the order given. */
  readonly order: number
}

export interface Problem<At = Place> {
  readonly at: At
  readonly what: 'changed' | 'removed' | 'added' | 'moved' | 'unsigned'
  readonly detail: string
}

/** Sequence numbers that were skipped. After a truncation the gateway writes them again, with those that follow. */
interface Gap {
  /** 0 before the first record that was read. */
  readonly from: number
  readonly to: number
  readonly at: Place
  /** The record before the one that would fill it next. */
  filled: { readonly seq: number; readonly hash: string } | undefined
  /** Where the first of its records turned up. */
  foundAt?: Place
}

const MAX_GAPS = 1000

export const records = (from: number, to: number) => (from === to ? `record ${from}` : `records ${from} to ${to}`)

/** What has been read of one run, and whether it came in order. */
export class ReadRun {
  readonly id: string
  first: number
  last: number
  lastAt: Place
  /** The last record that a signature covers. */
  proved = 0
  /** The last checkpoint, whether or not its signature could be checked. */
  checkpointed = 0
  logId: string | undefined
  stopped = false
  /** From its first checkpoint. `inOrder` says that the record it follows had been read by then. */
  opening: { readonly follows: string | undefined; readonly inOrder: boolean } | undefined
  #hash: string
  #gaps: Gap[]

  constructor(
    { run, seq, hash }: ChainedLine,
    readonly firstAt: Place,
    private readonly report: (problem: Problem) => void,
  ) {
    this.id = run
    this.first = this.last = seq
    this.lastAt = firstAt
    this.#hash = hash
    this.#gaps = [{ from: 0, to: seq - 1, at: firstAt, filled: undefined }]
  }

  /** `repeated` says that the same record has been read before. */
  add(line: ChainedLine, at: Place, repeated: boolean): void {
    const { seq, prev, hash } = line
    if (seq <= this.last) return void this.#addEarlier(line, at, repeated)
    if (this.stopped) return void this.report({ at, what: 'added', detail: `record ${seq} follows the gateway's stop` })
    if (seq > this.last + 1) {
      this.#gaps.push({ from: this.last + 1, to: seq - 1, at, filled: { seq: this.last, hash: this.#hash } })
      if (this.#gaps.length > MAX_GAPS) this.#reportGaps(this.#gaps.splice(0, 1))
    } else if (prev !== this.#hash && line.intact) {
      const detail = `record ${this.last} is not the one that record ${seq}, at ${at.name}, was linked to`
      this.report({ at: this.lastAt, what: 'changed', detail })
    }
    this.last = seq
    this.lastAt = at
    this.#hash = hash
  }

  finish(): void {
    this.#reportGaps(this.#gaps)
  }

  /** How many of the records that were read come after this one. */
  countAfter(seq: number): number {
    const beyond = (from: number, to: number) => Math.max(0, to - Math.max(seq, from - 1))
    const missing = this.#gaps.filter(({ from, foundAt }) => from > 0 && !foundAt)
    return missing.reduce((count, { from, to }) => count - beyond(from, to), beyond(this.first, this.last))
  }

  #addEarlier({ seq, prev, hash }: ChainedLine, at: Place, repeated: boolean): void {
    const continues = ({ filled }: Gap) => filled?.seq === seq - 1 && filled.hash === prev
    if (repeated) {
      const closed = this.#gaps.findIndex((gap) => gap.to === seq - 1 && continues(gap))
      if (closed >= 0) this.#gaps.splice(closed, 1)
      return
    }
    const gap = this.#gaps.find(({ from, to }) => from <= seq && seq <= to)
    if (!gap) return void this.report({ at, what: 'added', detail: `there has already been a record ${seq}` })
    gap.foundAt ??= at
    if (!gap.filled || continues(gap)) gap.filled = { seq, hash }
    else if (gap.from === 0) this.report({ at, what: 'moved', detail: `record ${seq} belongs before ${gap.at.name}` })
    this.first = Math.min(this.first, seq)
  }

  #reportGaps(gaps: readonly Gap[]): void {
    for (const { from, to, at, foundAt } of gaps) {
      const span = records(from || this.first, to)
      if (foundAt) this.report({ at: foundAt, what: 'moved', detail: `${span} should come before ${at.name}` })
      else if (from > 0) this.report({ at, what: 'removed', detail: `${span} should come before this line` })
    }
  }
}
