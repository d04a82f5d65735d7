import type { OutgoingHttpHeaders } from 'node:http'
import type { Wire } from '../protocols/http/wire.js'
import type { AuditTrail } from './audit-trail.js'
import { challengeFor } from './challenge.js'
import { corsHeaders } from './cors.js'
import { withHandleAdvice } from './handle-advice.js'
import type { Refused } from './request.js'
import type { Services } from './services.js'

/** Adds what every response carries. */
export function responseHeaders(
  { streams, snapshot }: Services,
  wire: Wire,
  decisionId: string,
  headers: OutgoingHttpHeaders,
) {
  headers['hopward-decision'] = decisionId
  headers['cache-control'] ??= 'private, no-store'
  headers['x-content-type-options'] = 'nosniff'
  const cors = corsHeaders(snapshot.current.config, wire.headers)
  if (cors.vary) Object.assign(headers, cors, headers.vary && { vary: `${headers.vary}, ${cors.vary}` })
  if (streams.stopping) wire.retireConnection()
  return headers
}

/** The one exit for refusals, and so each is audited. */
export async function refuse(services: Services, trail: AuditTrail, refused: Refused): Promise<void> {
  const { request } = refused
  const { wire, protocol } = request
  // To a stage that was waiting, a cut looks as if the caller had left. A verdict stands.
  const cut = refused.refusal.reason === 'unavailable' ? wire.cutFor : undefined
  const refusal = cut ?? withHandleAdvice(wire, refused.refusal)
  const id = await trail.refusal(request, refusal)
  if (wire.response.headersSent && !wire.carriesEvents) return void wire.response.destroy()
  const { reason, fields } = refusal
  const headers = responseHeaders(services, wire, id, { 'hopward-reason': reason })
  const challenge = challengeFor(refused, services.keys.current)
  if (challenge) headers['www-authenticate'] = challenge
  if (fields.approvalId !== undefined) headers['hopward-approval'] = fields.approvalId
  if (fields.retryAfter !== undefined) headers['retry-after'] = String(fields.retryAfter)
  if (reason === 'unauthenticated' || reason === 'unknown_caller') await services.throttle.holdBackFailure(wire.peer)
  protocol.binding.refuse(refusal, id, headers)
}
