import type { Reason } from '../core/refusal.js'
import type { Effects } from '../policy/effects.js'
import type { Facts } from '../policy/facts.js'
import type { Lack, ObservedReason } from '../policy/observe.js'

/** A decision, as one line of the audit log. It never holds a credential or a message's text. */
export interface AuditRecord extends Effects {
  readonly time: string
  readonly id: string
  readonly decision: 'allow' | 'deny'
  readonly reason: Reason | null
  /** A refusal's HTTP status. Over gRPC, or once a stream has begun, the status that stands for its reason. */
  readonly status?: number | undefined
  readonly rule: string | null
  /** On a call that only `unsafeObserve` let through: the reason that would have refused it. */
  readonly observed?: ObservedReason | undefined
  /** With `observed`: all that the call and the chain's earlier calls lacked. */
  readonly lacks?: readonly Lack[] | undefined
  readonly detail?: string | undefined
  readonly caller: string | null
  /** Callers, first to last. */
  readonly chain: readonly string[]
  readonly target: string | null
  readonly skill?: string | undefined
  readonly operation: string | null
  readonly binding: string
  readonly hop?: number | undefined
  readonly task?: string | undefined
  /** The `id` of the allow whose ticket this call came with. */
  readonly parent?: string | undefined
  readonly parentTask?: string | undefined
  readonly chainId?: string | undefined
  readonly traceId: string
  readonly policy: string
  /** While the policy files do not load: the last good policy, and the first ids of the deny rules added to it. */
  readonly fallback?:
    | { readonly lastGood: string; readonly added: readonly string[]; readonly more?: number | undefined }
    | undefined
  readonly peer?: string | undefined
  /** On a summary of unreadable requests: how many it stands for. */
  readonly count?: number | undefined
  /** The subject of the caller's token. */
  readonly subject?: string | undefined
  /** The client of the caller's token, where its identity takes any. */
  readonly client?: string | undefined
  /** With no `caller`: the SPIFFE ID that the connection's certificate proved. */
  readonly spiffeId?: string | undefined
  /** With no `caller`: what the token says of itself, cut short. Anyone can write these. */
  readonly unverified?: { readonly client?: string | undefined; readonly subject?: string | undefined } | undefined
  /** The person who started the chain: their issuer's URL and their identifier. */
  readonly person?: { readonly iss: string; readonly sub: string } | undefined
  /** The sets that this person is known to be in. A tenant file's is `NAME@TENANT`. */
  readonly people?: readonly string[] | undefined
  /** How the listed hash of its API key or password begins, which shows when an old one is out of use. */
  readonly secret?: string | undefined
  /** The approval request that the call waited for, or that an approver acted on, and who decided it. */
  readonly approval?:
    | {
        readonly id: string
        readonly decisions?: readonly {
          readonly decision: 'approve' | 'reject'
          readonly by: { readonly iss: string; readonly sub: string }
          readonly why?: string | undefined
        }[]
      }
    | undefined
  /** The allow that this failure followed. */
  readonly after?: string | undefined
  /** With `upstream_failed`: the caller had gone first, so the target may not be at fault. */
  readonly callerLeft?: true | undefined
  /** By mark and by total's id, the decision of the call that set it or last added to it. */
  readonly earlier?: Readonly<Record<'marks' | 'totals', Readonly<Record<string, string>>>> | undefined
  /** What the shadow policy would have done, where that differs. */
  readonly shadow?: Pick<AuditRecord, 'decision' | 'reason' | 'rule' | 'observed' | 'policy'> | undefined
  /** The rest of what `decide` was given; absent when the call was refused before it. */
  readonly facts?: Omit<Facts, 'now' | 'caller' | 'target' | 'skill'> | undefined
}

/** How a send or a tool call ended, as far as the gateway saw. */
export type CallResult =
  /** The reply was a task, which has a `state`. */
  | 'task'
  /** An agent answered with a message and no task. */
  | 'message'
  | 'tool_result'
  | 'tool_error'
  /** A tool asked its caller for more, and is to be called again. */
  | 'input_required'
  /** The upstream answered with an error of its protocol. */
  | 'protocol_error'
  /** The gateway ended the call, for a `reason`. */
  | 'failed'
  | 'caller_left'
  /** The upstream closed its stream before the work had ended. */
  | 'still_working'

/** The line that follows an allowed send or tool call once it has ended. It never holds a message's text. */
export interface OutcomeRecord {
  readonly kind: 'outcome'
  readonly time: string
  /** The `id` of the allow. */
  readonly decisionId: string
  readonly chainId?: string | undefined
  readonly traceId: string
  readonly target: string | null
  readonly result: CallResult
  readonly task?: string | undefined
  /** The task's last known state, in lower case with no prefix: `completed`, `input_required`. */
  readonly state?: string | undefined
  /** With `protocol_error`: the error's JSON-RPC code, or else its HTTP or gRPC status. */
  readonly code?: number | undefined
  /** With `failed`. */
  readonly reason?: Reason | undefined
  /** The caller never got this: it had left or been refused, and the gateway went on waiting for the agent. */
  readonly late?: true | undefined
  /** From the request's arrival. */
  readonly durationMs: number
}
