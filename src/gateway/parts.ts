import type { BufferBudget } from '../bindings/buffer-budget.js'
import type { Routes } from '../bindings/route.js'
import type { CardSource } from '../cards/card-source.js'
import type { CardSigner } from '../cards/signatures.js'
import type { Config } from '../config/schema.js'
import type { RecentDecisions } from '../console/recent-decisions.js'
import type { Log } from '../core/log.js'
import type { IdentityTokens } from '../delegation/identity-token.js'
import type { KeySet } from '../delegation/key-set.js'
import type { Current } from '../files/reloading.js'
import type { Authenticator } from '../identity/authenticator.js'
import type { Policy } from '../policy/model.js'
import type { Store } from '../store/store.js'
import type { AuditLog } from '../telemetry/audit-log.js'
import type { Metrics } from '../telemetry/metrics.js'
import type { Tracing } from '../telemetry/tracing.js'
import type { Upstream } from '../upstream/upstream.js'
import type { Throttle } from './admit/throttle.js'
import type { OpenStreams } from './relay/open-streams.js'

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
