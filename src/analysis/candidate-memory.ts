import { LRUCache } from 'lru-cache'
import { unique } from '../core/collections.js'
import { exceeds, isNegative, minus, plus } from '../core/decimal.js'
import { tenantOf } from '../core/names.js'
import type { Refusal } from '../core/refusal.js'
import { type Effects, sumKey } from '../policy/effects.js'
import { callersOf, type Facts, type FirstCall } from '../policy/facts.js'
import { skillsNeeded } from '../policy/lookup.js'
import { memoryOf } from '../policy/memory.js'
import type { Policy, Total } from '../policy/model.js'
import { totalsOf, UNKNOWN_START } from '../policy/totals.js'
import { NOT_KNOWN } from '../policy/work-checks.js'

/** Of chains, of origins and of sums. Memory stays bounded however many calls there are. */
const MAX_REMEMBERED = 100_000

/** A call as it really went, under another policy. */
export interface PastCall extends Effects {
  readonly chainId?: string | undefined
  /** Of the caller's token. */
  readonly subject?: string | undefined
  /** The task that it names. */
  readonly task?: string | undefined
  readonly decision: 'allow' | 'deny'
}

/** Whether a call would go on under the candidate. `maybe` where the log cannot tell. */
export type GoesOn = boolean | 'maybe'

/** `least` counts the calls that would surely have gone on, and `most` also those that might have. */
export type Bound = 'least' | 'most'

/** What the calls seen so far really did, and what they would have done. */
type Sides<Value> = Record<'were' | Bound, Value>

interface Sum extends Sides<string> {
  /** A call that might have gone on had an amount that the log does not hold. */
  isUnbounded: boolean
}

interface Chain extends Sides<readonly string[]> {
  readonly origin: string | undefined
  readonly first: FirstCall | undefined
}

/**
 * The marks, totals and first calls that chains would have under a candidate policy. What a call's facts hold beyond
 * the calls seen here, such as the marks of an older conversation, stays as it was.
 */
export class CandidateMemory {
  readonly #chains = new LRUCache<string, Chain>({ max: MAX_REMEMBERED })
  readonly #origins = new LRUCache<string, Sides<Map<string, number>>>({ max: MAX_REMEMBERED })
  readonly #sums = new LRUCache<string, Sum>({ max: MAX_REMEMBERED })
  readonly #isUsed: boolean

  constructor(private readonly policy: Policy) {
    const { marks, totals, requirements } = policy
    this.#isUsed = marks.size > 0 || totals.length > 0 || requirements.some(({ startedAt }) => startedAt.length > 0)
  }

