// The stages between knowing the caller and auditing the call. pipeline.ts puts them in order.

import { authorize, type CallerFacts } from '../chain/authorize.js'
import { newChainId } from '../chain/ids.js'
import { Owner } from '../chain/owner.js'
import { currentCutoff } from '../chain/state.js'
import { chainFacts, nextTicket, type Principal } from '../chain/ticket.js'
import { entry } from '../core/collections.js'
import { tenantOf } from '../core/names.js'
import { malformed, Refusal } from '../core/refusal.js'
import { COSTS } from '../core/turns.js'
import type { ChainFacts } from '../policy/facts.js'
import type { Caller } from '../policy/identify.js'
import type { Party } from '../policy/model.js'
import { UNKNOWN_START } from '../policy/totals.js'
import { NO_ROOM, readBody } from '../protocols/http/read-body.js'
import { isId } from '../protocols/http/shape.js'
import type { Wire } from '../protocols/http/wire.js'
import { StoreError } from '../store/store.js'
import { AUDIT_FAILED } from './audit-trail.js'
import { lapsedCredential, reauthenticate } from './caller.js'
import { refuseQuery } from './query.js'
import { extend, type Gathered, type Identified, type Permitted, type Received, Refused } from './request.js'
import type { Services } from './services.js'
import { shadowVerdict } from './shadow.js'
import { originTenant } from './throttle.js'

const NO_BODY = Buffer.alloc(0)
/** From `judge`, for a call that must be gathered again. It never reaches a caller. */
export const STALE = new Refusal('unavailable')
const CALLER_LEFT = new Refusal('unavailable', { detail: 'the caller left before the call was judged' })
const STALE_AFTER_MS = 1000
/** A call that is judged afresh keeps the place that it has among the open streams. */
const streaming = new WeakSet<Wire>()
/** An owner's key is a digest. A token's caller is the same object on each call, and any other is just its agent. */
const firstCallers = new WeakMap<Caller | Party, Owner>()

/** Reads and decodes the body of a known caller. A slow body must not keep an old policy or credential alive. */
export async function receive(services: Services, identified: Identified): Promise<Received | Refused | Refusal> {
  const { wire, protocol, caller, parentTask, snapshot } = identified
  if (parentTask !== undefined && !isId(parentTask)) return malformed('params', 'Hopward-Parent-Task is not an id.')
  const limited = caller.agent.rateLimits.length > 0 && (await services.throttle.countRequest(identified, Date.now()))
  if (limited) return limited
  const payer = { tenant: originTenant(identified), caller: caller.agent.name, hop: identified.ticket?.hops }
  wire.chargeTo(services.buffers.lease(payer, snapshot.config.limits.maxBufferedBytes))
  if (wire.isCrowded) return NO_ROOM
  const body = protocol.readsBody ? await readBody(wire) : NO_BODY
  if (body instanceof Refusal) return body
  // Not sooner, since a body that has yet to be read is not counted.
  const turn = wire.turns.take(COSTS.call + body.length * COSTS.byte)
  if (turn) await turn

  const { current } = services.snapshot
  const request = current === snapshot ? identified : await reauthenticate(identified, current)
  if (request instanceof Refusal) return request
  const lapsed = (await request.caller.token?.recheck?.()) ?? lapsedCredential(request, Date.now())
  const decoded = lapsed ?? (await protocol.decode(body))
  if (decoded instanceof Refusal) return new Refused(request, decoded)
  const target = decoded.addressee === undefined ? request.target : current.routes.addressed(decoded.addressee)
  return extend(request, { target, decoded, size: body.length, receivedAt: performance.now() })
}

/** The call under the snapshot of this moment. What was fetched under another one may no longer hold. */
export async function renew({ snapshot: { current } }: Services, request: Received): Promise<Received | Refusal> {
  const renewed = await reauthenticate(request, current)
  if (renewed instanceof Refusal) return renewed
  return current === request.snapshot ? renewed : extend(renewed, { fetched: undefined })
}

