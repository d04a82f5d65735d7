import { status } from '@grpc/grpc-js'
import { REASONS, type Refusal } from '../../../core/refusal.js'
import { rpcCode } from '../../http/json-rpc.js'

export const TASK_NOT_FOUND = -32001

/** The refusals that A2A has its own error for. */
function protocolError({ reason, fields }: Refusal): { code: number; reason: string } | undefined {
  if (reason === 'task_not_found') return { code: TASK_NOT_FOUND, reason: 'TASK_NOT_FOUND' }
  if (fields.malformation === 'params') return { code: -32602, reason: 'INVALID_PARAMS' }
  if (fields.malformation === 'media_type') return { code: -32005, reason: 'CONTENT_TYPE_NOT_SUPPORTED' }
  if (fields.malformation === 'version') return { code: -32009, reason: 'VERSION_NOT_SUPPORTED' }
  return undefined
}

export const a2aCode = (refusal: Refusal) => protocolError(refusal)?.code ?? rpcCode(refusal)

/** The `google.rpc.ErrorInfo` detail, which is how SDK clients learn the reason. */
export function errorInfo(refusal: Refusal) {
  const own = protocolError(refusal)
  const { scopes } = refusal.fields
  return {
    '@type': 'type.googleapis.com/google.rpc.ErrorInfo',
    reason: own?.reason ?? refusal.reason.toUpperCase(),
    domain: own ? 'a2a-protocol.org' : 'hopward',
    metadata: scopes && { scopes: scopes.join(' ') },
  }
}

/** The canonical status, which gRPC sends by number and REST by name. */
export function grpcStatus({ reason, fields, http }: Refusal): { code: number; name: string | undefined } {
  let code: number = REASONS[reason].grpc
  if (fields.malformation === 'version') code = status.FAILED_PRECONDITION
  if (fields.malformation === 'method') code = status.UNIMPLEMENTED
  if (http === 504 || http === 408) code = status.DEADLINE_EXCEEDED
  return { code, name: status[code] }
}
