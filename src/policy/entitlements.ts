// What a caller holds without a token, which depends on the target once a tenant file is involved.
import type { Entitlement, Party, Skill } from './model.js'

export type Held = 'scopes' | 'webhooks'

/** Whether the scopes and webhooks in the caller's own entry count at this target. */
export const ownCountAt = (caller: Party, target: Party) => !caller.confined || caller.tenant === target.tenant

const appliesTo = ({ to }: Entitlement, { patterns }: Skill) => patterns.some((pattern) => to.includes(pattern))

/** The scopes or webhooks that count at one skill. An agent with an `oauth` identity has only its token's scopes. */
export function heldAt(caller: Party, what: Held, target: Party, skill: Skill): readonly string[] {
  if (what === 'scopes' && caller.identity.oauth) return []
  const own = ownCountAt(caller, target) ? caller[what] : []
  if (caller.entitlements.length === 0) return own
  return [...own, ...caller.entitlements.flatMap((one) => (appliesTo(one, skill) ? one[what] : []))]
}

/** Every webhook that the caller may register somewhere. */
export const allWebhooks = ({ webhooks, entitlements }: Party) => [
  ...webhooks,
  ...entitlements.flatMap((one) => one.webhooks),
]
