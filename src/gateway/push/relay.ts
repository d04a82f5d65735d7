// A notification's way from an agent's outbound listener to its caller's webhook.
import { noteDelivery } from '../../chain/marks.js'
import type { Registration } from '../../chain/registrations.js'
import { tenantOf } from '../../core/names.js'
import { malformed, Refusal, unavailable } from '../../core/refusal.js'
import { readingNotification } from '../../protocols/a2a/notification.js'
import { Ownership } from '../../protocols/a2a/ownership.js'
import { isJsonType } from '../../protocols/http/hygiene.js'
import { readBody } from '../../protocols/http/read-body.js'
import { readInTurn } from '../../protocols/http/reading.js'
import type { Wire } from '../../protocols/http/wire.js'
import { AuditTrail } from '../audit-trail.js'
import { type Progress, Refused } from '../request.js'
import { refuse, responseHeaders } from '../respond.js'
import type { Services } from '../services.js'
import { judgeWebhook, onBehalfOf, ownerOf } from './judge.js'
import { pushProtocol } from './protocol.js'

const UNREGISTERED = new Refusal('not_found', {
  message: 'No webhook is registered at this address.',
  detail: "the registration was deleted, is another agent's, or was sealed by a key that is gone",
})

/** Answers what `agent` posts to a push address. Whatever goes wrong ends in an audited refusal. */
export async function relayNotification(services: Services, agent: string, wire: Wire): Promise<undefined> {
  const snapshot = services.snapshot.current
  const [, id] = /^\/[^/]+\/([0-9a-f]{32})$/.exec(wire.path) ?? []
  const trail = new AuditTrail(services)
  let request: Progress = { wire, snapshot, protocol: pushProtocol(wire, 'PushNotification'), target: agent }

  const relay = async () => {
    const unreadable = notJson(wire)
    if (unreadable) return unreadable
    const found = id && (await services.push.registrations.find('relayed-push', agent, id))
    if (!found) return UNREGISTERED
    request = onBehalfOf(request, found)
    const { caller, onward } = found.terms
    const payer = { tenant: tenantOf(onward.origin.agent), caller: caller.agent, hop: onward.hops }
    return services.push.client.inTurn(payer.tenant, payer.caller, () => {
      wire.chargeTo(services.buffers.lease(payer, wire.limits.maxBufferedBytes))
      return deliver(services, request, trail, found)
    })
  }
  const outcome = await relay().catch(unavailable)
  if (outcome) await refuse(services, trail, outcome instanceof Refusal ? new Refused(request, outcome) : outcome)
  trail.measure()
}

function notJson(wire: Wire): Refusal | undefined {
  if (wire.method !== 'POST') return new Refusal('bad_request', { http: 405, message: 'A notification uses POST.' })
  return isJsonType(wire.header('content-type') ?? '')
    ? undefined
    : malformed('media_type', 'The Content-Type must be application/json, in UTF-8.')
}

async function deliver(services: Services, arrived: Progress, trail: AuditTrail, { agent, id }: Registration) {
  const { store, push } = services
  const { wire } = arrived
  const bytes = await readBody(wire)
  if (bytes instanceof Refusal) return bytes
  const notification = await readInTurn(wire, bytes, readingNotification(bytes))
  if (notification instanceof Refusal) return notification
  trail.noteTask(notification.task)

  // Read again, since neither a slow body nor the wait for a turn may keep a deleted webhook alive.
  const registration = await push.registrations.find('relayed-push', agent, id)
  if (!registration) return UNREGISTERED
  const { terms, record } = registration
  const ownership = new Ownership({
    store,
    policy: services.snapshot.current.policy,
    target: { name: agent },
    owner: ownerOf(registration),
    keys: services.keys,
  })
  // The first notification may overtake the reply that names the send's task.
  const isEarly = record.task === undefined
  const task = await ownership.task(notification.task)
  const foreignTask = isEarly
    ? !task && (await ownership.tasks.isForeign(notification.task))
    : !task || task.id !== record.task

  const snapshot = services.snapshot.current
  const { facts, outcome } = await judgeWebhook(services, snapshot, registration, { task, foreignTask })
  const request = { ...onBehalfOf({ ...arrived, snapshot }, registration), facts }
  if (outcome instanceof Refusal) return new Refused(request, outcome)

  if (terms.context !== undefined) await ownership.context(terms.context, task)
  const send = isEarly ? { ticket: terms.onward, inputs: terms.facts.inputs } : undefined
  const stray = await ownership.release(notification.subject, send)
  if (stray) return new Refused(request, new Refusal('task_not_found', stray.fields))
  if (!(await push.registrations.bind(registration, notification.task))) return new Refused(request, UNREGISTERED)
  await push.registrations.reseal(registration)
  const told = ownership.conversations([task ?? (await ownership.task(notification.task))])
  if (told) await noteDelivery({ store, policy: snapshot.policy }, terms.onward.origin, told.reads)

  const permitted = { ...request, permit: outcome }
  const audited = await trail.allow(permitted)
  if (audited instanceof Refusal) return new Refused(permitted, audited)
  const body = await notification.body(ownership.edited)
  const reply = await push.client.post(terms.webhook, wire.header('content-type') ?? '', body, wire)
  if (reply instanceof Refusal) return new Refused(permitted, reply)
  const { status, retryAfter } = reply
  if (status >= 300) {
    await trail.refusal(permitted, new Refusal('upstream_failed', { detail: `the webhook answered ${status}` }))
  }
  wire.send(status, responseHeaders(services, wire, trail.id, retryAfter ? { 'retry-after': String(retryAfter) } : {}))
  return undefined
}
