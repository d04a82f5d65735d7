import { type Reason, Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import { outcomeOf } from '../policy/described-call.js'
import { callersOf, type Facts } from '../policy/facts.js'
import { skillsNeeded } from '../policy/lookup.js'
import type { Policy, Rule } from '../policy/model.js'
import { isOtherKind, parseRecord, type ReadRecord, Repeats } from './audit-reader.js'
import { CandidateMemory, restsOnUnknown } from './candidate-memory.js'
import { mainRule } from './deciding-rules.js'
import { decisiveUnknowns } from './memberships.js'
import { recordedFacts } from './recorded-facts.js'
import { readDecisiveTexts, type TextKeys, withComparableFirst } from './recorded-texts.js'
import { Budgets } from './replay-budgets.js'

/** Memory stays bounded whatever the log's size. */
const MAX_KINDS_OF_CHANGE = 10_000

/** What may still stop a call that `decide` has allowed. */
const AFTER_DECIDE: ReadonlySet<string> = new Set<Reason>([
  'bad_request',
  'too_large',
  'rate_limited',
  'upstream_failed',
  'unavailable',
])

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
  readonly totals = { replayed: 0, changed: 0, notListed: 0, withoutFacts: 0, unreadable: 0 }
  /** By set, the calls whose outcome may rest on a membership that their records do not hold. */
  readonly unknownSets = new Map<string, number>()
  /** The calls that pass only by the candidate's `unsafeObserve`. */
  observed = 0
  /** The calls whose outcome rests on a text that only the gateway's keys can test. */
  needKeys = 0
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
    const isSamePolicy = record.policy === this.policy.hash
    const recalled = isSamePolicy ? recorded : this.#memory.recall(record, this.#budgets.recount(record, recorded))
    const reading = readDecisiveTexts(this.policy, record, withComparableFirst(recalled, recorded), this.keys)
    const { facts } = reading
    const needsKeys = reading.unknown.length > 0
    if (needsKeys) this.needKeys++
    const decision = decide(this.policy, facts)
    this.totals.replayed++
    if (!(decision instanceof Refusal) && decision.lacks.length > 0) this.observed++
    if (!(decision instanceof Refusal) && facts.intent === 'work') {
      for (const rule of [...decision.rules, ...decision.earlierRules]) this.#used.add(rule)
    }
    // With a rule, it is `decide` that lacked an engine's answer or the chain's store.
    const lackedFact = record.reason === 'unavailable' && Boolean(record.rule)
    const stoppedAnyway = record.reason !== null && AFTER_DECIDE.has(record.reason) && !lackedFact
    const goesOn = needsKeys ? record.decision === 'allow' : !(decision instanceof Refusal || stoppedAnyway)
    this.#budgets.note(record, recorded, goesOn)
    this.#memory.note(record, recalled, goesOn)

    const before = record.reason === null || stoppedAnyway ? 'allow' : record.reason
    let after: string = outcomeOf(decision)
    const unknown = isSamePolicy ? [] : decisiveUnknowns(this.policy, facts, after)
    for (const set of unknown) this.unknownSets.set(set, (this.unknownSets.get(set) ?? 0) + 1)
    // It was stopped before any engine or approver was asked, and would be again.
    const neverAsked = stoppedAnyway && decision instanceof Refusal && (decision.fields.ask ?? decision.fields.awaits)
    // The policy wanted an approval then too, and the gateway could not ask for one.
    const noApprovals = isSamePolicy && lackedFact && after === 'approval_pending'
    if (!needsKeys && (after === before || neverAsked || noApprovals)) return
    if (after === 'bad_input' && this.#lacksInputs(facts)) after = 'cannot_tell'
    if (needsKeys || (decision instanceof Refusal && restsOnUnknown(decision, facts))) after = 'cannot_tell'
    this.totals.changed++
    const target = facts.skill === undefined ? facts.target : `${facts.target}/${facts.skill}`
    const rule = decision instanceof Refusal ? decision.fields.rule : mainRule(decision)?.id
    const kind = {
      chain: callersOf(facts),
      target,
      operation: record.operation,
      before,
      after,
      rule: needsKeys ? undefined : rule,
      ...(unknown.length > 0 && { unknownSets: unknown }),
    }
    const key = JSON.stringify(kind)
    const known = this.#changes.get(key)
    if (known) known.count++
    else if (this.#changes.size < MAX_KINDS_OF_CHANGE) this.#changes.set(key, { ...kind, example: record.id, count: 1 })
    else this.totals.notListed++
  }

  #lacksInputs({ target, skill, inputs = {} }: Facts): boolean {
    const party = this.policy.parties.get(target)
    return (
      party !== undefined && skillsNeeded(party, skill).some((one) => one.inputs.some(([name]) => !(name in inputs)))
    )
  }
}
