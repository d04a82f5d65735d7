import { entry, unique } from '../../core/collections.js'
import { REASONS, Refusal } from '../../core/refusal.js'
import { sha256 } from '../../core/text.js'
import { decide } from '../../policy/decide.js'
import type { Facts, PersonFacts } from '../../policy/facts.js'
import type { Policy } from '../../policy/model.js'
import { distinctLacks, type Lack } from '../../policy/observe.js'
import { isOtherKind, parseRecord, type ReadRecord, Repeats } from '../audit-reader.js'
import { recordedFacts } from '../recorded-facts.js'
import { readDecisiveTexts, type TextKeys } from '../recorded-texts.js'

/** Memory stays bounded whatever the log's size. Unless `anyPerson`, each person makes kinds of their own. */
export const MAX_KINDS = 250_000

const isReason = (text: string) => Object.hasOwn(REASONS, text)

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
  readonly totals = { records: 0, observed: 0, pastLimit: 0, needKeys: 0, unreadable: 0 }
  /** The calls that the gateway refused, by reason. Whatever they would have led to is missing from the log. */
  readonly refused = new Map<string, number>()
  readonly #kinds = new Map<string, Observation>()
  /** One copy of each list, however many people's calls have it. */
  readonly #lacks = new Map<string, readonly Lack[]>()
  readonly #repeats = new Repeats()

  constructor(
    private readonly policy: Policy,
    private readonly anyPerson = false,
    private readonly keys?: TextKeys,
  ) {}

  /** The most frequent first. */
  get all(): Observation[] {
    return [...this.#kinds.values()].sort((a, b) => b.count - a.count)
  }

  add(line: string): void {
    const record = parseRecord(line)
    if (!record && isOtherKind(line)) return
    if (!record) return void this.totals.unreadable++
    if (this.#repeats.has(record)) return
    this.totals.records++
    if (record.reason && isReason(record.reason)) {
      this.refused.set(record.reason, (this.refused.get(record.reason) ?? 0) + 1)
    }
    const recorded = record.observed && recordedFacts(record)
    if (!recorded) return
    const { facts, unknown } = readDecisiveTexts(this.policy, record, recorded, this.keys)
    this.totals.observed++
    if (unknown.length > 0) return void this.totals.needKeys++

    const decision = decide(this.policy, facts)
    const refusal = decision instanceof Refusal ? decision : undefined
    const lacking = decision instanceof Refusal ? [] : this.#lacksOf(record, facts, decision.lacks)
    const { now: _now, inputs: _inputs, webhook: _webhook, scopes: _scopes, chain, person, ...rest } = facts
    // Nor does `learn` write any rule that reads these, and they differ from call to call.
    const { marks: _marks, recentMarks: _recent, spent: _spent, first: _first, approvals: _approvals, ...alike } = rest
    const key = sha256(
      JSON.stringify([alike, { ...chain, calls: 0 }, person && this.#telling(person), lacking, refusal?.reason]),
    )
    const known = this.#kinds.get(key)
    if (known) known.count++
    else if (this.#kinds.size === MAX_KINDS) this.totals.pastLimit++
    else {
      const lacks = entry(this.#lacks, JSON.stringify(lacking), () => lacking)
      this.#kinds.set(key, { facts, operation: record.operation, example: record.id, lacks, refusal, count: 1 })
    }
  }

  /** As much of the person as the new policy can tell from others. */
  #telling(person: PersonFacts): PersonFacts {
    const { issuer, aliases = [], subject } = person
    const isListed = [issuer, ...aliases].some((name) => this.policy.people.bySubject.has(`${name} ${subject}`))
    return this.anyPerson && !isListed ? { ...person, subject: '' } : person
  }

  /**
   * A call may ask for several skills. Its facts are those of the first, and only the record's `lacks` name the others.
   * Those are judged too, so that nothing is learned on a log's word alone.
   */
  #lacksOf({ lacks = [] }: ReadRecord, facts: Facts, judged: readonly Lack[]): readonly Lack[] {
    if (lacks.length <= judged.length) return judged
    const skills = unique(lacks.flatMap(({ target, skill, link }) => (target === facts.target && !link && skill) || []))
    const further = skills.flatMap((skill) => {
      const decision = decide(this.policy, { ...facts, intent: 'observe', skill, webhook: undefined })
      return decision instanceof Refusal ? [] : decision.lacks
    })
    return distinctLacks([...judged, ...further])
  }
}
