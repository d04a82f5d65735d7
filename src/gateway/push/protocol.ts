import { Refusal } from '../../core/refusal.js'
import type { Wire } from '../../protocols/http/wire.js'
import type { Protocol } from '../../protocols/protocol.js'

/** Names a notification or a withdrawal in the audit log, and tells an agent why its notification was refused. */
export const pushProtocol = (wire: Wire, operation: string): Protocol => ({
  operation,
  binding: {
    label: 'Push',
    refuse({ http, reason, message }, _decisionId, headers) {
      wire.send(http, { ...headers, 'content-type': 'application/json' }, JSON.stringify({ reason, message }))
    },
  },
  decode: () => new Refusal('not_found', { detail: 'a push address takes no calls' }),
})
