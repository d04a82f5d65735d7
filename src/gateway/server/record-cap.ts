import { randomUUID } from 'node:crypto'

const PERIOD_MS = 60_000
const MAX_RECORDS = { ofOnePeer: 60, inAll: 200 }
const COUNT_FOR_MS = 5000
const MAX_COUNTED_NAMES = 1000
const LISTED_NAMES = 5

/** Stands for refusals that got no record of their own. */
export interface Summary {
  readonly id: string
  readonly count: number
  /** If they all came from one address. */
  readonly peer: string | undefined
  readonly detail: string
}

class Counts extends Map<string, number> {
  add(name: string): void {
    if (this.has(name) || this.size < MAX_COUNTED_NAMES) this.set(name, (this.get(name) ?? 0) + 1)
  }

  /** The most frequent, of `total`. */
  list(total: number): string {
    const listed = [...this].sort(([, a], [, b]) => b - a).slice(0, LISTED_NAMES)
    const others = listed.reduce((left, [, count]) => left - count, total)
    return [...listed, ...(others > 0 ? [['others', others]] : [])].map(([name, n]) => `${name}: ${n}`).join(', ')
  }
}

/** Keeps strangers from filling the audit log and the console's feed. What is past the cap is counted, and summed up. */
export class RecordCap {
  #period = { endsAt: 0, records: 0, peers: new Counts() }
  #excess: { id: string; count: number; peers: Counts; causes: Counts; timer: NodeJS.Timeout } | undefined

  /** `stopping` brings the last summary forward. */
  constructor(
    private readonly stopping: AbortSignal,
    private readonly write: (summary: Summary) => void,
  ) {}

  /** Undefined if this refusal may have its own record. Otherwise the id of the summary that will count it. */
  take(peer = 'unknown', cause = ''): string | undefined {
    const now = performance.now()
    if (now >= this.#period.endsAt) this.#period = { endsAt: now + PERIOD_MS, records: 0, peers: new Counts() }
    const period = this.#period
    const hasRoom = period.records < MAX_RECORDS.inAll && (period.peers.get(peer) ?? 0) < MAX_RECORDS.ofOnePeer
    if (hasRoom || this.stopping.aborted) {
      period.records++
      period.peers.add(peer)
      return undefined
    }
    if (!this.#excess) {
      const timer = setTimeout(this.#sumUp, COUNT_FOR_MS).unref()
      this.#excess = { id: randomUUID(), count: 0, peers: new Counts(), causes: new Counts(), timer }
      this.stopping.addEventListener('abort', this.#sumUp)
    }
    this.#excess.count++
    this.#excess.peers.add(peer)
    this.#excess.causes.add(cause)
    return this.#excess.id
  }

  readonly #sumUp = (): void => {
    if (!this.#excess) return
    const { id, count, peers, causes, timer } = this.#excess
    this.#excess = undefined
    clearTimeout(timer)
    this.stopping.removeEventListener('abort', this.#sumUp)
    const detail = `too many unreadable requests to record each. By cause, ${causes.list(count)}. By address, ${peers.list(count)}`
    this.write({ id, count, peer: peers.size === 1 ? [...peers.keys()][0] : undefined, detail })
  }
}
