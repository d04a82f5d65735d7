// The approval requests of this gateway's store, as approvers see and decide them.
import { type Listed, placeOf } from '../../chain/approval-index.js'
import { type ApprovalRequest, ApprovalRequests, type Signature, type Stored } from '../../chain/approvals.js'
import { type Person, personKey } from '../../chain/person.js'
import type { AccessToken } from '../../core/credentials.js'
import { Refusal } from '../../core/refusal.js'
import { cutoffFlag } from '../../store/cutoffs.js'
import { approverOf, rulesFor, rulesOf } from './approvers.js'
import { HeldCalls } from './held-calls.js'
import type { Needs } from './needs.js'
import { Notifier } from './notify.js'
import {
  type ApprovalQueue,
  type AuditRuling,
  type Listing,
  type Ruled,
  type Ruling,
  type ShownRequest,
  waitingCall,
} from './types.js'

/** A listing ends once it has reached either. */
const PAGE = { requests: 200, characters: 4 * 1024 * 1024 }

const NOT_OPEN = new Refusal('not_found', {
  message: 'No open request has this id. It may have been used or rejected, or have expired.',
})
const AUDIT_FAILED = new Refusal('unavailable', { detail: 'the audit log failed' })
const DECIDED = new Refusal('bad_request', { http: 409, message: 'What you may decide has been approved already.' })

const about = (request: ApprovalRequest, { reason, fields }: Refusal) =>
  new Refusal(reason, { ...fields, about: waitingCall(request) })

export class Approvals implements ApprovalQueue {
  readonly requests: ApprovalRequests
  readonly held: HeldCalls
  readonly notifier: Notifier

  constructor(
    private readonly services: Needs,
    signal: AbortSignal,
  ) {
    this.requests = new ApprovalRequests(services.store.values, services.keys)
    this.held = new HeldCalls(this.requests, signal)
    this.notifier = new Notifier(services, this.requests.index, signal)
  }

  approverOf(token: AccessToken): Person | Refusal {
    return approverOf(this.services.snapshot.current, token)
  }

  async list(approver: Person, after = ''): Promise<Listing> {
    const approvals: ShownRequest[] = []
    let characters = 0
    let last = after
    for (const entry of await this.requests.index.all()) {
      if (placeOf(entry) <= after) continue
      const shown = await this.#show(approver, entry)
      if (shown instanceof Refusal) continue
      if (approvals.length === PAGE.requests || characters >= PAGE.characters) return { approvals, next: last }
      approvals.push(shown)
      characters += shown.content.length
      last = placeOf(entry)
    }
    return { approvals }
  }

  async show(approver: Person, id: string): Promise<ShownRequest | Refusal> {
    return this.#show(approver, await this.#entry(id))
  }

  async decide(approver: Person, id: string, { decision, why }: Ruling, record: AuditRuling): Promise<Ruled | Refusal> {
    const { store, audit, metrics } = this.services
    const entry = await this.#entry(id)
    const cutoff = await store.cutoff(cutoffFlag(approver.key))
    for (;;) {
      const found = await this.#decidable(approver, entry)
      if (found instanceof Refusal) return found
      const { stored, rules, approved } = found
      const lacking = rules.filter((rule) => !approved.includes(rule))
      // Until a call has used it, a rejection may still take an approval back.
      if (decision === 'approve' && lacking.length === 0) return about(stored.request, DECIDED)
      if (audit.error) return AUDIT_FAILED
      const { request } = stored
      const signed = { iss: approver.id.iss, person: approver.facts, cutoff, rules, why: why || undefined }
      const change = decision === 'reject' ? { rejection: signed } : { approvals: [...request.approvals, signed] }
      if (!(await this.requests.replace(stored, { ...request, ...change }))) continue

      const approval = { id, decisions: [{ decision, by: approver.id, why: why || undefined }] }
      const written = record({ rule: rules.join(' '), ...waitingCall(request), approval })
      metrics.approvals.inc({ target: request.target, event: decision === 'reject' ? 'rejected' : 'approved' })
      this.held.wake(id)
      if (decision === 'reject') await this.requests.close(request)
      if ((await written) instanceof Refusal) return AUDIT_FAILED
      const { policy } = this.services.snapshot.current
      const isWhole = rulesOf(policy, request).every((rule) => [...rules, ...approved].includes(rule.id))
      return { id, status: decision === 'reject' ? 'rejected' : isWhole ? 'approved' : 'pending' }
    }
  }

  /** The approvals that still count, each with the rules that its person may still decide. */
  async standing(request: ApprovalRequest): Promise<Signature[]> {
    const { store, snapshot } = this.services
    const standing: Signature[] = []
    for (const signed of request.approvals) {
      const key = personKey(signed.iss, signed.person.subject)
      const isRevoked = (await store.cutoff(cutoffFlag(key))) > signed.cutoff
      const allowed = rulesFor(snapshot.current.policy, request, key, signed.person)
      if (isRevoked || allowed instanceof Refusal) continue
      const rules = signed.rules.filter((rule) => allowed.includes(rule))
      if (rules.length > 0) standing.push({ ...signed, rules })
    }
    return standing
  }

  async #entry(id: string): Promise<Listed | undefined> {
    return (await this.requests.index.all()).find((entry) => entry.id === id)
  }

  async #decidable(
    approver: Person,
    entry: Listed | undefined,
  ): Promise<{ stored: Stored; rules: string[]; approved: string[] } | Refusal> {
    const stored = entry && (await this.requests.get(entry.key))
    if (!stored || stored.request.id !== entry?.id) return NOT_OPEN
    if (stored.request.rejection) return about(stored.request, NOT_OPEN)
    const rules = rulesFor(this.services.snapshot.current.policy, stored.request, approver.key, approver.facts)
    if (rules instanceof Refusal) return about(stored.request, rules)
    return { stored, rules, approved: (await this.standing(stored.request)).flatMap((signed) => signed.rules) }
  }

  async #show(approver: Person, entry: Listed | undefined): Promise<ShownRequest | Refusal> {
    const found = await this.#decidable(approver, entry)
    if (found instanceof Refusal) return found
    const { stored, rules, approved } = found
    if (rules.every((rule) => approved.includes(rule))) return about(stored.request, DECIDED)
    const { id, createdAt, expiresAt, chain, chainId, person, target, skill, operation } = stored.request
    const content = await this.requests.contentOf(id)
    if (!content) return about(stored.request, NOT_OPEN)
    return {
      id,
      requestedAt: new Date(createdAt).toISOString(),
      expiresAt: new Date(expiresAt).toISOString(),
      caller: chain.at(-1) ?? '',
      chain,
      chainId,
      person,
      target,
      skill,
      operation,
      rules: rulesOf(this.services.snapshot.current.policy, stored.request).map((rule) => ({
        id: rule.id,
        by: rule.by.map(({ name }) => name),
        approved: approved.includes(rule.id),
      })),
      ...content,
    }
  }
}