  /** The facts, with the candidate's state. */
  recall(call: PastCall, recorded: Facts, bound: Bound = 'least'): Facts {
    if (!this.#isUsed || recorded.intent !== 'work') return recorded
    const chain = this.#chainOf(call, recorded)
    const first = startsChain(call, recorded) ? undefined : (chain.first ?? recorded.first ?? UNKNOWN_START)
    const facts = { ...recorded, first }
    const origin = chain.origin === undefined ? undefined : this.#origins.get(chain.origin)
    const olderMarks = (recorded.marks ?? []).filter((mark) => !chain.were.includes(mark))
    const olderRecent = Object.entries(recorded.recentMarks ?? {}).filter(([mark]) => !origin?.were.has(mark))
    const recent = [...olderRecent, ...(origin?.[bound] ?? [])].sort(([, a], [, b]) => a - b)
    const spent = (memoryOf(this.policy, facts)?.spends ?? []).map(({ total, max }) => {
      const { were, [bound]: wouldBe, isUnbounded } = this.#sums.get(accountOf(total, call, facts)) ?? NOTHING_SPENT
      if (bound === 'most' && isUnbounded) return [total.id, isNegative(max) ? '0' : plus(max, '1')]
      const stood = (wasCounted(total, call) && recorded.spent?.[total.id]) || '0'
      return [total.id, exceeds(stood, were) ? plus(wouldBe, minus(stood, were)) : wouldBe]
    })
    return {
      ...facts,
      marks: unique([...olderMarks, ...chain[bound]]),
      recentMarks: Object.fromEntries(recent),
      spent: Object.fromEntries(spent),
    }
  }

  /** `facts` are those that the candidate judged. */
  note(call: PastCall, facts: Facts, wouldGoOn: GoesOn): void {
    if (!this.#isUsed || facts.intent !== 'work') return
    const { sets = [], spends = [] } = memoryOf(this.policy, facts) ?? {}
    const wentOn = call.decision === 'allow'
    const chain = this.#chainOf(call, facts)
    if (call.chainId !== undefined) this.#chains.set(call.chainId, chain)
    const isSure = wouldGoOn === true
    const set = { were: wentOn ? (call.sets ?? []) : [], least: isSure ? sets : [], most: wouldGoOn ? sets : [] }
    for (const side of ['were', 'least', 'most'] as const) {
      if (set[side].length === 0) continue
      chain[side] = unique([...chain[side], ...set[side]])
      if (chain.origin === undefined) continue
      const origin = this.#origins.get(chain.origin) ?? { were: new Map(), least: new Map(), most: new Map() }
      this.#origins.set(chain.origin, origin)
      for (const mark of chain[side]) origin[side].set(mark, Math.max(facts.now, origin[side].get(mark) ?? 0))
    }
    const target = this.policy.parties.get(facts.target)
    for (const total of target && !facts.bareFollowUp ? totalsOf(skillsNeeded(target, facts.skill)) : []) {
      const amount = spends.find((spend) => spend.total === total)?.amount
      if (amount === undefined && wouldGoOn !== 'maybe') continue
      if (total.per === 'chain' && call.chainId === undefined) continue
      const account = accountOf(total, call, facts)
      const sum = this.#sums.get(account) ?? { ...NOTHING_SPENT }
      this.#sums.set(account, sum)
      if (amount === undefined) {
        sum.isUnbounded = true
        continue
      }
      if (wentOn && wasCounted(total, call)) sum.were = plus(sum.were, amount)
      if (isSure) sum.least = plus(sum.least, amount)
      if (wouldGoOn) sum.most = plus(sum.most, amount)
    }
  }

  #chainOf(call: PastCall, facts: Facts): Chain {
    const { target, skill, inputs, caller } = facts
    return (
      this.#chains.get(call.chainId ?? '') ?? {
        origin: facts.chain.ticket === 'none' ? JSON.stringify([caller, call.subject]) : undefined,
        first: startsChain(call, facts) ? { target, skill, inputs } : undefined,
        were: [],
        least: [],
        most: [],
      }
    )
  }
}

/** Whether a candidate refuses only for want of something that nobody noted: an engine's answer, or a first call. */
export function restsOnUnknown({ reason, fields }: Refusal, { first }: Facts): boolean {
  if (reason !== 'not_matching') return fields.ask !== undefined
  return first?.target === UNKNOWN_START.target || Boolean(fields.detail?.endsWith(NOT_KNOWN))
}

const NOTHING_SPENT: Readonly<Sum> = { were: '0', least: '0', most: '0', isUnbounded: false }

const startsChain = ({ task }: PastCall, { chain }: Facts) => chain.ticket === 'none' && task === undefined

/** Whether the policy of the day kept the very same sum. */
const wasCounted = (total: Total, { totals }: PastCall) => totals?.[total.id]?.key === sumKey(total)

function accountOf({ id, per, every }: Total, { chainId }: PastCall, facts: Facts): string {
  if (every === undefined) return JSON.stringify([id, chainId])
  const { caller, person, now } = facts
  const whose = per === 'person' ? [person?.issuer, person?.subject] : per === 'caller' ? caller : undefined
  return JSON.stringify([id, tenantOf(callersOf(facts)[0] ?? caller), whose, Math.floor(now / every)])
}
