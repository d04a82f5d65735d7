import type { AuditRecord } from '../audit/audit-record.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import { outcomeOf } from '../policy/described-call.js'
import type { Facts } from '../policy/facts.js'
import { identify } from '../policy/identify.js'
import type { Policy } from '../policy/model.js'
import { observedReason } from '../policy/observe.js'
import { personBehind } from './person.js'
import type { Gathered } from './request.js'

/** What the shadow policy would have done, if that differs. Only the audit record ever sees it. */
export async function shadowVerdict(shadow: Policy, request: Gathered, facts: Facts): Promise<AuditRecord['shadow']> {
  const { credentials, call, snapshot } = request
  if (facts.intent === 'discover') return undefined
  const caller = identify(shadow, credentials)
  const target = shadow.parties.get(facts.target)
  const decision =
    caller instanceof Refusal
      ? caller
      : decide(shadow, {
          ...facts,
          caller: caller.agent.name,
          scopes: caller.token?.scopes ?? [],
          person: personBehind(snapshot, request, caller)?.facts,
          ...(target && (await call.reread?.(target))),
        })
  if (outcomeOf(decision) === outcomeOf(decide(snapshot.policy, facts))) return undefined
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