/** Finds the target, and has the protocol look up what the call names there. */
export async function gather({ store, keys, push }: Services, request: Received): Promise<Gathered | Refusal> {
  const { snapshot, caller, ticket, decoded } = request
  if ('refusal' in decoded) return decoded.refusal
  // The call may have waited for room, an engine or an approver.
  const lapsed = await caller.token?.recheck?.()
  if (lapsed) return lapsed
  const { policy, site } = snapshot
  const upstream = snapshot.upstreams.get(request.target ?? '')
  if (!upstream) return new Refusal('not_found', { detail: 'no upstream is served at this address' })
  const target = policy.parties.get(upstream.name)
  if (target?.kind !== decoded.targetKind) {
    const instead = target ? `: it is ${target.kind === 'server' ? 'an MCP server' : 'an agent'}` : ''
    return new Refusal('not_found', { detail: `the policy has no ${decoded.targetKind} of this name${instead}` })
  }

  const owner = ticket
    ? new Owner(principalOf(caller), ticket)
    : entry(firstCallers, caller.token ? caller : caller.agent, () => new Owner(principalOf(caller)))
  const call = await decoded.gather({
    policy,
    caller: caller.agent,
    owner,
    ticket,
    target,
    upstream,
    site,
    store,
    keys,
    push,
  })
  const first = ticket ? ticket.first : call.task && (call.task.first ?? UNKNOWN_START)
  const base = callerFacts(request, target.name, Date.now())
  const own = first && call.requests[0].intent === 'work' ? { ...base, first } : base
  const known = request.fetched ? { ...own, ...request.fetched.facts } : own
  return extend(request, { upstream, known, call, gatheredAt: performance.now() })
}

/** Decides with the chain's state, and charges the chain if the call is allowed. */
export async function judge(services: Services, request: Gathered, decision: string): Promise<Permitted | Refused> {
  const { store } = services
  const { snapshot, caller, ticket, known, call } = request
  const { policy } = snapshot
  const objection = async () =>
    refuseQuery(request) ??
    overflow(request) ??
    (await call.objection?.()) ??
    outdated(services, request) ??
    reserve(services, request)
  const person = request.person?.key
  const cutoff = person !== undefined && !ticket && !call.task ? await currentCutoff(store, person) : undefined
  const chainId = ticket?.chainId ?? call.task?.chainId ?? newChainId(known.now)
  const author = { chainId, origin: ticket?.origin ?? principalOf(caller), decision, uses: request.fetched?.uses }
  const { facts, first, causes, outcome } = await authorize({
    policy,
    store,
    known,
    ticket,
    person,
    call,
    author,
    objection,
  })

  const live = { facts: first, chainId, goesOn: !(outcome instanceof Refusal) }
  const shadow = snapshot.shadow && (await shadowVerdict(snapshot.shadow, request, live))
  if (outcome instanceof Refusal) return new Refused({ ...request, facts, causes, shadow }, outcome)
  const delegation = { caller: principalOf(caller), held: ticket, task: call.task, chainId, store: store.id, cutoff }
  return extend(request, {
    facts,
    causes,
    shadow,
    permit: outcome,
    onward: nextTicket(policy, outcome.allows[0], delegation, decision),
  })
}

/** A public card is the same for everyone, and so is not refused to someone for who they are. */
const overflow = ({ person, call, known }: Gathered) =>
  person && call.requests[0].intent !== 'discover' ? person.overflow(tenantOf(known.target)) : undefined

function outdated({ snapshot }: Services, request: Gathered): Refusal | undefined {
  const isStale = snapshot.current !== request.snapshot || performance.now() - request.gatheredAt > STALE_AFTER_MS
  return isStale ? STALE : lapsedCredential(request, Date.now())
}

/** Takes what the call will need if it goes on. */
function reserve({ store, audit, throttle }: Services, request: Gathered): Refusal | undefined {
  // Otherwise the agent would do the work, and the caller could never be told.
  if (request.call.needsStore && store.error) throw new StoreError(store.error)
  // A chain is not charged for a call whose allow is known to be lost.
  const mayCharge =
    request.ticket || request.call.writes || request.fetched || request.snapshot.policy.totals.length > 0
  if (audit.error && mayCharge) return AUDIT_FAILED
  if (request.wire.cutFor) return request.wire.cutFor
  // It would never be forwarded, and what it spends is not refunded.
  const maySpend = request.snapshot.policy.totals.length > 0 && request.call.requests[0].intent === 'work'
  if (maySpend && request.wire.gone) return CALLER_LEFT
  const release = request.call.opensStream && !streaming.has(request.wire) ? throttle.openStream(request) : undefined
  if (release instanceof Refusal) return release
  if (!release) return undefined
  streaming.add(request.wire)
  request.wire.onGone(release)
  return undefined
}

export const principalOf = ({ agent, token }: Caller): Principal => ({
  agent: agent.name,
  issuer: token?.issuerUrl,
  subject: token?.subject,
})

export function callerFacts(request: Identified, target: string, now: number): CallerFacts {
  const { agent, token } = request.caller
  const person = request.person?.facts
  return { now, caller: agent.name, scopes: token?.scopes ?? [], chain: chainOf(request, now), person, target }
}

function chainOf({ wire, caller, ticket }: Identified, now: number): ChainFacts {
  if (ticket) return chainFacts(ticket, now)
  const hasTicket = wire.header('hopward-chain') !== undefined
  return hasTicket ? { ticket: 'invalid' } : { ticket: 'none', hops: caller.token?.actors ?? 0 }
}
