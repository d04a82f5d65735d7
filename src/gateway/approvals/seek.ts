// Gets a person's decision for a call that lacks nothing else.
import type { Signature, Stored } from '../../chain/approvals.js'
import { Refusal } from '../../core/refusal.js'
import type { Approval } from '../../policy/facts.js'
import type { AuditTrail } from '../audit-trail.js'
import type { Fetched, Judged } from '../request.js'
import { responseHeaders } from '../respond.js'
import type { Services } from '../services.js'
import { askingOf } from './asking.js'
import { joinRequest } from './join.js'

/** So that a caller with a deadline still learns its request's id. */
const BEFORE_DEADLINE_MS = 250
const LEFT = 'the caller left before a decision came'

export async function seekApproval(
  services: Services,
  request: Judged,
  refusal: Refusal,
  trail: AuditTrail,
): Promise<Fetched | Refusal> {
  const { approvals } = services
  const { snapshot, decoded, wire, size, fetched } = request
  const { rule, awaits: needed = [] } = refusal.fields
  const config = snapshot.config.approvals
  if (!config)
    return new Refusal('unavailable', { rule, detail: 'the call needs approval: add approvals to gateway.yaml' })
  if (size > config.maxContentBytes) {
    const message = `A call that needs approval can have at most ${config.maxContentBytes} bytes.`
    return new Refusal('too_large', { rule, message })
  }
  if ('refusal' in decoded || !decoded.content) throw new Error('the call has no content to approve')

  const stored = await joinRequest(services, config, askingOf(services, request, await decoded.content()), needed)
  if (stored instanceof Refusal) return stored
  const { id, account, rejection } = stored.request
  if (rejection) return decided(request, id, 'reject', [rejection])
  const standing = await approvals.standing(stored.request)
  const approved = standing.flatMap(({ rules }) => rules)
  if (!wire.gone && needed.every((one) => approved.includes(one))) {
    if (fetched?.uses?.[0]?.text === stored.text) throw new Error('an approval that stands was not accepted')
    return { ...decided(request, id, 'approve', standing), uses: [stored] }
  }

  const deadline = (request.protocol.binding.deadline ?? Number.POSITIVE_INFINITY) - BEFORE_DEADLINE_MS
  const waiting = { wire, stored, account, bytes: size, until: Math.min(request.receivedAt + config.hold, deadline) }
  if (approvals.held.mayHold(waiting, config)) {
    const stopBeating = keepAlive(services, request, trail, id)
    // An engine's answer from before the wait is not reused.
    if (await approvals.held.hold(waiting).finally(stopBeating)) return {}
  }
  const message = `This call needs a person's approval. Send it again once request ${id} has been approved.`
  return new Refusal('approval_pending', { rule, approvalId: id, message, ...(wire.gone && { detail: LEFT }) })
}

function keepAlive(services: Services, { wire, protocol }: Judged, trail: AuditTrail, id: string): () => void {
  const heartbeat = protocol.binding.heartbeat?.()
  if (!heartbeat) return () => {}
  const headers = responseHeaders(services, wire, trail.id, { 'hopward-approval': id })
  const beat = () => wire.gone || heartbeat.beat(headers, `Waiting for a person to approve request ${id}.`)
  if (heartbeat.startsAtOnce) beat()
  const timer = setInterval(beat, heartbeat.intervalMs)
  return () => clearInterval(timer)
}

function decided(
  { fetched }: Judged,
  id: string,
  decision: Approval['decision'],
  signed: readonly Signature[],
): Fetched {
  return {
    facts: { ...fetched?.facts, approvals: signed.map(({ person }) => ({ decision, by: person })) },
    approval: {
      id,
      decisions: signed.map(({ iss, person, why }) => ({ decision, by: { iss, sub: person.subject }, why })),
    },
  }
}

/** For a call that has used its approval up. The content would otherwise stay until the request expires. */
export function closeRequest({ approvals, metrics }: Services, { request }: Stored): void {
  metrics.approvals.inc({ target: request.target, event: 'used' })
  approvals.held.wake(request.id)
  // The store logs its own outage.
  approvals.requests.close(request).catch(() => {})
}
