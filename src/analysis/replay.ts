import { isDeepStrictEqual } from 'node:util'
import { Refusal } from '../core/refusal.js'
import { decide, grantsBehind } from '../policy/decide.js'
import { outcomeOf } from '../policy/described-call.js'
import { callersOf, type Facts } from '../policy/facts.js'
import type { Policy, Rule } from '../policy/model.js'
import { isOtherKind, parseRecord, type ReadRecord, Repeats } from './audit-reader.js'
import { type Bound, CandidateMemory } from './candidate-memory.js'
import { decisiveUnknowns } from './memberships.js'
import { recordedFacts } from './recorded-facts.js'
import { readDecisiveTexts, type TextKeys, withComparableFirst } from './recorded-texts.js'
import { Budgets } from './replay-budgets.js'
import { answerTo, CANNOT_TELL, outcomeBefore } from './replayed-call.js'

/** Memory stays bounded whatever the log's size. */
const MAX_KINDS_OF_CHANGE = 10_000

/** Calls that are alike and whose outcome changes alike. */
export interface ReplayChange {
  readonly chain: readonly string[]
  readonly target: string
  readonly operation: string | null
  readonly before: string
  /** `cannot_tell` when the candidate needs a fact that the log does not hold. */
  readonly after: string
  readonly rule: string | undefined
  /** The sets of people that the records are silent on, where that may have decided it. */
  readonly unknownSets?: readonly string[] | undefined
  /** The first one's decision id. */
  readonly example: string
  count: number
}

/** Judges recorded calls again, each at its own time, under a candidate policy. */
export class Replay {
  /** `changed` includes `cannotTell`. */
  readonly totals = { replayed: 0, changed: 0, cannotTell: 0, notListed: 0, withoutFacts: 0, unreadable: 0 }
  /** By set, the calls whose outcome may rest on a membership that their records do not hold. */
  readonly unknownSets = new Map<string, number>()
  /** The calls that pass only by the candidate's `unsafeObserve`. */
  observed = 0
  /** The calls whose outcome rests on a text that only the gateway's keys can test. */
  needKeys = 0
  /** The calls whose outcome rests on what an earlier `cannot_tell` call would have spent or marked. */
  dependent = 0
  readonly #changes = new Map<string, ReplayChange>()
  readonly #used = new Set<Rule>()
  readonly #budgets = new Budgets()
  readonly #repeats = new Repeats()
  readonly #memory: CandidateMemory

  constructor(
    private readonly policy: Policy,
    private readonly keys?: TextKeys,
  ) {
    this.#memory = new CandidateMemory(policy)
  }

  get changes(): ReplayChange[] {
    return [...this.#changes.values()].sort((a, b) => b.count - a.count)
  }

  get unusedGrants(): Rule[] {
    return this.policy.rules.filter((rule) => rule.kind === 'allow' && !this.#used.has(rule))
  }

  add(line: string): void {
    const record = parseRecord(line)
    if (record ? this.#repeats.has(record) : isOtherKind(line)) return
    const facts = record && recordedFacts(record)
    if (!record) this.totals.unreadable++
    else if (!facts) this.totals.withoutFacts++
    else this.#judge(record, facts)
  }

  #judge(record: ReadRecord, recorded: Facts): void {
    const { policy } = this
    const isSamePolicy = record.policy === policy.hash
    const states = isSamePolicy ? [recorded] : this.#states(record, recorded)
    const readings = states.map((state) =>
      readDecisiveTexts(policy, record, withComparableFirst(state, recorded), this.keys),
    )
    const possible = readings.flatMap((reading) => reading.possible)
    const { after, rule, goesOn, needsGrants, decision } = answerTo(policy, record, possible)
    const facts = possible[0] ?? recorded
    this.#budgets.note(record, recorded, goesOn)
    this.#memory.note(record, states[0] ?? recorded, goesOn)

    this.totals.replayed++
    const allow = decision instanceof Refusal ? undefined : decision
    if (allow?.lacks.length) this.observed++
    if (needsGrants && facts.intent === 'work') {
      for (const grant of allow ? [...allow.rules, ...allow.earlierRules] : grantsBehind(policy, facts))
        this.#used.add(grant)
    }
    const unknown = isSamePolicy ? [] : decisiveUnknowns(policy, facts, outcomeOf(decision ?? decide(policy, facts)))
    for (const set of unknown) this.unknownSets.set(set, (this.unknownSets.get(set) ?? 0) + 1)
    const before = outcomeBefore(record)
    if (after === before) return
    this.totals.changed++
    if (after === CANNOT_TELL) this.totals.cannotTell++
    if (!decision && readings.some((reading) => reading.unknown.length > 0)) this.needKeys++
    else if (!decision) this.dependent++
    const target = facts.skill === undefined ? facts.target : `${facts.target}/${facts.skill}`
    const kind = {
      chain: callersOf(facts),
      target,
      operation: record.operation,
      before,
      after,
      rule,
      ...(unknown.length > 0 && { unknownSets: unknown }),
    }
    const key = JSON.stringify(kind)
    const known = this.#changes.get(key)
    if (known) known.count++
    else if (this.#changes.size < MAX_KINDS_OF_CHANGE) this.#changes.set(key, { ...kind, example: record.id, count: 1 })
    else this.totals.notListed++
  }

  /**
   * The call's facts with the least and, if that differs, the most that earlier calls would have spent and marked.
   * More of either can only fail more checks, so an answer that is the same for both holds for all between them.
   */
  #states(record: ReadRecord, recorded: Facts): Facts[] {
    const at = (bound: Bound) => this.#memory.recall(record, this.#budgets.recount(record, recorded, bound), bound)
    const least = at('least')
    if (this.totals.cannotTell === 0) return [least]
    const most = at('most')
    return isDeepStrictEqual(least, most) ? [least] : [least, most]
  }
}
