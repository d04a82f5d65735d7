// What a protocol gives the pipeline: decoding, facts, encoding and relay.

import type { OutgoingHttpHeaders } from 'node:http'
import type { Authorizable } from '../chain/authorize.js'
import type { KeySet } from '../chain/key-set.js'
import type { Owner } from '../chain/owner.js'
import type { Registration, Registrations } from '../chain/registrations.js'
import type { Ticket } from '../chain/ticket.js'
import type { Provenance } from '../chain/tool-tasks.js'
import type { UpstreamConfig } from '../config/schema.js'
import type { Current } from '../core/files/reloading.js'
import type { Refresher } from '../core/net/refresher.js'
import type { Refusal } from '../core/refusal.js'
import type { Allow } from '../policy/decide.js'
import type { AuthorizationRequest } from '../policy/facts.js'
import type { Party, Policy } from '../policy/model.js'
import type { Store } from '../store/store.js'
import type { Answered } from './answered.js'
import type { CardSite } from './cards/publish.js'
import type { UpstreamCard } from './cards/upstream-card.js'
import type { Content } from './content.js'
import type { Binding, EventSink, EventSource } from './http/binding.js'
import type { Channel } from './http/channel.js'

export interface Protocol {
  readonly binding: Binding
  /** Known before the body is read, where the address says it. */
  readonly operation?: string
  /** What it serves to anyone needs no caller. */
  readonly isPublic?: boolean
  /** It asks about every target, so it has no call to decode and forward. */
  readonly isDirectory?: true
  /** It is an approver's, and no agent's. */
  readonly isApprovals?: true
  /** Absent where a request has no body to read. */
  readonly readsBody?: true
  decode(body: Buffer): Promise<Decoded | Refusal> | Decoded | Refusal
}

/** A request whose operation is known. */
export type Decoded = { readonly operation: string; readonly addressee?: string | undefined } & (
  | { readonly refusal: Refusal }
  | {
      readonly targetKind: Party['kind']
      /** The task that it names. */
      readonly task?: string | undefined
      /** The query parameters that the protocol has read itself. */
      readonly queryRead?: readonly string[] | undefined
      /** What it says, if it can be work. Asked only of a call that needs approval. */
      content?(): Promise<Content> | Content
      /** Looks up all that the decision needs from this protocol. It changes nothing. */
      gather(scope: Scope): Promise<Call> | Call
    }
)

/** Who is calling what. */
export interface Scope {
  readonly policy: Policy
  readonly caller: Party
  readonly owner: Owner
  readonly ticket: Ticket | undefined
  readonly target: Party
  readonly upstream: { readonly config: UpstreamConfig; readonly card: Refresher<UpstreamCard> }
  readonly site: CardSite
  readonly store: Store
  readonly keys: Current<KeySet>
  readonly push: PushScope
}

export interface PushScope {
  readonly registrations: Registrations
  /** The origin of the agent's outbound listener, if it has one. */
  listenerOf(agent: string): string | undefined
  /** Has a direct registration deleted at its agent once it is no longer allowed. */
  watch(registration: Registration): void
}

/** A call with its facts. What `forward` sends is what `requests` describe. */
export interface Call<Reply = unknown> extends Authorizable {
  /** The first request as another policy would read it, since that may declare other inputs and resources. */
  reread?(target: Party): Promise<Pick<AuthorizationRequest, 'skill' | 'inputs'>>
  /** The data that its inputs were read from, for an engine to be told their values. */
  readonly inputData?: unknown
  readonly opensStream?: boolean
  /** It tells the target that the caller no longer waits for an earlier request. */
  readonly givesUp?: boolean
  /** Its reply cannot be relayed without the store. */
  readonly needsStore?: boolean
  /** A fault that only a caller who is allowed may learn of. */
  objection?(): Promise<Refusal | undefined> | Refusal | undefined
  /** Encodes the call and sends it. */
  forward(channel: Channel, exchange: Exchange): Promise<Reply | Refusal>
  /** Answers the caller. */
  relay(reply: Reply, exchange: Exchange): Promise<Refusal | undefined> | Refusal | undefined
}

/** What the gateway does for a call that it has allowed. */
export interface Exchange {
  readonly decisionId: string
  readonly allow: Allow
  /** The target's. */
  readonly ticket: Ticket
  readonly traceId: string
  readonly parentTask: string | undefined
  /** Adds what every response carries. */
  headers(headers?: OutgoingHttpHeaders): OutgoingHttpHeaders
  /**
   * Judges something that the reply holds, for the same caller, by the policy of this moment. With a
   * `provenance`, it is judged in that chain.
   */
  decide(request: AuthorizationRequest, provenance?: Provenance): Allow | Refusal
  /** For a send that names no task, should the agent answer it with one that exists. */
  readonly onJoin?: ((taskWork: string) => Promise<void>) | undefined
  /** Names the task that the call has turned out to create. */
  noteTask(id: string): void
  /** Tells of an answer that has been cleared for the caller, or that came after the caller had gone. */
  noteAnswer(answer: Answered): void
  /** Passes events on for as long as the call would still be allowed. */
  stream<Event>(relay: StreamRelay<Event>): void
  /** Goes on with a send after the caller's answer, within limits. `recover` resolves to whether its owner is stored. */
  linger(recover: Recover): void
}

export interface StreamRelay<Event> {
  readonly source: EventSource<Event>
  readonly sink: EventSink<Event>
  /** Clears an event for the caller, changing it if need be. */
  vet(event: Event): Promise<Refusal | undefined> | Refusal | undefined
  /** Tells an event that only gives the caller a place to resume from. */
  isBlank?(event: Event): boolean
  /** When the gateway stops. A caller needs a task's first event, with its id, to subscribe again. */
  readonly onStop: 'at once' | 'after first event' | 'let it finish'
}

/** `inTurn` runs one caller's look-ups one at a time. */
export type Recover = (signal: AbortSignal, inTurn: <T>(lookUp: () => Promise<T>) => Promise<T>) => Promise<boolean>
