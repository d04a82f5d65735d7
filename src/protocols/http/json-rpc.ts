import { isObject, type JsonObject, LiteralNumber } from '../../core/json.js'
import { type Malformation, malformed, type Refusal } from '../../core/refusal.js'
import { refuseLookalikes } from './shape.js'

export type RpcId = string | number | LiteralNumber

const ENVELOPE = ['jsonrpc', 'id', 'method', 'params', 'result', 'error']
const CODES: Partial<Record<Malformation, number>> = { syntax: -32700, method: -32601, params: -32602 }
const INVALID_REQUEST = -32600

export function readEnvelope(value: unknown): JsonObject | Refusal {
  if (Array.isArray(value)) return malformed('envelope', 'Batches are not accepted.')
  if (!isObject(value)) return malformed('envelope', 'The body must be a JSON-RPC object.')
  if (Object.hasOwn(value, '__proto__')) return malformed('envelope', 'The request cannot have a member __proto__.')
  const lookalike = refuseLookalikes(value, ENVELOPE, 'the request')
  return lookalike ? malformed('envelope', lookalike.message) : value
}

/** The members that JSON-RPC does not define, which go on as they came. */
export function otherMembers(envelope: JsonObject): JsonObject | undefined {
  const others = Object.keys(envelope).filter((key) => !ENVELOPE.includes(key))
  return others.length > 0 ? Object.fromEntries(others.map((key) => [key, envelope[key]])) : undefined
}

export const rpcId = ({ id }: JsonObject): RpcId | undefined =>
  (typeof id === 'string' && id.length <= 1024) || typeof id === 'number' || id instanceof LiteralNumber
    ? id
    : undefined

/** The gateway's own codes are 40000 plus the HTTP status, outside the range that the protocols reserve. */
export function rpcCode(refusal: Refusal): number {
  if (refusal.reason !== 'bad_request') return 40_000 + refusal.http
  return CODES[refusal.fields.malformation ?? 'envelope'] ?? INVALID_REQUEST
}
