// GET /approvals, and GET and POST /approvals/ID.
import type { Person } from '../../chain/person.js'
import { FLAT } from '../../core/json/view.js'
import { isObject } from '../../core/json.js'
import { malformed, Refusal } from '../../core/refusal.js'
import { quote } from '../../core/text.js'
import { checkHead, readJsonBody } from '../../protocols/http/hygiene.js'
import { readBody } from '../../protocols/http/read-body.js'
import type { Wire } from '../../protocols/http/wire.js'
import { requestIdIn } from '../approval-queue/protocol.js'
import { MAX_WHY_LENGTH, type Ruling, waitingCall } from '../approval-queue/types.js'
import type { AuditTrail } from '../audit-trail.js'
import { foreignOrigin } from '../cors.js'
import { type Progress, Refused, type Routed } from '../request.js'
import { responseHeaders } from '../respond.js'
import type { Services } from '../services.js'

const MAX_BODY_BYTES = 16 * 1024

export async function serveApprovals(services: Services, routed: Routed, trail: AuditTrail) {
  const { wire } = routed
  const approver = checkHead(wire) ?? foreignOrigin(routed) ?? (await signedIn(services, routed))
  if (approver instanceof Refusal) return approver
  const id = requestIdIn(wire.path)
  const request: Progress = {
    ...routed,
    person: approver,
    fetched: id === undefined ? undefined : { approval: { id } },
  }
  const answer = await answerTo(services, request, approver, trail)
  if (answer instanceof Refusal) return new Refused(request, answer)
  const headers = responseHeaders(services, wire, trail.id, { 'content-type': 'application/json' })
  wire.send(200, headers, JSON.stringify(answer))
  return undefined
}

async function signedIn({ approvals }: Services, { wire, snapshot }: Routed): Promise<Person | Refusal> {
  const credentials = await snapshot.authenticator.authenticate(wire, undefined, Date.now())
  if (credentials instanceof Refusal) return credentials
  if (credentials.token) return approvals.approverOf(credentials.token)
  return new Refusal('unauthenticated', { detail: "an approver's access token is needed" })
}

async function answerTo({ approvals }: Services, request: Progress, approver: Person, trail: AuditTrail) {
  const { wire } = request
  const id = requestIdIn(wire.path)
  if (id !== undefined && wire.method === 'POST') {
    const ruling = await readRuling(wire)
    if (ruling instanceof Refusal) return ruling
    return approvals.decide(approver, id, ruling, (about) => trail.allow({ ...request, call: undefined }, about))
  }
  if (wire.method !== 'GET') {
    return new Refusal('bad_request', { http: 405, message: 'Use GET /approvals, or POST /approvals/ID.' })
  }
  const after = new URLSearchParams(wire.query).get('after') ?? undefined
  const shown = await (id === undefined ? approvals.list(approver, after) : approvals.show(approver, id))
  if (shown instanceof Refusal) return shown
  const audited = await trail.allow({ ...request, call: undefined }, 'id' in shown ? waitingCall(shown) : undefined)
  return audited instanceof Refusal ? audited : shown
}

async function readRuling(wire: Wire): Promise<Ruling | Refusal> {
  const body = await readBody(wire, MAX_BODY_BYTES)
  const json = body instanceof Refusal ? body : await readJsonBody(wire, body, FLAT)
  if (json instanceof Refusal) return json
  const { decision, why, ...others } = isObject(json.value) ? json.value : {}
  const [unknown] = Object.keys(others)
  if (unknown !== undefined) return malformed('params', `The body has only decision and why, and no ${quote(unknown)}.`)
  if (decision !== 'approve' && decision !== 'reject') return malformed('params', 'decision must be approve or reject.')
  if (why === undefined || why === null) return { decision }
  if (typeof why === 'string' && why.length <= MAX_WHY_LENGTH) return { decision, why }
  return malformed('params', `why must be text of at most ${MAX_WHY_LENGTH} characters.`)
}
