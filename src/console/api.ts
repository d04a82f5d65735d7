// What the gateway and `hopward report` hand to the web interface.
import type { ChainView } from '../analysis/chain-view.js'
import type { Findings } from '../analysis/check.js'
import type { NamedRule } from '../analysis/deciding-rules.js'
import type { PolicyDiff } from '../analysis/diff.js'
import type { AuditRecord, OutcomeRecord } from '../audit/audit-record.js'
import type { Problem } from '../core/problem.js'
import type { Policy, Rule } from '../policy/model.js'

/** `GET /api/policy`, serialised with devalue. The policy has no hashes of secrets in it. */
export interface PolicyData {
  readonly policy: Policy
}

/** Embedded in a report, serialised with devalue. */
export interface ReportData extends PolicyData {
  /** The moment for which everything in it holds. */
  readonly generatedAt: number
  /** The path or revision that the policy was read from. */
  readonly source: string
  /** `problems` holds every cause of exit code 1. */
  readonly findings: Omit<Findings, 'tests'> & {
    readonly tests: readonly TestOutcome[]
    /** The mistakes that keep other tests from running. */
    readonly testProblems: readonly Problem[]
  }
  readonly comparison?: { readonly source: string; readonly hash: string; readonly changes: ReportChanges } | undefined
}

/** Embedded in the file of `audit chain`, serialised with devalue. */
export interface ChainData {
  readonly view: ChainView
  readonly logs: readonly string[]
  /** How many of their lines were not records. */
  readonly unreadable: number
  readonly generatedAt: number
}

export interface ReportChanges extends Pick<PolicyDiff, 'settings' | 'rules'> {
  readonly gained: readonly ChangeGroup[]
  readonly lost: readonly ChangeGroup[]
  readonly changed: readonly ChangeGroup[]
}

/** Like changes, from the first callers of one tenant to the targets of one tenant. */
export interface ChangeGroup {
  readonly callers: string
  readonly targets: string
  readonly crossing: boolean
  /** The later moment from which they hold. */
  readonly from: number | undefined
  readonly what: readonly string[]
  readonly widens: boolean
  /** More than `rows` has, if the report leaves some out. */
  readonly count: number
  readonly rows: readonly ChangeRow[]
}

export interface ChangeRow {
  readonly caller: string
  readonly target: string
  readonly crossing: boolean
  readonly steps: readonly string[]
  /** Who can take the path. Empty if it has no person. */
  readonly people: string
  /** Under the policy that allows the path: the rules of its last call, and the edited rules of earlier ones. */
  readonly rules: readonly Rule[]
  /** Where the other policy stops the path. */
  readonly refused:
    | {
        readonly under: 'old' | 'new'
        readonly call: number
        readonly reason: string
        readonly rule: NamedRule | undefined
      }
    | undefined
}

export interface TestOutcome {
  readonly test: Policy['tests'][number]
  /** `allow` or a reason. */
  readonly outcome: string
  readonly passed: boolean
  readonly rules: readonly NamedRule[]
  /** Why the call is refused. */
  readonly cause: string | undefined
}

/** What is learnt of an allowed call later: the task that it created, and its latest outcome. */
export interface Learnt {
  readonly task?: string | undefined
  readonly outcome?: OutcomeRecord | undefined
}

/** `GET /api/decisions?after=CURSOR` */
export interface Decisions {
  /** Oldest first. */
  readonly records: readonly (AuditRecord & Learnt)[]
  /** Pass it as `after` to get only what is new. A record comes again if more has been learnt of it since. */
  readonly cursor: string
  /** How many records the gateway keeps. */
  readonly capacity: number
  /** Sends and tool calls that this replica has allowed since it started. */
  readonly used: readonly { readonly caller: string; readonly target: string; readonly calls: number }[]
  /** The hash of the policy in force. */
  readonly policy: string
  /** Changes with every reload of the policy. The hash does not when an edit only moves lines. */
  readonly revision: string
}

/** `GET /api/status`. Times are milliseconds since the epoch, and an `error` is absent while all is well. */
export interface Status {
  readonly publicUrl: string
  readonly startedAt: number
  readonly policy: {
    readonly hash: string
    readonly shadowHash?: string | undefined
    /** While the files do not load: the last good policy, and the deny rules that were added to it or skipped. */
    readonly fallback?: Policy['fallback']
  }
  /** Everything that is reloaded; `policy` is always there. */
  readonly reloads: readonly { readonly what: string; readonly error?: string | undefined }[]
  /** The keys of gateway.yaml that have been edited and need a restart. */
  readonly restartNeeded: readonly string[]
  readonly certificates: readonly { readonly what: string; readonly from: number; readonly to: number }[]
  readonly issuers: readonly { readonly name: string; readonly issuer: string; readonly error?: string | undefined }[]
  readonly upstreams: readonly UpstreamStatus[]
  readonly store: { readonly kind: 'embedded' | 'shared'; readonly error?: string | undefined }
  readonly audit: { readonly error?: string | undefined }
  readonly openStreams: number
}

export interface UpstreamStatus {
  readonly name: string
  /** Absent when the policy does not name it, so that nobody can reach it. */
  readonly kind?: 'agent' | 'server' | undefined
  readonly origin: string
  /** From its card, as are the skills below. */
  readonly title?: string | undefined
  /**
   * By the latest evidence: it has answered nothing yet, it answered a call or served its card, its last call failed,
   * it has served its card since that failure, its card cannot be read, it has answered a call all the same, or
   * callers have left since its last answer.
   */
  readonly state: 'unknown' | 'ok' | 'failed' | 'card_only' | 'no_card' | 'calls_only' | 'callers_left'
  /** How many callers have left without an answer since its last one. */
  readonly unanswered?: number | undefined
  /** Why its card could not be read last time. */
  readonly error?: string | undefined
  /** The last call that it failed, if any. */
  readonly lastFailure?: { readonly at: number; readonly detail: string } | undefined
  /** On its card but not in the policy. */
  readonly unlisted: readonly string[]
  /** In the policy but not on its card. */
  readonly unoffered: readonly string[]
}
