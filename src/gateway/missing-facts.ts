// Facts that are fetched only when `decide` lacks nothing else: an engine's answer, or a person's approval.
import type { Refusal } from '../core/refusal.js'
import { seekApproval } from './approvals/seek.js'
import { askEngines } from './ask-engines.js'
import type { AuditTrail } from './audit-trail.js'
import type { Fetched, Judged, Refused } from './request.js'
import type { Services } from './services.js'

/**
 * Gives all that the call is to be judged with next, so it adds to `request.fetched` or, after a long wait, drops it.
 * A refusal is final.
 */
export type FetchFact = (
  services: Services,
  request: Judged,
  refusal: Refusal,
  trail: AuditTrail,
) => Promise<Fetched | Refusal | Refused>

/** Undefined for a refusal that no further fact would lift. */
export function fetcherFor({ fields }: Refusal): FetchFact | undefined {
  if (fields.ask) return askEngines
  return fields.awaits ? seekApproval : undefined
}
