import { CandidateMemory, type PastCall, restsOnUnknown } from '../analysis/candidate-memory.js'
import type { AuditRecord } from '../audit/audit-record.js'
import { entry } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import { outcomeOf } from '../policy/described-call.js'
import { effectsOf } from '../policy/effects.js'
import type { Facts } from '../policy/facts.js'
import { identify } from '../policy/identify.js'
import type { Policy } from '../policy/model.js'
import { observedReason } from '../policy/observe.js'
import { personBehind } from './person.js'
import type { Gathered } from './request.js'

/** How the live policy judged a call. */
interface Live {
  /** Of its first request. */
  readonly facts: Facts
  readonly chainId: string
  readonly goesOn: boolean
}

/** A shadow policy writes nothing to the store, so its marks and totals are those of this process since it loaded. */
const memories = new WeakMap<Policy, CandidateMemory>()

/** What the shadow policy would have done, if that differs. Only the audit record ever sees it. */
export async function shadowVerdict(shadow: Policy, request: Gathered, live: Live): Promise<AuditRecord['shadow']> {
  const { facts } = live
  if (facts.intent === 'discover') return undefined
  const decision = await shadowDecision(shadow, request, live)
  if (!decision || outcomeOf(decision) === outcomeOf(decide(request.snapshot.policy, facts))) return undefined
  return decision instanceof Refusal
    ? { decision: 'deny', reason: decision.reason, rule: decision.fields.rule ?? null, policy: shadow.hash }
    : {
        decision: 'allow',
        reason: null,
        rule: decision.rules[0]?.id ?? null,
        observed: observedReason(decision.lacks),
        policy: shadow.hash,
      }
}

/** Undefined where it needs a fact that nobody has. */
async function shadowDecision(shadow: Policy, request: Gathered, { facts, chainId, goesOn }: Live) {
  const { credentials, call, snapshot } = request
  const caller = identify(shadow, credentials)
  if (caller instanceof Refusal) return caller
  const target = shadow.parties.get(facts.target)
  const reread = target && (await call.reread?.(target))
  const memory = entry(memories, shadow, () => new CandidateMemory(shadow))
  const past: PastCall = {
    chainId,
    subject: caller.token?.subject,
    task: call.task?.id,
    decision: goesOn ? 'allow' : 'deny',
    ...effectsOf(snapshot.policy, facts),
  }
  const asked = memory.recall(past, {
    ...facts,
    caller: caller.agent.name,
    scopes: caller.token?.scopes ?? [],
    person: personBehind(snapshot, request, caller)?.facts,
    ...reread,
  })
  const decision = decide(shadow, asked)
  memory.note(past, asked, goesOn && !(decision instanceof Refusal))
  return decision instanceof Refusal && restsOnUnknown(decision, asked) ? undefined : decision
}
