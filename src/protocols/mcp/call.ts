import { arrayOr, type JsonObject, objectOr } from '../../core/json.js'
import { malformed, Refusal } from '../../core/refusal.js'
import { quote } from '../../core/text.js'
import type { Intent } from '../../policy/facts.js'
import { MAX_URI_BYTES } from '../../policy/resources.js'
import { rpcId } from '../http/json-rpc.js'
import { METHODS, type Method, TASKS_EXTENSION } from './methods.js'

/** Something that a call needs a grant for. */
export interface Item {
  readonly kind: 'tool' | 'prompt' | 'resource' | 'template'
  readonly name: string
}

export interface McpCall {
  /** The JSON-RPC method, or a name for a request that has none. */
  readonly operation: string
  readonly intent: Intent
  readonly items: readonly Item[]
  /** The message to forward; none for GET and DELETE. */
  readonly message?: JsonObject
  readonly arguments?: unknown
}

/** Other calls may be answered as a stream too, but those end by themselves. */
export const isOpenEnded = ({ operation }: McpCall) =>
  operation === 'session/stream' || operation === 'subscriptions/listen'

/** Reads one client message, leaving in it only what was understood. */
export function readMessage(envelope: JsonObject): McpCall | Refusal {
  const { jsonrpc, method, result, error } = envelope
  const id = rpcId(envelope)
  const isResponse = result !== undefined || error !== undefined
  if (jsonrpc !== '2.0' || (isResponse ? method !== undefined : typeof method !== 'string')) {
    return malformed('envelope', 'A message has "jsonrpc": "2.0", and either a method or a result or error.')
  }
  if (typeof method !== 'string') {
    return { operation: 'response', intent: 'preview', items: [], message: { jsonrpc, id, result, error } }
  }

  const known = METHODS.get(method)
  if (!known) return malformed('method', `The gateway does not pass on the method ${quote(method)}.`)
  if (method.startsWith('notifications/') ? 'id' in envelope : id === undefined) {
    return malformed('envelope', 'A request has an id of at most 1,024 characters, and a notification has none.')
  }
  const params = envelope.params ?? undefined
  const refusal = params === undefined ? undefined : known.shape.conform(params, 'params')
  const items = refusal ?? itemsOf(known, objectOr(params))
  if (items instanceof Refusal) return items

  // A server told of this extension could answer with a task that the client can never fetch.
  const capabilities = objectOr(objectOr(params)._meta)['io.modelcontextprotocol/clientCapabilities']
  delete objectOr(objectOr(capabilities).extensions)[TASKS_EXTENSION]
  return {
    operation: method,
    intent: known.names && items.length === 0 ? 'preview' : known.intent,
    items,
    message: { jsonrpc, id, method, params },
    arguments: objectOr(params).arguments,
  }
}

function itemsOf({ names }: Method, params: JsonObject): Item[] | Refusal {
  const one = (kind: Item['kind'], name: unknown, what: string) =>
    typeof name === 'string' ? [{ kind, name }] : malformed('params', `params.${what}.`)

  switch (names) {
    case undefined:
      return []
    case 'tool':
    case 'prompt':
      return one(names, params.name, 'name is required')
    case 'resource':
      return typeof params.uri === 'string' && Buffer.byteLength(params.uri) > MAX_URI_BYTES
        ? malformed('params', `params.uri must be at most ${MAX_URI_BYTES} bytes.`)
        : one(names, params.uri, 'uri is required')
    case 'reference': {
      const { type, name, uri } = objectOr(params.ref)
      if (type === 'ref/prompt' && uri === undefined) return one('prompt', name, 'ref.name is required')
      return one(
        'template',
        type === 'ref/resource' && name === undefined && uri,
        'ref must name a prompt or a resource',
      )
    }
    case 'subscriptions':
      return arrayOr(objectOr(params.notifications).resourceSubscriptions).map((uri) => ({
        kind: 'resource',
        name: String(uri),
      }))
  }
}
