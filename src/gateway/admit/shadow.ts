import type { AuditRecord } from '../../audit/audit-record.js'
import { Refusal } from '../../core/refusal.js'
import { decide, type Allow as Permit } from '../../policy/decide.js'
import { outcomeOf } from '../../policy/described-call.js'
import type { Facts } from '../../policy/facts.js'
import { identify } from '../../policy/identify.js'
import type { Party, Policy } from '../../policy/model.js'
import type { Asker } from '../receive/asker.js'

/** Another policy may declare other inputs and resources, so it reads the call for itself. */
export type Reread = (target: Party) => Pick<Facts, 'skill' | 'inputs'>

/** What the shadow policy would have done, if that differs. Only the audit record ever sees it. */
export function shadowVerdict(
  shadow: Policy,
  asker: Asker,
  facts: Facts,
  reread: Reread | undefined,
  live: Permit | Refusal,
): AuditRecord['shadow'] {
  const caller = identify(shadow, asker.credentials)
  const target = shadow.parties.get(facts.target)
  const decision =
    caller instanceof Refusal
      ? caller
      : decide(shadow, {
          ...facts,
          caller: caller.agent.name,
          scopes: caller.token?.scopes ?? [],
          ...(target && reread?.(target)),
        })
  if (outcomeOf(decision) === outcomeOf(live)) return undefined
  return decision instanceof Refusal
    ? { decision: 'deny', reason: decision.reason, rule: decision.fields.rule ?? null, policy: shadow.hash }
    : { decision: 'allow', reason: null, rule: decision.rules[0]?.id ?? null, policy: shadow.hash }
}
