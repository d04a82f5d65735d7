// One call's marks and totals: what it reads from the store, what it writes there, and the facts that come of it.
import { unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import type { Facts } from '../policy/facts.js'
import { skillsNeeded } from '../policy/lookup.js'
import { memoryOf, type Trigger } from '../policy/memory.js'
import type { Policy } from '../policy/model.js'
import { chainBearer } from '../store/bearer-names.js'
import { isMarked, type Marks, type MarkTest } from '../store/marks.js'
import type { Found, OneTimeValue, Store, Transaction } from '../store/store.js'
import type { Addition, Sum } from '../store/sums.js'
import {
  bearerOfOrigin,
  type Conversations,
  type MarkedChain,
  markingOf,
  mayPassMarks,
  UNSEEN_CHAIN,
  unionOf,
  usesMarks,
} from './marks.js'
import type { Principal, Ticket } from './ticket.js'
import { additionOf } from './totals.js'

/** Who makes a call, as its chain's memory knows them. */
export interface Author {
  readonly chainId: string
  readonly origin: Principal
  /** The id that marks and sums remember. */
  readonly decision: string
  /** The call's approvals, which it uses up if it goes on. */
  readonly uses?: readonly OneTimeValue[] | undefined
}

/** The decisions of the earlier calls that set each mark and last raised each total. */
export interface Causes {
  readonly marks: Readonly<Record<string, string>>
  readonly totals: Readonly<Record<string, string>>
}

export type Remembered = Pick<Facts, 'marks' | 'recentMarks' | 'spent' | 'foreignStore'>
export type MemoryFound = Pick<Found, 'marks' | 'sums' | 'usedUp'>
export type MemoryWrites = Pick<
  NonNullable<Transaction['writes']>,
  'unlessMarked' | 'add' | 'use' | 'marking' | 'decision'
>

interface Asked {
  readonly policy: Policy
  readonly store: Store
  readonly ticket: Ticket | undefined
  readonly person: string | undefined
}

const NOTHING_FOUND: MemoryFound = { marks: [], sums: [], usedUp: false }
const NO_CONVERSATIONS: Conversations = { reads: [], joins: [] }

export const mayRemember = (policy: Policy, { uses }: Author) =>
  usesMarks(policy) || policy.totals.length > 0 || uses !== undefined

export class CallMemory {
  /** The chain's, those of its conversations, and last the origin's if a rule counts that. */
  readonly bearers: readonly string[]
  readonly sums: readonly string[]
  readonly #chain: MarkedChain
  readonly #sets: readonly string[]
  readonly #triggers: readonly Trigger[]
  /** By the total's id. */
  readonly #additions = new Map<string, Addition>()
  readonly #named: readonly string[]
  readonly #borneBy: readonly string[]
  readonly #origin: string | undefined
  readonly #isForeign: boolean

  /** `requests` are the call's facts as if its chain had done nothing. */
  constructor(
    private readonly asked: Asked,
    private readonly author: Author,
    requests: readonly [Facts, ...Facts[]],
    private readonly conversations = NO_CONVERSATIONS,
  ) {
    const { policy, store, ticket, person } = asked
    const [first] = requests
    const { chainId, origin } = author
    const memories = requests.flatMap((facts) => memoryOf(policy, facts) ?? [])
    this.#chain = { chainId, origin, endsAt: ticket?.budget.endsAt ?? first.now + lifetimeOf(policy, first) }
    this.#sets = unique(memories.flatMap(({ sets }) => sets))
    this.#triggers = memories.flatMap(({ triggers }) => triggers)
    // A call adds to a total once, however many things it names.
    for (const spend of memories.flatMap(({ spends }) => spends))
      this.#additions.set(
        spend.total.id,
        additionOf(spend, { facts: first, chainId, until: this.#chain.endsAt, person }),
      )
    this.sums = [...this.#additions.values()].map(({ name }) => name)

    this.#named = [...conversations.joins, ...conversations.reads]
    // Delegated work goes to the store in any case, and with its marks its record can be replayed under new rules.
    const readsMarks = this.#triggers.length > 0 || (ticket && first.intent === 'work' && usesMarks(policy))
    this.#borneBy = readsMarks ? unique([chainBearer(chainId), ...this.#named]) : []
    this.#origin = this.#triggers.some(({ since }) => since !== undefined) ? bearerOfOrigin(origin) : undefined
    this.bearers = this.#origin ? [...this.#borneBy, this.#origin] : this.#borneBy
    this.#isForeign = ticket !== undefined && ticket.store !== store.id
  }

  facts(found = NOTHING_FOUND): Remembered {
    const marks = Object.keys(this.#borne(found)).sort()
    const recent = Object.entries(this.#recent(found)).map(([mark, { at }]) => [mark, at])
    const spent = this.#spent(found).map(([id, { amount }]) => [id, amount])
    return {
      marks: marks.length > 0 ? marks : undefined,
      recentMarks: recent.length > 0 ? Object.fromEntries(recent) : undefined,
      spent: spent.length > 0 ? Object.fromEntries(spent) : undefined,
      foreignStore: this.#isForeign || undefined,
    }
  }

  causes(found = NOTHING_FOUND): Causes | undefined {
    const marks = Object.entries(unionOf([this.#borne(found), this.#recent(found)]))
    const totals = this.#spent(found)
    const decisions = (all: [string, { decision: string }][]) =>
      Object.fromEntries(all.map(([name, { decision }]) => [name, decision]))
    return marks.length + totals.length > 0 ? { marks: decisions(marks), totals: decisions(totals) } : undefined
  }

  /** A mark that is set or passed on here would not reach the gateway that judges the chain's other calls. */
  async objection(): Promise<Refusal | undefined> {
    if (!this.#isForeign) return undefined
    const marks = this.#sets.length > 0 || (await mayPassMarks(this.asked.store, this.#chain.chainId, this.#named))
    return marks ? new Refusal('unavailable', { detail: UNSEEN_CHAIN }) : undefined
  }

  /** For a call that is allowed with what was `found`. They are made only if no further rule has come to hold. */
  writes(found = NOTHING_FOUND): MemoryWrites {
    const { decision, uses } = this.author
    const add = [...this.#additions.values()]
    const marks = this.#sets.length + this.#named.length > 0
    const unlessMarked = this.#triggers.flatMap((trigger) => this.#guard(trigger, found))
    const marking = marks ? markingOf(this.asked.policy, this.#chain, this.#sets, this.conversations) : undefined
    return { unlessMarked, add, use: uses, marking, decision }
  }

  /** A rule needs all its marks, so it is enough to watch one that is missing. */
  #guard({ rule, since }: Trigger, found: MemoryFound): MarkTest[] {
    const testsOf = (mark: string) => [
      ...this.#borneBy.map((bearer) => ({ bearer, mark, since: -1 })),
      ...(this.#origin && since !== undefined ? [{ bearer: this.#origin, mark, since }] : []),
    ]
    const holds = (test: MarkTest) => isMarked(test, this.bearers, found.marks)
    return rule.after.map(testsOf).findLast((tests) => !tests.some(holds)) ?? []
  }

  #borne = ({ marks }: MemoryFound): Marks => unionOf(marks.slice(0, this.#borneBy.length))
  #recent = ({ marks }: MemoryFound): Marks => marks[this.#borneBy.length] ?? {}

  #spent({ sums }: MemoryFound) {
    return [...this.#additions.keys()].flatMap((id, at): [string, Sum][] => {
      const sum = sums[at]
      return sum ? [[id, sum]] : []
    })
  }
}

function lifetimeOf({ parties, limits }: Policy, { target, skill }: Facts): number {
  const party = parties.get(target)
  const skills = party ? skillsNeeded(party, skill) : []
  return skills.reduce((longest, { chainLifetime = 0 }) => Math.max(longest, chainLifetime), limits.chainLifetime)
}
