import type { AuditLog } from '../audit/audit-log.js'
import type { Metrics } from '../audit/metrics.js'
import type { Tracing } from '../audit/trace.js'
import type { IdentityTokens } from '../chain/identity-token.js'
import type { KeySet } from '../chain/key-set.js'
import type { RecentDecisions } from '../console/recent-decisions.js'
import type { Current } from '../core/files/reloading.js'
import type { Log } from '../core/log.js'
import type { BufferBudget } from '../protocols/http/buffer-budget.js'
import type { Store } from '../store/store.js'
import type { Approvals } from './approval-queue/approvals.js'
import type { LateReplies } from './late-replies.js'
import type { OpenStreams } from './open-streams.js'
import type { Snapshot } from './snapshot.js'
import type { Throttle } from './throttle.js'
import type { Push } from './webhooks/push.js'

/** What lasts as long as the process. */
export interface Services {
  readonly snapshot: Current<Snapshot>
  readonly keys: Current<KeySet>
  readonly identityTokens: IdentityTokens
  readonly store: Store
  readonly buffers: BufferBudget
  readonly throttle: Throttle
  readonly streams: OpenStreams
  readonly lateReplies: LateReplies
  readonly push: Push
  readonly approvals: Approvals
  readonly audit: AuditLog
  /** Present when the console is on. */
  readonly recent: RecentDecisions | undefined
  readonly metrics: Metrics
  readonly tracing: Tracing | undefined
  readonly log: Log
  /** Told of each ticket whose chain began at a gateway with another store. */
  onForeignStore(): void
}
