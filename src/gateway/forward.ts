import { formatTraceparent, type Trace } from '../audit/trace.js'
import { factsOf } from '../chain/authorize.js'
import { sealTicket } from '../chain/ticket.js'
import type { Provenance } from '../chain/tool-tasks.js'
import { dropHandles, withHandle } from '../core/baggage.js'
import { tenantOf } from '../core/names.js'
import { Refusal } from '../core/refusal.js'
import { servingAfter } from '../policy/chain-checks.js'
import { decide } from '../policy/decide.js'
import type { Facts } from '../policy/facts.js'
import type { Headers } from '../protocols/http/channel.js'
import type { Exchange } from '../protocols/protocol.js'
import type { AuditTrail } from './audit-trail.js'
import { giveHandle } from './give-handle.js'
import { carried, personBehind } from './person.js'
import { onwardQuery } from './query.js'
import { relayStream } from './relay-stream.js'
import type { Gathered, Permitted } from './request.js'
import { responseHeaders } from './respond.js'
import type { Services } from './services.js'
import type { Snapshot } from './snapshot.js'

const FORWARDED = ['a2a-extensions', 'x-a2a-extensions', 'accept-language', 'user-agent', 'x-request-id']

/** Sends a permitted and audited call to its upstream, and relays the reply. */
export async function forward(services: Services, request: Permitted, trail: AuditTrail, trace: Trace) {
  const { wire, upstream, permit, onward, known } = request
  const given = takesHandle(request)
    ? await giveHandle(services, request, { traceparent: formatTraceparent(trace), ...onward })
    : undefined
  const exchange: Exchange = {
    decisionId: trail.id,
    allow: permit.allows[0],
    ticket: onward,
    traceId: trace.traceId,
    parentTask: request.parentTask,
    headers: (headers = {}) => responseHeaders(services, wire, trail.id, headers),
    decide(asked, provenance) {
      const { current } = services.snapshot
      if (provenance) {
        const recalled = recall(current, known.caller, provenance)
        return decide(current.policy, factsOf({ ...known, now: Date.now(), ...recalled }, asked))
      }
      const person = current === request.snapshot ? request.person : personBehind(current, request, request.caller)
      return decide(current.policy, factsOf({ ...known, now: Date.now(), person: person?.facts }, asked))
    },
    onJoin: given?.onJoin,
    noteTask: (id) => trail.noteTask(id),
    noteAnswer: (answer) => trail.outcome?.answered(answer),
    stream: (relay) => relayStream(services, request, trail, relay),
    linger(recover) {
      const account = `${known.caller} ${tenantOf(onward.origin.agent)} ${upstream.name}`
      services.lateReplies.await({ account, decision: trail.id, target: upstream.name }, wire.limits, recover)
    },
  }
  const headers = () => onwardHeaders(services, request, trace, given?.handle)
  const reply = await upstream.send(permit, exchange, wire, {
    headers,
    query: onwardQuery(request),
    onLateFailure: (failure) => trail.lateFailure(request, failure),
  })
  const refusal = reply instanceof Refusal ? reply : await permit.call.relay(reply, exchange)
  if (!refusal) trail.outcome?.relayed(wire.isBehind && !wire.gone)
  return refusal
}

/** The gateway answers for cards itself. */
function takesHandle({ snapshot, permit }: Permitted): boolean {
  const { target, facts } = permit.allows[0]
  const hasEntry = target.kind === 'agent' && Object.hasOwn(snapshot.config.outbound, target.name)
  return hasEntry && facts.intent !== 'card' && facts.intent !== 'discover'
}

/** The caller's own that go on. They are an allow-list, so no credential and no `Hopward-*` header can slip through. */
export function callersHeaders({ wire, upstream }: Gathered, more: readonly string[] = []): Headers {
  const headers: Headers = {}
  const hopByHop = wire
    .header('connection')
    ?.toLowerCase()
    .split(',')
    .map((name) => name.trim())
  for (const names of [FORWARDED, upstream.config.forwardHeaders, more]) {
    for (const name of names) {
      const value = wire.header(name)
      if (value !== undefined && !hopByHop?.includes(name)) headers[name] = value
    }
  }
  return headers
}

async function onwardHeaders(services: Services, request: Permitted, trace: Trace, handle?: string): Promise<Headers> {
  const { upstream, permit, onward, known, person } = request
  const headers = callersHeaders(request, trace.origin === 'caller' ? ['tracestate'] : [])
  Object.assign(headers, upstream.config.headers)
  dropHandles(headers)
  if (handle) headers.baggage = withHandle(handle, headers.baggage)

  const keys = services.keys.current
  const traceparent = formatTraceparent(trace)
  headers.traceparent = traceparent
  headers['hopward-identity'] = await services.identityTokens.for(keys, upstream.name, onward, person, Date.now())
  if (permit.allows[0].target.kind === 'agent') {
    headers['hopward-chain'] = sealTicket(keys, upstream.name, { traceparent, ...onward }, known.now)
  }
  return headers
}

/** What the caller's ticket said when it made a task. */
function recall(snapshot: Snapshot, caller: string, provenance: Provenance): Pick<Facts, 'chain' | 'person'> {
  const { upstream, links, person } = provenance
  const serving = servingAfter(snapshot.policy, caller, links.at(-1))
  return {
    chain: { ticket: 'live', hops: links.length, upstream, links, serving, calls: 0 },
    person: person && carried(snapshot, person, provenance).facts,
  }
}
