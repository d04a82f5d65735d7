import { traceOf } from '../../audit/trace.js'
import { chainFacts, openTicket, type Ticket } from '../../chain/ticket.js'
import type { Credentials } from '../../core/credentials.js'
import { malformed, Refusal } from '../../core/refusal.js'
import { sha256 } from '../../core/text.js'
import type { ChainFacts } from '../../policy/facts.js'
import { type Caller, identify } from '../../policy/identify.js'
import { readBody } from '../../protocols/http/read-body.js'
import { isId } from '../../protocols/http/shape.js'
import type { Exchange } from '../exchange.js'

/** Who is asking, and on whose behalf. */
export interface Asker extends Caller {
  readonly credentials: Credentials
  readonly now: number
  readonly ticket: Ticket | undefined
  readonly chain: ChainFacts
  readonly firstCaller: string
  /** Whose the tasks are that this call makes or names. */
  readonly owner: string
}

export const authenticate = ({ parts, wire, binding }: Exchange) =>
  parts.authenticator.authenticate(wire, binding.resource, Date.now())

/** Maps credentials to an agent under the policy of this moment, and opens its ticket. */
export function askerOf(exchange: Exchange, credentials: Credentials): Asker | Refusal {
  const { parts, wire, notes } = exchange
  const now = Date.now()
  exchange.policy = parts.policy.current
  const caller = identify(exchange.policy, credentials)
  if (caller instanceof Refusal) return caller
  const { agent, token, proofs } = caller
  notes.caller = agent.name
  notes.subject = token?.subject
  notes.secret = credentials.secrets.map(({ digest }) => digest.slice(0, 13)).join(' ') || undefined

  const parentTask = wire.header('hopward-parent-task') || undefined
  if (parentTask !== undefined && !isId(parentTask)) return malformed('params', 'Hopward-Parent-Task is not an id.')
  notes.parentTask = parentTask

  const sealed = wire.header('hopward-chain')
  const ticket = sealed === undefined ? undefined : openTicket(parts.keys.current, agent.name, sealed)
  let chain: ChainFacts = { ticket: 'none', hops: token?.actors ?? 0 }
  if (sealed !== undefined) chain = ticket ? chainFacts(ticket, now) : { ticket: 'invalid' }
  notes.chainId = ticket?.chainId
  // An agent that copies only the ticket still stays in the trace.
  if (ticket && exchange.trace.origin === 'new') exchange.trace = traceOf(ticket.traceparent, 'ticket')

  const firstCaller = ticket?.callers[0] ?? agent.name
  return { agent, token, proofs, credentials, now, ticket, chain, firstCaller, owner: ownerKey(caller, firstCaller) }
}

/** Reads the body of a known caller only, and then judges who that is by the policy of the later moment. */
export async function receive(exchange: Exchange): Promise<{ asker: Asker; body: Buffer } | Refusal> {
  const credentials = await authenticate(exchange)
  if (credentials instanceof Refusal) return credentials
  let asker = askerOf(exchange, credentials)
  if (asker instanceof Refusal) return asker
  const limited = asker.agent.rateLimits.length > 0 && (await exchange.parts.throttle.countRequest(asker, asker.now))
  if (limited) return limited
  exchange.wire.chargeTo(exchange.parts.buffers.lease(asker.agent.name))
  const body = await readBody(exchange.wire)
  if (body instanceof Refusal) return body

  const now = Date.now()
  if (!asker.proofs.every((proof) => proof.holds(now))) return credentialLapsed()
  if (now !== asker.now || exchange.policy !== exchange.parts.policy.current) asker = askerOf(exchange, credentials)
  return asker instanceof Refusal ? asker : { asker, body }
}

export const credentialLapsed = () =>
  new Refusal('unauthenticated', { challenge: 'invalid_token', detail: 'a credential expired or lost its trust' })

const lastOwner = new WeakMap<object, { agent: string; firstCaller: string; key: string }>()

/** Stored with every task, so its make-up is part of the store's format. */
export function ownerKey({ agent, token }: Caller, firstCaller: string): string {
  const last = lastOwner.get(token ?? agent)
  if (last?.agent === agent.name && last.firstCaller === firstCaller) return last.key
  const key = sha256(JSON.stringify([agent.name, token?.issuerUrl, token?.subject, firstCaller])).slice(0, 22)
  lastOwner.set(token ?? agent, { agent: agent.name, firstCaller, key })
  return key
}
