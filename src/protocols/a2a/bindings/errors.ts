import { status } from '@grpc/grpc-js'
import { type Malformation, REASONS, type Reason, type Refusal } from '../../../core/refusal.js'
import { rpcCode } from '../../http/json-rpc.js'

export const TASK_NOT_FOUND = -32001

/** `type` is the name by which Python's client knows the error over 0.3 REST. */
interface ProtocolError {
  readonly code: number
  readonly reason: string
  readonly type: string
}

const PROTOCOL_ERRORS: Partial<Record<Malformation | Reason, ProtocolError>> = {
  task_not_found: { code: TASK_NOT_FOUND, reason: 'TASK_NOT_FOUND', type: 'TaskNotFoundError' },
  params: { code: -32602, reason: 'INVALID_PARAMS', type: 'InvalidParamsError' },
  no_push: { code: -32003, reason: 'PUSH_NOTIFICATION_NOT_SUPPORTED', type: 'PushNotificationNotSupportedError' },
  no_streaming: { code: -32004, reason: 'UNSUPPORTED_OPERATION', type: 'UnsupportedOperationError' },
  media_type: { code: -32005, reason: 'CONTENT_TYPE_NOT_SUPPORTED', type: 'ContentTypeNotSupportedError' },
  version: { code: -32009, reason: 'VERSION_NOT_SUPPORTED', type: 'VersionNotSupportedError' },
}
const PRECONDITIONS: readonly (Malformation | undefined)[] = ['version', 'no_push', 'no_streaming']

/** For the refusals that A2A has its own error for. */
export const protocolError = ({ reason, fields }: Refusal) => PROTOCOL_ERRORS[fields.malformation ?? reason]

export const a2aCode = (refusal: Refusal) => protocolError(refusal)?.code ?? rpcCode(refusal)

/** The `google.rpc.ErrorInfo` detail, which is how SDK clients learn the reason. */
export function errorInfo(refusal: Refusal) {
  const own = protocolError(refusal)
  const { scopes, approvalId } = refusal.fields
  return {
    '@type': 'type.googleapis.com/google.rpc.ErrorInfo',
    reason: own?.reason ?? refusal.reason.toUpperCase(),
    domain: own ? 'a2a-protocol.org' : 'hopward',
    metadata: scopes ? { scopes: scopes.join(' ') } : approvalId === undefined ? undefined : { approval: approvalId },
  }
}

/** The canonical status, which gRPC sends by number and REST by name. */
export function grpcStatus({ reason, fields, http }: Refusal): { code: number; name: string | undefined } {
  let code: number = REASONS[reason].grpc
  if (PRECONDITIONS.includes(fields.malformation)) code = status.FAILED_PRECONDITION
  if (fields.malformation === 'method') code = status.UNIMPLEMENTED
  if (http === 504 || http === 408) code = status.DEADLINE_EXCEEDED
  return { code, name: status[code] }
}
