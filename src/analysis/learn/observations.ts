import { Refusal } from '../../core/refusal.js'
import { decide } from '../../policy/decide.js'
import type { Facts } from '../../policy/facts.js'
import type { Policy } from '../../policy/model.js'
import { type Lack, observes } from '../../policy/observe.js'
import { parseRecord, type ReadRecord, Repeats } from '../audit-reader.js'
import { recordedFacts } from '../recorded-facts.js'

/** Memory stays bounded whatever the log's size. Each person makes kinds of their own. */
export const MAX_KINDS = 500_000

/** Observed calls that any policy that `learn` may write judges alike. */
export interface Observation {
  /** The first one's. */
  readonly facts: Facts
  readonly operation: string | null
  readonly example: string
  readonly lacks: readonly Lack[]
  /** Why the given policy refuses them even with its `unsafeObserve`. */
  readonly refusal: Refusal | undefined
  count: number
}

/** Gathers the calls of a log that only `unsafeObserve` let through. */
export class Observations {
  readonly totals = { records: 0, observed: 0, pastLimit: 0, unreadable: 0 }
  readonly #kinds = new Map<string, Observation>()
  readonly #repeats = new Repeats()

  constructor(private readonly policy: Policy) {}

  /** The most frequent first. */
  get all(): Observation[] {
    return [...this.#kinds.values()].sort((a, b) => b.count - a.count)
  }

  add(line: string): void {
    const record = parseRecord(line)
    if (!record) return void this.totals.unreadable++
    if (this.#repeats.has(record)) return
    this.totals.records++
    const facts = record.observed && recordedFacts(record)
    if (!facts) return
    this.totals.observed++

    const decision = decide(this.policy, facts)
    const refusal = decision instanceof Refusal ? decision : undefined
    const lacks = decision instanceof Refusal ? [] : this.#lacksOf(record, decision.lacks)
    const { now: _now, inputs: _inputs, webhook: _webhook, scopes: _scopes, chain, ...alike } = facts
    const key = JSON.stringify([alike, { ...chain, calls: 0 }, lacks, refusal?.reason])
    const known = this.#kinds.get(key)
    if (known) known.count++
    else if (this.#kinds.size === MAX_KINDS) this.totals.pastLimit++
    else this.#kinds.set(key, { facts, operation: record.operation, example: record.id, lacks, refusal, count: 1 })
  }

  /** A call may ask several things. Its facts are those of the first, and only the record has what the others lacked. */
  #lacksOf({ policy, lacks = [] }: ReadRecord, judged: readonly Lack[]): readonly Lack[] {
    if (policy !== this.policy.hash || lacks.length <= judged.length) return judged
    return lacks.filter(({ caller, target }) => {
      const party = this.policy.parties.get(target)
      return party !== undefined && observes(this.policy, party, [caller])
    })
  }
}
