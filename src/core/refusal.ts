import { errorMessage } from './text.js'

/** Every reason for which a call is refused, with the status that each kind of wire gives it. */
export const REASONS = {
  unauthenticated: { http: 401, grpc: 16, message: 'A credential is missing or not valid.' },
  unknown_caller: { http: 403, grpc: 7, message: 'The credentials do not identify exactly one agent.' },
  not_found: { http: 404, grpc: 5, message: 'There is no agent or MCP server at this address.' },
  not_allowed: { http: 403, grpc: 7, message: 'The policy does not allow this call.' },
  denied: { http: 403, grpc: 7, message: 'The policy denies this call.' },
  missing_scope: { http: 403, grpc: 7, message: 'The caller lacks a scope.' },
  missing_person: { http: 403, grpc: 7, message: 'This call needs a person who may ask for it.' },
  not_matching: { http: 403, grpc: 7, message: 'The call does not match what its chain was started for.' },
  over_total: { http: 403, grpc: 7, message: 'The call would pass a total that the policy sets.' },
  vetoed: { http: 403, grpc: 7, message: 'A policy engine refused this call.' },
  approval_pending: { http: 403, grpc: 7, message: "The call awaits a person's approval. Send it again later." },
  approval_rejected: { http: 403, grpc: 7, message: 'An approver rejected this call.' },
  bad_input: { http: 403, grpc: 7, message: 'An input is missing or has the wrong type.' },
  webhook_refused: { http: 403, grpc: 7, message: 'The caller may not register this webhook.' },
  chain_required: {
    http: 403,
    grpc: 7,
    message: 'This agent may only call while it serves a call. Send the Hopward-Chain header that it received.',
  },
  chain_invalid: { http: 403, grpc: 7, message: 'The Hopward-Chain ticket is forged, expired or for another agent.' },
  revoked: { http: 403, grpc: 7, message: 'The chain has been revoked.' },
  chain_ended: { http: 403, grpc: 7, message: 'The work that the Hopward-Chain ticket came with is over.' },
  chain_too_deep: { http: 403, grpc: 7, message: 'The chain has made as many hops as the policy allows.' },
  chain_loop: { http: 403, grpc: 7, message: 'The chain has already visited this agent.' },
  chain_budget: { http: 403, grpc: 7, message: 'The chain has made as many calls as the policy allows.' },
  not_delegable: { http: 403, grpc: 7, message: 'The skill being served may not make this call.' },
  task_not_found: { http: 404, grpc: 5, message: 'Task not found.' },
  bad_request: { http: 400, grpc: 3, message: 'The request is malformed.' },
  too_large: { http: 413, grpc: 8, message: 'The request is too large.' },
  rate_limited: { http: 429, grpc: 8, message: 'Too many requests.' },
  upstream_failed: { http: 502, grpc: 14, message: 'The agent could not be reached, or gave no usable answer.' },
  unavailable: { http: 503, grpc: 14, message: 'The gateway cannot decide right now. Try again.' },
} as const

export type Reason = keyof typeof REASONS

/** The kinds of `bad_request` to which the protocols give their own error codes. */
export type Malformation =
  'syntax' | 'envelope' | 'method' | 'params' | 'media_type' | 'version' | 'mirror' | 'no_push' | 'no_streaming'

/** The gateway's own limits that a valid call can meet when there are many others. */
export const LOAD_LIMITS = ['maxBufferedBytes', 'maxConnections', 'openFiles'] as const
export type LoadLimit = (typeof LOAD_LIMITS)[number]

export interface RefusalFields {
  /** Told to the caller, so it names nothing that the caller may not know. */
  readonly message?: string
  /** For the audit log only. */
  readonly detail?: string
  /** For the audit log only. */
  readonly rule?: string
  /** For the audit log only: what a caller who was not identified had proved, and what its token claimed. */
  readonly spiffeId?: string | undefined
  readonly unverified?: { readonly client: string | undefined; readonly subject: string | undefined } | undefined
  /** For the audit log only: the waiting call that an approver asked about. */
  readonly about?: WaitingCall
  /** The number of the chain's earlier call that is refused, where it is not this one. */
  readonly link?: number
  /** The approval request that the call waits for, or that was rejected. */
  readonly approvalId?: string
  /** On `unavailable`: the engines whose answers the call lacks. It has passed all that comes before them. */
  readonly ask?: readonly string[]
  /** On `approval_pending`: the ids of the rules that still need an approval. The call lacks nothing else. */
  readonly awaits?: readonly string[]
  readonly malformation?: Malformation
  readonly scopes?: readonly string[]
  /** The `error` of an OAuth challenge. */
  readonly challenge?: string
  /** In seconds. */
  readonly retryAfter?: number
  readonly http?: number
  /** The upstream's reply was refused for its size. */
  readonly oversize?: true
  /** For the metrics only. */
  readonly limit?: LoadLimit
}

export interface WaitingCall {
  readonly chain: readonly string[]
  readonly target: string
  readonly skill?: string | undefined
  readonly chainId?: string | undefined
}

/** A refusal is returned, not thrown: an exception means a broken dependency or a bug. */
export class Refusal {
  constructor(
    readonly reason: Reason,
    readonly fields: RefusalFields = {},
  ) {}

  get message(): string {
    return this.fields.message ?? REASONS[this.reason].message
  }

  get http(): number {
    return this.fields.http ?? REASONS[this.reason].http
  }
}

export const malformed = (malformation: Malformation, message: string) =>
  new Refusal('bad_request', { malformation, message })

/** The caller is not told which limit it has met, or who else uses it. */
export const busy = (reason: 'rate_limited' | 'unavailable', limit: LoadLimit, detail: string) =>
  new Refusal(reason, { message: 'The gateway is busy. Try again shortly.', retryAfter: 1, limit, detail })

export const upstreamFailed = (detail: string) => new Refusal('upstream_failed', { detail })

export const replyTooLarge = (limit: number) =>
  new Refusal('upstream_failed', {
    message: "The agent's answer is larger than the gateway relays.",
    detail: `the reply is over maxReplyBytes (${limit})`,
    oversize: true,
  })

/** A dependency's failure. `retryAfter`, in seconds, is for one that comes before any work and is likely to pass. */
export class Outage extends Error {
  constructor(
    message: string,
    readonly retryAfter?: number,
  ) {
    super(message)
  }
}

/** For an exception. */
export function unavailable(cause: unknown): Refusal {
  const retryAfter = cause instanceof Outage ? cause.retryAfter : undefined
  return new Refusal('unavailable', { detail: errorMessage(cause), ...(retryAfter && { retryAfter }) })
}
