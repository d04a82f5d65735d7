import type { AuditLog } from '../../audit/audit-log.js'
import type { Metrics } from '../../audit/metrics.js'
import type { KeySet } from '../../chain/key-set.js'
import type { Current } from '../../core/files/reloading.js'
import type { Log } from '../../core/log.js'
import type { Store } from '../../store/store.js'
import type { Snapshot } from '../snapshot.js'

/** The other services that approvals use. */
export interface Needs {
  readonly snapshot: Current<Snapshot>
  readonly store: Store
  readonly keys: Current<KeySet>
  readonly audit: AuditLog
  readonly metrics: Metrics
  readonly log: Log
}
