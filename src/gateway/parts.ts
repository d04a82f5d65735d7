import type { AuditLog } from '../audit/audit-log.js'
import type { Metrics } from '../audit/metrics.js'
import type { Tracing } from '../audit/tracing.js'
import type { IdentityTokens } from '../chain/identity-token.js'
import type { KeySet } from '../chain/key-set.js'
import type { Routes } from '../config/routes.js'
import type { Config } from '../config/schema.js'
import type { RecentDecisions } from '../console/recent-decisions.js'
import type { Current } from '../core/files/reloading.js'
import type { Log } from '../core/log.js'
import type { Authenticator } from '../identity/authenticator.js'
import type { Policy } from '../policy/model.js'
import type { CardSigner } from '../protocols/a2a/cards/signatures.js'
import type { BufferBudget } from '../protocols/http/buffer-budget.js'
import type { Store } from '../store/store.js'
import type { Throttle } from './admit/throttle.js'
import type { OpenStreams } from './relay/open-streams.js'
import type { CardSource } from './upstream/card-source.js'
import type { Upstream } from './upstream/upstream.js'

/** The long-lived things that a request works with. */
export interface Parts {
  readonly config: Config
  readonly policy: Current<Policy>
  readonly shadow: Current<Policy | undefined> | undefined
  readonly keys: Current<KeySet>
  readonly routes: Routes
  readonly authenticator: Authenticator
  readonly buffers: BufferBudget
  readonly throttle: Throttle
  readonly tracing: Tracing | undefined
  readonly identityTokens: IdentityTokens
  readonly store: Store
  readonly upstreams: ReadonlyMap<string, Upstream>
  readonly cards: CardSource
  readonly cardSigner: CardSigner
  readonly streams: OpenStreams
  readonly audit: AuditLog
  /** Present when the console is on. */
  readonly recent: RecentDecisions | undefined
  readonly metrics: Metrics
  readonly log: Log
}
