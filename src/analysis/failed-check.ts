import { type Reason, Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import type { Facts } from '../policy/facts.js'
import type { Policy } from '../policy/model.js'

/** A reason, or the check behind a reason that several checks give. */
export type FailedCheck = Exclude<Reason, 'denied'> | 'deny' | 'never' | 'link' | 'unlisted' | 'engine'

export function failedCheck(policy: Policy, facts: Facts, { reason, fields }: Refusal): FailedCheck {
  if (fields.link !== undefined) return 'link'
  if (fields.ask) return 'engine'
  if (reason === 'denied') return fields.rule?.startsWith('never.') ? 'never' : 'deny'
  if (reason !== 'not_allowed' || !facts.unlistedSkills?.length) return reason
  const otherwise = decide(policy, { ...facts, unlistedSkills: undefined })
  return otherwise instanceof Refusal && otherwise.reason === reason ? reason : 'unlisted'
}
