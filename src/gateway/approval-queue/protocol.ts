// The addresses of the approvers' API, and how it refuses.
import { Refusal } from '../../core/refusal.js'
import type { Wire } from '../../protocols/http/wire.js'
import type { Protocol } from '../../protocols/protocol.js'

const API_PATH = /^\/approvals(?:\/([^/]{1,128}))?$/

export const isApprovalsPath = (path: string) => API_PATH.test(path)

export const requestIdIn = (path: string) => API_PATH.exec(path)?.[1]

export const approvalsProtocol = (wire: Wire): Protocol => ({
  operation: wire.method === 'POST' ? 'DecideApproval' : requestIdIn(wire.path) ? 'GetApproval' : 'ListApprovals',
  isApprovals: true,
  binding: {
    label: 'approvals',
    refuse({ http, reason, message }, _decisionId, headers) {
      headers['content-type'] = 'application/json'
      if (http === 405) headers.allow = requestIdIn(wire.path) ? 'GET, POST' : 'GET'
      wire.send(http, headers, JSON.stringify({ error: { reason, message } }))
    },
  },
  decode: () => new Refusal('not_found'),
})
