// What tenants and their callers have of the shared part of the budget, and of the places for calls that wait.
import { Turns } from '../../core/turns.js'

/** Each waiting call keeps what its sockets had already read. */
const MAX_WAITING = 1024
/** The most that a tenant's new calls can bring it to. Calls that were under way may pass it, but at no cost to others. */
const MAX_CLAIM = MAX_WAITING / 3
/** A tenant has this many places whatever the others do. */
const OWN_PLACES = 16

/** Past this many, open calls need the memory that a burst of requests would take. */
const MANY_CALLS = 1500

/** A request has yet to reach the agent, and so costs less than a reply does. */
export type Waiting = 'requests' | 'replies'

export class Usage {
  bytes = 0
  /** How many of each wait. A stream that its caller does not read counts as a reply. */
  requests = 0
  replies = 0
  /** When it last had a reservation. */
  servedAt = 0
  /** How many calls have been charged for their values. */
  charged = 0
  /** The part of a caller's `bytes` that those take. */
  values = 0
  valuesChangedAt = 0
}

export class Tenant extends Usage {
  readonly callers = new Map<string, Usage>()
  hasReservation = false
  /** Where it has a reservation, its own or a borrowed one. */
  readonly hops = new Set<number>()
  readonly turns = new Turns()
  /** Other tenants may be waiting for a reservation, so its work does not queue behind the rest of the tenant's. */
  readonly reservedTurns = new Turns()
}

/** Each may have only a part of what is still free, so that something is always left for a newcomer. */
export const isFair = (free: number, tenants: number, callers: number) => callers <= 2 * (free - tenants)

const claimOf = ({ replies }: Tenant) => Math.min(replies, MAX_CLAIM)

export function countWaiting(all: Usage, tenant: Tenant, caller: Usage, kind: Waiting, by: 1 | -1): void {
  all.replies -= claimOf(tenant)
  tenant[kind] += by
  caller[kind] += by
  all.replies += claimOf(tenant)
  if (kind === 'requests') all.requests += by
}

/** So many of the caller's replies are waiting that it may have no more. */
export const isBackedUp = (all: Usage, tenant: Tenant, { replies }: Usage) =>
  replies > 0 && tenant.replies > OWN_PLACES && !isFair((MAX_WAITING - all.replies) / 2, tenant.replies, replies)

/** The same for requests. They come in bursts and soon pass, so a caller may have two thirds of the free places. */
export function isQueuedUp(all: Usage, tenant: Tenant, { requests }: Usage, openCalls: () => number): boolean {
  if (requests === 0 || tenant.requests <= OWN_PLACES) return false
  const places = openCalls() > MANY_CALLS ? MAX_WAITING * (3 / 8) : MAX_WAITING
  return requests > 2 * (places - all.replies - all.requests)
}
