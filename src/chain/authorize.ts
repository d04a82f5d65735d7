import { Refusal } from '../core/refusal.js'
import { type Allow, decide } from '../policy/decide.js'
import { type AuthorizationRequest, ENDINGS, type Facts } from '../policy/facts.js'
import type { Policy } from '../policy/model.js'
import type { Store, Transaction } from '../store/store.js'
import type { Conversations } from './marks.js'
import { type Author, CallMemory, type Causes, mayRemember, type Remembered } from './memory.js'
import { type ChainState, gatherAndCharge } from './state.js'
import { noteTaskUse, type OwnedTask } from './tasks.js'
import { hasLapsed, type Revocable, type Ticket } from './ticket.js'

/** Each further try follows a mark that the one before had not seen. */
const MAX_TRIES = 100

/** The facts that are the same for all that a call asks. */
export type CallerFacts = Pick<
  Facts,
  'now' | 'caller' | 'scopes' | 'chain' | 'person' | 'target' | 'first' | 'engines' | 'approvals'
> &
  Remembered

/** A call, as far as its decision and its chain are concerned. */
export interface Authorizable {
  /** What it does, then each further thing that it names. All must be allowed. */
  readonly requests: readonly [AuthorizationRequest, ...AuthorizationRequest[]]
  /** The task that it acts on. */
  readonly task?: OwnedTask | undefined
  /** It continues or follows that task, so the task's chain must not have been revoked. */
  readonly followsTask?: boolean
  /** In place of that, the chains that it follows, none of which may have been revoked. */
  readonly follows?: Revocable
  /** Absent where the policy has no marks. */
  readonly conversations?: Conversations | undefined
  /** It cannot be answered without the store. */
  readonly needsStore?: boolean
  /** Its answer brings a task or session to store. By default, work that needs the store does. */
  readonly makesRecords?: boolean
  /** Written in one step with the chain's charge, and only if the call is allowed. */
  readonly writes?: Partial<Pick<NonNullable<Transaction['writes']>, 'raise' | 'claim'>> | undefined
}

/** Proof that this very call was allowed and charged. Only `authorize` makes one, and an upstream takes nothing else. */
class Permit<Call> {
  declare private readonly madeByAuthorize: true

  constructor(
    readonly call: Call,
    /** One for each of its requests. */
    readonly allows: Allows,
  ) {}
}

export type { Permit }

export type Allows = readonly [Allow, ...Allow[]]

export interface Verdict<Outcome> {
  /** Of the request that settled it. */
  readonly facts: Facts
  /** Of the call's first request. */
  readonly first: Facts
  readonly causes?: Causes | undefined
  readonly outcome: Outcome | Refusal
}

export interface Authorization<Call> {
  readonly policy: Policy
  readonly store: Store
  readonly known: CallerFacts
  readonly ticket: Ticket | undefined
  /** The key of the chain's person. */
  readonly person: string | undefined
  readonly call: Call
  /** Absent for a call that is judged again, which has had its marks and totals. */
  readonly author?: Author | undefined
  /** Asked before a call is charged or a fact is fetched for it, for what else may stop it. */
  objection(): Promise<Refusal | undefined>
}

/**
 * `decide` needs the chain's state, and the state may be charged only if `decide` allows. So the call is first judged
 * as if the chain were whole, the store charges it only in the states where that holds, and the state that the store
 * found has the last word. So a call that lacks an engine's answer or an approval is judged in the real state, and is
 * not charged.
 */
export async function authorize<Call extends Authorizable>(asked: Authorization<Call>): Promise<Verdict<Permit<Call>>> {
  const { policy, store, known, ticket, call } = asked
  const isAllowed = ({ outcome }: Verdict<Allows>) => !(outcome instanceof Refusal)
  // The store forgets an answered send once its ticket has expired, and that must not give the ticket more reach.
  const lapsed = call.requests[0].unrelatedTask && ticket && hasLapsed(ticket, known.now) ? 'finished' : undefined
  const memory = memoryFor(asked)
  const atFirst = memory ? remembering(known, memory.facts()) : known
  const judgeIn = (state: ChainState) => {
    const found = state.memory
    const facts = memory && found ? remembering(known, memory.facts(found), found.usedUp) : atFirst
    return judge(policy, facts, call, { ...state, ended: state.ended ?? lapsed })
  }

  const hoped = judgeIn({})
  const objection = isAllowed(hoped) || lacksFact(hoped) ? await objectionTo(asked, memory) : undefined
  const spends = call.requests[0].intent === 'work' && known.chain.ticket === 'live'
  const charges = isAllowed(hoped) && !objection && (spends || call.writes !== undefined || memory !== undefined)
  const worst = charges && ticket ? ENDINGS.findIndex((ended) => !isAllowed(judgeIn({ ended }))) : 0
  const despite = worst === -1 ? ENDINGS : ENDINGS.slice(0, worst)
  const makesRecords = call.makesRecords ?? (call.needsStore === true && call.requests[0].intent === 'work')

  let state: ChainState = {}
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    state = await gatherAndCharge(store, {
      ticket,
      person: asked.person,
      followed: call.followsTask ? call.task : call.follows,
      maxCalls: spends ? policy.limits.maxCallsPerChain : undefined,
      needsRoom: makesRecords && isAllowed(hoped) && !objection,
      memory,
      charge: charges ? { raise: [], ...call.writes, ...memory?.writes(state.memory), despite } : undefined,
    })
    const isWhole = !memory && !state.ended && !state.calls && !state.revokedTask && !state.claimedByOther
    const verdict = isWhole ? hoped : judgeIn(state)
    const { facts, first, outcome } = verdict
    const causes = memory?.causes(state.memory)
    if (outcome instanceof Refusal)
      return { facts, first, causes, outcome: (lacksFact(verdict) && objection) || outcome }
    // It found marks that it had not counted on, and is allowed with them too.
    if (state.uncharged) continue
    if (call.task) noteTaskUse(store, known.target, call.task)
    return { facts, first, causes, outcome: objection ?? new Permit(call, outcome) }
  }
  throw new Error('the store would not charge a call that is allowed')
}

