import type { OutgoingHttpHeaders } from 'node:http'
import type { Transport } from '../../../core/a2a.js'
import type { Tree } from '../../../core/json/tree.js'
import type { JsonObject } from '../../../core/json.js'
import type { Refusal } from '../../../core/refusal.js'
import type { Binding, EventSink, EventSource } from '../../http/binding.js'
import type { Channel, Tap } from '../../http/channel.js'
import type { Outline } from '../../http/outline.js'
import type { A2aRequest } from './call.js'
import type { Dialect } from './dialect.js'

/** One reply or event from an agent: a result, or the agent's own error. */
export interface Answer {
  readonly failed: boolean
  readonly taskNotFound?: boolean | undefined
  /** An error's JSON-RPC code, or its HTTP or gRPC status. */
  readonly code?: unknown
  /** In the binding's dialect. Changes to it reach the caller once `edited` is set. */
  readonly result: unknown
  edited?: boolean
}

export interface Reply<A> {
  readonly headers: OutgoingHttpHeaders
  readonly content: A | EventSource<A>
  /** Gives back the reply's room before the call is over. */
  release?(): void
}

/** Carries A2A over one transport, in both directions. Ownership and policy are none of its business. */
export interface A2aBinding<A extends Answer = Answer> extends Binding {
  readonly transport: Transport
  readonly dialect: Dialect
  decode(body: Buffer): Promise<A2aRequest | Refusal>
  forward(channel: Channel, request: A2aRequest, tap?: Tap): Promise<Reply<A> | Refusal>
  /** The answer of which `tap` has made an outline. Only HTTP replies can be tapped. */
  readOutline?(outline: Outline): Answer | undefined
  /** All of a request's `params`, where they are not JSON. */
  treeOf?(params: JsonObject): Promise<Tree>
  /** An answer that the gateway makes itself. */
  answer(result: JsonObject): A
  reply(answer: A, headers: OutgoingHttpHeaders): Promise<void> | void
  openStream(headers: OutgoingHttpHeaders): EventSink<A>
}
