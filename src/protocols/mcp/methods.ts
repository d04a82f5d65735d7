import type { Intent } from '../../policy/facts.js'
import { Shape } from '../http/shape.js'
import { RELATED_TASK, REVISION_KEY } from './meta-keys.js'

export interface Method {
  readonly intent: Intent
  /** What the call names, and so needs a grant for. */
  readonly names?: 'tool' | 'prompt' | 'resource' | 'reference' | 'subscriptions' | 'task'
  readonly shape: Shape
}

type Fields = ConstructorParameters<typeof Shape>[0]

const task = { taskId: 'id' } as const
const meta = new Shape({ [RELATED_TASK]: new Shape(task), [REVISION_KEY]: 'any', baggage: 'text' })

const method = (intent: Intent, names: Method['names'], fields: Fields = {}): Method => ({
  intent,
  names,
  shape: new Shape({ _meta: meta, ...fields }),
})
const preview = (fields?: Fields) => method('preview', undefined, fields)

const work = { inputResponses: 'any', requestState: 'any', task: 'object' } as const
const list = preview({ cursor: 'any' })

/** What `subscriptions/listen` may ask to hear of. */
export const FILTERS = {
  toolsListChanged: 'any',
  promptsListChanged: 'any',
  resourcesListChanged: 'any',
  resourceSubscriptions: 'ids',
  taskIds: 'ids',
} as const

/** Everything that a client may send. */
export const METHODS = new Map<string, Method>([
  ['initialize', preview({ protocolVersion: 'any', capabilities: 'object', clientInfo: 'any' })],
  ['server/discover', preview()],
  ['ping', preview()],
  ['logging/setLevel', preview({ level: 'any' })],
  ['tools/list', list],
  ['prompts/list', list],
  ['resources/list', list],
  ['resources/templates/list', list],
  ['tools/call', method('work', 'tool', { name: 'id', arguments: 'object', ...work })],
  ['prompts/get', method('work', 'prompt', { name: 'id', arguments: 'object', ...work })],
  ['resources/read', method('work', 'resource', { uri: 'text', ...work })],
  ['resources/subscribe', method('work', 'resource', { uri: 'text' })],
  ['resources/unsubscribe', method('cancel', 'resource', { uri: 'text' })],
  [
    'completion/complete',
    method('manage', 'reference', {
      ref: new Shape({ type: 'text', name: 'id', title: 'any', uri: 'text' }),
      argument: 'any',
      context: 'any',
    }),
  ],
  ['subscriptions/listen', method('work', 'subscriptions', { notifications: new Shape(FILTERS) })],
  ['tasks/get', method('observe', 'task', task)],
  ['tasks/result', method('observe', 'task', task)],
  ['tasks/update', method('manage', 'task', { ...task, inputResponses: 'any' })],
  ['tasks/cancel', method('cancel', 'task', task)],
  ['tasks/list', method('list', undefined, { cursor: 'text' })],
  // Of a task that the server has started at the client.
  ['notifications/tasks/status', preview()],
  ['notifications/initialized', preview()],
  ['notifications/roots/list_changed', preview()],
  ['notifications/cancelled', method('close', undefined, { requestId: 'any', reason: 'any' })],
  ['notifications/progress', preview({ progressToken: 'any', progress: 'any', total: 'any', message: 'any' })],
])