/** Field by field, since a spread that adds fields is slow. An approval that another call has had does not count. */
function remembering(known: CallerFacts, { marks, recentMarks, spent, foreignStore }: Remembered, usedUp = false) {
  const { now, caller, scopes, chain, person, target, first, engines } = known
  const approvals = usedUp ? undefined : known.approvals
  return {
    now,
    caller,
    scopes,
    chain,
    person,
    target,
    first,
    engines,
    approvals,
    marks,
    recentMarks,
    spent,
    foreignStore,
  }
}

/** It passes every check but an engine's or an approver's. */
const lacksFact = ({ outcome }: Verdict<Allows>) =>
  outcome instanceof Refusal && (outcome.fields.ask !== undefined || outcome.fields.awaits !== undefined)

const objectionTo = (asked: Authorization<unknown>, memory: CallMemory | undefined) =>
  memory ? memory.objection().then((refusal) => refusal ?? asked.objection()) : asked.objection()

function memoryFor(asked: Authorization<Authorizable>): CallMemory | undefined {
  const { policy, known, call, author } = asked
  if (!author || !mayRemember(policy, author)) return undefined
  const [request, ...further] = call.requests
  const requests = [factsOf(known, request), ...further.map((other) => factsOf(known, other))] as const
  return new CallMemory(asked, author, requests, call.conversations)
}

function judge(policy: Policy, known: CallerFacts, { requests }: Authorizable, state: ChainState): Verdict<Allows> {
  const [request, ...further] = requests
  const first = factsOf(known, request, state)
  const refusedFor = (facts: Facts, outcome: Refusal) => {
    const verdict = { facts, first, outcome }
    return (
      (lacksFact(verdict) &&
        flatRefusal(
          policy,
          first,
          further.map((other) => factsOf(known, other, state)),
        )) ||
      verdict
    )
  }
  const allow = decide(policy, first)
  if (allow instanceof Refusal) return refusedFor(first, allow)
  const allows: [Allow, ...Allow[]] = [allow]
  for (const other of further) {
    const facts = factsOf(known, other, state)
    const decision = decide(policy, facts)
    if (decision instanceof Refusal) return refusedFor(facts, decision)
    allows.push(decision)
  }
  return { facts: first, first, outcome: allows }
}

/** No engine or approver is asked about a call that also names something that it may not have. */
function flatRefusal(policy: Policy, first: Facts, further: readonly Facts[]): Verdict<Allows> | undefined {
  for (const facts of further) {
    const outcome = decide(policy, facts)
    if (outcome instanceof Refusal && !lacksFact({ facts, first, outcome })) return { facts, first, outcome }
  }
  return undefined
}

export function factsOf(known: CallerFacts, request: AuthorizationRequest, state: ChainState = {}): Facts {
  const { chain } = known
  const { ended, calls = 0 } = state
  return {
    now: known.now,
    intent: request.intent,
    caller: known.caller,
    scopes: known.scopes,
    chain: 'calls' in chain && (ended || calls > 0) ? { ...chain, calls, ended } : chain,
    person: known.person,
    target: known.target,
    skill: request.skill,
    inputs: request.inputs,
    webhook: request.webhook,
    foreignTask: request.foreignTask,
    sessionTaken: request.sessionTaken || state.claimedByOther || undefined,
    unrelatedTask: request.unrelatedTask,
    revokedTask: state.revokedTask || undefined,
    unlistedSkills: request.unlistedSkills,
    bareFollowUp: request.bareFollowUp,
    marks: known.marks,
    recentMarks: known.recentMarks,
    spent: known.spent,
    foreignStore: known.foreignStore,
    first: known.first,
    engines: known.engines,
    approvals: known.approvals,
  }
}
