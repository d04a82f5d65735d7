import { dropHandles, MAX_BAGGAGE_LENGTH } from '../../core/baggage.js'
import { arrayOr, type JsonObject, objectOr, textOr } from '../../core/json.js'
import { malformed, Refusal } from '../../core/refusal.js'
import { quote } from '../../core/text.js'
import type { Intent } from '../../policy/facts.js'
import { MAX_URI_BYTES } from '../../policy/uri-range.js'
import { rpcId } from '../http/json-rpc.js'
import { CAPABILITIES_KEY, TASKS_EXTENSION } from './meta-keys.js'
import { FILTERS, METHODS, type Method } from './methods.js'
import { relatedTask } from './task-ids.js'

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
  /** The tasks that it acts on or listens to. */
  readonly tasks?: readonly string[]
  /** The task that it says it is part of. */
  readonly relatedTask?: string | undefined
  /** The client would take a task for an answer. */
  readonly takesTask?: boolean
  /** The revision of a message that is not forwarded, since the gateway does not know it. */
  readonly unknownRevision?: unknown
}

/** Other calls may be answered as a stream too, but those end by themselves. */
export const isOpenEnded = ({ operation }: McpCall) =>
  operation === 'session/stream' || operation === 'subscriptions/listen'

export const isRequest = ({ message }: McpCall) => message?.method !== undefined && 'id' in message

/** Reads one client message. Members that no decision rests on stay as they came. */
export function readMessage(envelope: JsonObject): McpCall | Refusal {
  const { jsonrpc, method, result, error } = envelope
  const id = rpcId(envelope)
  const isResponse = result !== undefined || error !== undefined
  if (jsonrpc !== '2.0' || (isResponse ? method !== undefined : typeof method !== 'string')) {
    return malformed('envelope', 'A message has "jsonrpc": "2.0", and either a method or a result or error.')
  }
  if (typeof method !== 'string') {
    return { operation: 'response', intent: 'preview', items: [], message: envelope }
  }

  const known = METHODS.get(method)
  if (!known) return malformed('method', `The gateway does not pass on the method ${quote(method)}.`)
  if (method.startsWith('notifications/') ? 'id' in envelope : id === undefined) {
    return malformed('envelope', 'A request has an id of at most 1,024 characters, and a notification has none.')
  }
  if (envelope.params === null) delete envelope.params
  const refusal = envelope.params === undefined ? undefined : known.shape.conform(envelope.params, 'params')
  const params = objectOr(envelope.params)
  const items = refusal ?? itemsOf(known, params)
  if (items instanceof Refusal) return items
  const meta = objectOr(params._meta)
  if ((textOr(meta.baggage)?.length ?? 0) > MAX_BAGGAGE_LENGTH) {
    return malformed('params', `params._meta.baggage must be at most ${MAX_BAGGAGE_LENGTH} characters.`)
  }
  dropHandles(meta)
  const tasks = tasksOf(known, params)
  if (tasks instanceof Refusal) return tasks
  // A notification may belong to a task that runs at the client, and reaches no task of the server's.
  const related = id === undefined ? undefined : textOr(relatedTask(params))

  const { extensions } = objectOr(meta[CAPABILITIES_KEY])
  const listens = known.names === 'subscriptions'
  const intent = listens && items.length === 0 ? (tasks.length > 0 ? 'observe' : 'preview') : known.intent
  return {
    operation: method,
    intent,
    items,
    message: envelope,
    arguments: params.arguments,
    tasks,
    relatedTask: related,
    takesTask: intent === 'work' && !listens && ('task' in params || TASKS_EXTENSION in objectOr(extensions)),
  }
}

function tasksOf({ names }: Method, { taskId, notifications }: JsonObject): string[] | Refusal {
  if (names === 'subscriptions') return arrayOr(objectOr(notifications).taskIds).map(String)
  if (names !== 'task') return []
  return typeof taskId === 'string' ? [taskId] : malformed('params', 'params.taskId is required.')
}

function itemsOf({ names }: Method, params: JsonObject): Item[] | Refusal {
  const one = (kind: Item['kind'], name: unknown, what: string) =>
    typeof name === 'string' ? [{ kind, name }] : malformed('params', `params.${what}.`)

  switch (names) {
    case undefined:
    case 'task':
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
    case 'subscriptions': {
      const filters = objectOr(params.notifications)
      const unknown = Object.keys(filters).find((name) => filters[name] && !Object.hasOwn(FILTERS, name))
      if (unknown !== undefined) {
        return malformed('params', `The gateway cannot judge ${quote(unknown)} in params.notifications.`)
      }
      return arrayOr(filters.resourceSubscriptions).map((uri) => ({ kind: 'resource', name: String(uri) }))
    }
  }
}
