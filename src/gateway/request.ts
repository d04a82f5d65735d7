// A request at each stage of the pipeline. Each value holds the one before it, and none is ever changed.
import type { AuditRecord } from '../audit/audit-record.js'
import type { Stored } from '../chain/approvals.js'
import type { Authorizable, CallerFacts, Permit } from '../chain/authorize.js'
import type { Causes } from '../chain/memory.js'
import type { Person } from '../chain/person.js'
import type { Ticket, TracedTicket } from '../chain/ticket.js'
import type { Credentials } from '../core/credentials.js'
import type { Refusal } from '../core/refusal.js'
import type { Facts } from '../policy/facts.js'
import type { Caller } from '../policy/identify.js'
import type { Wire } from '../protocols/http/wire.js'
import type { Call, Decoded, Protocol } from '../protocols/protocol.js'
import type { Snapshot } from './snapshot.js'
import type { Upstream } from './upstream/upstream.js'

export interface Routed {
  readonly wire: Wire
  readonly snapshot: Snapshot
  readonly protocol: Protocol
  /** The name that the address gives, which need not exist. */
  readonly target: string | undefined
}

export interface Identified extends Routed {
  readonly credentials: Credentials
  readonly caller: Caller
  readonly ticket: TracedTicket | undefined
  /** Who started the chain. */
  readonly person: Person | undefined
  readonly parentTask: string | undefined
}

export interface Received extends Identified {
  readonly decoded: Decoded
  /** Of its body, in bytes. */
  readonly size: number
  /** On the monotonic clock. */
  readonly receivedAt: number
  readonly fetched?: Fetched | undefined
}

/** What an engine or an approver has said of a call that was judged before. */
export interface Fetched {
  readonly facts?: Pick<Facts, 'engines' | 'approvals'>
  /** For the audit log. */
  readonly approval?: AuditRecord['approval']
  /** Used up in the step that charges the call. If one is gone, the call is judged without its approvals. */
  readonly uses?: readonly Stored[] | undefined
}

export interface Gathered extends Received {
  readonly upstream: Upstream
  readonly known: CallerFacts
  readonly call: Call
  /** On the monotonic clock. */
  readonly gatheredAt: number
}

export interface Judged extends Gathered {
  /** What settled the decision. */
  readonly facts: Facts
  readonly causes?: Causes | undefined
  readonly shadow: AuditRecord['shadow']
}

export interface Permitted extends Judged {
  readonly permit: Permit<Call>
  /** The ticket for the target. */
  readonly onward: Ticket
}

/** A request at any stage. */
export type Progress = Routed &
  Partial<Omit<Permitted, keyof Routed | 'permit'>> & { readonly permit?: Permit<Authorizable> }

/** Like a spread, but every value has one layout, which V8 reads several times faster. */
export function extend<Request extends Routed, More extends Partial<Permitted>>(
  request: Request,
  more: More,
): Request & More {
  const from: Progress = request
  const next: { [Field in keyof Required<Permitted>]: Progress[Field] | undefined } = {
    wire: from.wire,
    snapshot: from.snapshot,
    protocol: from.protocol,
    target: from.target,
    credentials: from.credentials,
    caller: from.caller,
    ticket: from.ticket,
    person: from.person,
    parentTask: from.parentTask,
    decoded: from.decoded,
    size: from.size,
    receivedAt: from.receivedAt,
    fetched: from.fetched,
    upstream: from.upstream,
    known: from.known,
    call: from.call,
    gatheredAt: from.gatheredAt,
    facts: from.facts,
    causes: from.causes,
    shadow: from.shadow,
    permit: from.permit,
    onward: from.onward,
  }
  return Object.assign(next, more) as unknown as Request & More
}

/** Where a request stopped, and why. */
export class Refused {
  constructor(
    readonly request: Progress,
    readonly refusal: Refusal,
  ) {}
}
