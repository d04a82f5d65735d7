// What an approver can do, whether by the API or on the page.
import type { AuditRecord } from '../../audit/audit-record.js'
import type { Person } from '../../chain/person.js'
import type { AccessToken } from '../../core/credentials.js'
import type { Refusal, WaitingCall } from '../../core/refusal.js'

/** One open request, as `GET /approvals` gives it. All of its text comes from callers. */
export interface ShownRequest {
  readonly id: string
  readonly requestedAt: string
  readonly expiresAt: string
  readonly caller: string
  /** Callers, first to last. */
  readonly chain: readonly string[]
  /** That of the call that made the request. */
  readonly chainId?: string | undefined
  readonly person?: { readonly iss: string; readonly sub: string } | undefined
  readonly target: string
  readonly skill?: string | undefined
  readonly operation: string
  /** Each needs an approval from someone in one of its sets. */
  readonly rules: readonly { readonly id: string; readonly by: readonly string[]; readonly approved: boolean }[]
  /** The message, as indented JSON. It is text so that no reader rounds a number. */
  readonly content: string
  /** Those of the caller's that go on with it. */
  readonly headers: Readonly<Record<string, string>>
  readonly query: readonly (readonly [name: string, value: string])[]
}

/** What an approver's audit record says of a request. */
export const waitingCall = ({ chain, target, skill, chainId }: WaitingCall): WaitingCall => ({
  chain,
  target,
  skill,
  chainId,
})

export interface Listing {
  /** Oldest first. */
  readonly approvals: readonly ShownRequest[]
  /** Present if there are more: the `after` that gives them. */
  readonly next?: string | undefined
}

export const MAX_WHY_LENGTH = 2000

export interface Ruling {
  readonly decision: 'approve' | 'reject'
  readonly why?: string | undefined
}

/** `pending`: another rule still needs someone else. */
export interface Ruled {
  readonly id: string
  readonly status: 'approved' | 'pending' | 'rejected'
}

/** Writes the audit record of a ruling, given what only its request knows. */
export type AuditRuling = (about: Partial<AuditRecord>) => Promise<unknown>

/** Every method but the first rejects with a `StoreError` while the store is down. */
export interface ApprovalQueue {
  /** The person of a verified token, if it was issued to `approvals.client`. */
  approverOf(token: AccessToken): Person | Refusal
  /** The requests that this person may decide. */
  list(approver: Person, after?: string): Promise<Listing>
  /** One of those. */
  show(approver: Person, id: string): Promise<ShownRequest | Refusal>
  decide(approver: Person, id: string, ruling: Ruling, record: AuditRuling): Promise<Ruled | Refusal>
}

/** Where `notify` sends an approver. The API has `/approvals` and `/approvals/ID`, and the page the rest. */
export const linkTo = (publicUrl: string, id: string) => `${publicUrl}/approvals/?id=${id}`
