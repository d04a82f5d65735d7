import type { Refusal } from '../../core/refusal.js'

export interface Refused {
  /** A JSON-RPC request, whose id the gateway has read. */
  readonly isRequest: boolean
  readonly stateless: boolean
  /** What `task_not_found` is about. */
  readonly missing: 'session' | 'task'
}

/**
 * An HTTP error ends a Python client's whole session, so a request that was understood and is not allowed gets its
 * error under 200. The rest keep their status: MCP prescribes it, or it tells of an outage or a limit.
 */
export function refusalStatus({ reason, fields, http }: Refusal, { isRequest, stateless, missing }: Refused): number {
  // In the session era, 404 would tell the client that its session is gone.
  if (fields.malformation === 'method' && stateless) return 404
  if (!isRequest || fields.http !== undefined) return http
  if (reason === 'bad_request') return fields.malformation === 'method' || fields.malformation === 'params' ? 200 : http
  if (reason === 'task_not_found') return missing === 'task' ? 200 : http
  return http === 403 && fields.challenge === undefined ? 200 : http
}
