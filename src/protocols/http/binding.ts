import type { OutgoingHttpHeaders } from 'node:http'
import type { Refusal } from '../../core/refusal.js'

/** One request's way of speaking. */
export interface Binding {
  /** For the audit log, such as `JSONRPC 1.0`. */
  readonly label: string
  /** The OAuth resource that the request is for, where the protocol has one. */
  readonly resource?: URL
  refuse(refusal: Refusal, decisionId: string, headers: OutgoingHttpHeaders): void
  /** The HTTP status that `refuse` gives, where that may not be the refusal's own. */
  statusOf?(refusal: Refusal): number
  /** When the caller has said that it gives up, on the monotonic clock. */
  readonly deadline?: number
  /** For a call that the gateway holds. Undefined where nothing can come before the answer. */
  heartbeat?(): Heartbeat | undefined
}

/** Tells a waiting caller that its call is alive. The first beat begins an event stream, which then carries the answer. */
export interface Heartbeat {
  readonly intervalMs: number
  /** The first beat is not put off for an interval. */
  readonly startsAtOnce?: boolean
  beat(headers: OutgoingHttpHeaders, note: string): void
}

/** Events from an agent. A refusal among them ends the stream, and so does an exception. */
export interface EventSource<Event> {
  readonly events: AsyncIterable<Event | Refusal>
  close(): void
}

/** Events to a caller. */
export interface EventSink<Event> {
  /** Returns a promise when the caller is behind, which settles once it has caught up. */
  write(event: Event): Promise<void> | undefined
  keepAlive(): void
  end(): void
  fail(refusal: Refusal, decisionId: string): void
}
