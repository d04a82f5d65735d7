// How a protocol talks to an upstream. The gateway opens a channel only for a permit.

import type { IncomingHttpHeaders } from 'node:http'
import type { Body } from '../../core/body.js'
import type { Refusal } from '../../core/refusal.js'
import type { EventReader } from './event-reader.js'
import type { Room } from './room.js'

export type Headers = Record<string, string>

export interface HttpRequest {
  readonly method: string
  readonly path: string
  readonly headers: Headers
  readonly body?: Body | undefined
}

export interface HttpReply {
  readonly status: number
  readonly headers: IncomingHttpHeaders
  /** An event stream is handed over as it starts; anything else, once it is whole. */
  readonly body: Buffer | EventReader
  /** Whoever makes several calls releases each reply once it has been read. */
  readonly room: Room
}

export interface GrpcStatus {
  readonly code: number
  readonly message: string
  readonly details?: Uint8Array | undefined
}

export interface GrpcRequest {
  readonly path: string
  readonly headers: Headers
  /** With its frame. If it is one buffer, that is no part of the caller's request. */
  readonly message: Body
  readonly streaming: boolean
  /** The caller's own, on the monotonic clock, or infinity. */
  readonly deadline: number
}

export interface GrpcReply {
  readonly headers: IncomingHttpHeaders
  /** Messages, then a status if it is not OK. A refusal stands for a status that the caller must not see. */
  readonly items: AsyncIterable<Buffer | GrpcStatus | Refusal>
  /** Ends the call if it still runs, and gives back the reply's room. */
  cancel(): void
}

/** Whoever waits for the reply. */
export interface Waiter {
  /** Calls `listener` when the caller leaves, at once if it already has. Returns how to stop listening. */
  onGone(listener: () => void): () => void
  /** Room for one reply or event, which goes back when the caller leaves, if not before. */
  room(): Room
  /** Frees the caller's request, of which `sent` was made. No write may still point into it. */
  requestCopied?(sent: Body): void
}

/** Follows a call past its waiter's leaving or refusing it. Over HTTP, the call stays open for the tap to read. */
export interface Tap {
  /** The request is on its way. `release` says that the tap has read enough. */
  sent(release: () => void): void
  head(status: number, isStream: boolean): void
  data(chunk: Buffer): void
  /** Nothing more will come. It is `cut` if the agent had not finished. */
  end(cut?: boolean): void
}

export interface Channel {
  readonly url: URL
  readonly restUrl: URL | undefined
  /** Whether the caller is waiting for these calls, so that its deadline applies. */
  readonly attended: boolean
  /** Room for what is kept from one reply to the next. */
  room(): Room
  http(origin: string, request: HttpRequest, tap?: Tap): Promise<HttpReply | Refusal>
  grpc(request: GrpcRequest, tap?: Tap): Promise<GrpcReply | Refusal>
  /** For calls that go on after the caller has had its answer, until `signal` aborts. */
  unattended(signal: AbortSignal): Channel
}
