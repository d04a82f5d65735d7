// Who is calling: when the request arrives, and again if the gateway is reloaded while it is under way.

import { originOf } from '../chain/state.js'
import { openTicket } from '../chain/ticket.js'
import { tenantOf } from '../core/names.js'
import { Refusal } from '../core/refusal.js'
import { ANONYMOUS, identify } from '../policy/identify.js'
import { checkHead } from '../protocols/http/hygiene.js'
import { admitCall } from './connections/table.js'
import { foreignOrigin } from './cors.js'
import { personBehind } from './person.js'
import { extend, type Identified, Refused, type Routed } from './request.js'
import type { Services } from './services.js'
import type { Snapshot } from './snapshot.js'
import { originTenant } from './throttle.js'

/** Maps the request's credentials to one agent, opens its ticket, and counts the call against its tenant's share. */
export async function authenticate({ keys, store, onForeignStore }: Services, request: Routed) {
  const { wire, snapshot, protocol } = request
  const unreadable = checkHead(wire) ?? foreignOrigin(request)
  if (unreadable) return unreadable
  const credentials = await snapshot.authenticator.authenticate(wire, protocol.binding.resource, Date.now())
  if (credentials instanceof Refusal) return withSender(request, credentials)
  const known = identify(snapshot.policy, credentials)
  const caller = known instanceof Refusal && protocol.isPublic ? ANONYMOUS : known
  if (caller instanceof Refusal) return withSender(request, caller)
  const borrowed = foreignOrigin(request, caller)
  if (borrowed) return borrowed

  const sealed = wire.header('hopward-chain')
  const ticket = sealed === undefined ? undefined : openTicket(keys.current, caller.agent.name, sealed)
  if (ticket && store.id && ticket.store !== store.id && !store.identity.hasLost(originOf(ticket))) onForeignStore()
  const parentTask = wire.header('hopward-parent-task') || undefined
  const person = personBehind(snapshot, { wire, ticket }, caller)
  const identified: Identified = extend(request, { credentials, caller, ticket, person, parentTask })
  if (caller === ANONYMOUS) return identified
  const crowded = admitCall(wire, tenantOf(caller.agent.name), originTenant(identified))
  return crowded ? new Refused(identified, crowded) : identified
}

const withSender = ({ snapshot, wire }: Routed, { reason, fields }: Refusal) =>
  new Refusal(reason, { ...fields, ...snapshot.authenticator.describe(wire, Date.now()) })

export function lapsedCredential({ caller }: Identified, now: number): Refusal | undefined {
  const lapsed = caller.proofs.find((proof) => !proof.holds(now))
  if (!lapsed) return undefined
  if (lapsed.lapse) return lapsed.lapse(now)
  return new Refusal('unauthenticated', {
    challenge: 'invalid_token',
    detail: 'an SVID expired or lost its trust',
  })
}

/** The same request under a later snapshot, if that still takes its credentials for the same agent. */
export async function reauthenticate<Request extends Identified>(request: Request, snapshot: Snapshot) {
  const { wire, protocol, caller: before } = request
  if (before === ANONYMOUS) return { ...request, snapshot }
  const credentials = await snapshot.authenticator.recheck(
    request.credentials,
    request.snapshot.authenticator,
    wire,
    protocol.binding.resource,
  )
  if (credentials instanceof Refusal) return credentials
  const caller = identify(snapshot.policy, credentials)
  if (caller instanceof Refusal) return caller
  if (caller.agent.name !== before.agent.name) {
    return new Refusal('unknown_caller', { detail: `the credentials now identify ${caller.agent.name}` })
  }
  if (caller.person !== before.person) {
    return new Refusal('unknown_caller', { detail: "the token's person has changed with forPeople or the profile" })
  }
  const renewed = { ...request, snapshot, credentials, caller, person: personBehind(snapshot, request, caller) }
  return foreignOrigin(renewed, caller) ?? renewed
}
