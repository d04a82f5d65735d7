import type { Intent } from '../../policy/facts.js'
import { Shape } from '../http/shape.js'

export interface Method {
  readonly intent: Intent
  /** What the call names, and so needs a grant for. */
  readonly names?: 'tool' | 'prompt' | 'resource' | 'reference' | 'subscriptions'
  readonly shape: Shape
}

type Fields = ConstructorParameters<typeof Shape>[0]

const method = (intent: Intent, names: Method['names'], fields: Fields = {}): Method => ({
  intent,
  names,
  shape: new Shape({ _meta: 'object', ...fields }),
})
const preview = (fields?: Fields) => method('preview', undefined, fields)

const retry = { inputResponses: 'any', requestState: 'any' } as const
const list = preview({ cursor: 'any' })

/** Everything that a client may send. `tasks/*` is absent: the gateway does not track who owns MCP tasks. */
export const METHODS = new Map<string, Method>([
  ['initialize', preview({ protocolVersion: 'any', capabilities: 'object', clientInfo: 'any' })],
  ['server/discover', preview()],
  ['ping', preview()],
  ['logging/setLevel', preview({ level: 'any' })],
  ['tools/list', list],
  ['prompts/list', list],
  ['resources/list', list],
  ['resources/templates/list', list],
  ['tools/call', method('work', 'tool', { name: 'id', arguments: 'object', ...retry })],
  ['prompts/get', method('work', 'prompt', { name: 'id', arguments: 'object', ...retry })],
  ['resources/read', method('work', 'resource', { uri: 'text', ...retry })],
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
  [
    'subscriptions/listen',
    method('work', 'subscriptions', {
      notifications: new Shape({
        toolsListChanged: 'any',
        promptsListChanged: 'any',
        resourcesListChanged: 'any',
        resourceSubscriptions: 'ids',
      }),
    }),
  ],
  ['notifications/initialized', preview()],
  ['notifications/roots/list_changed', preview()],
  ['notifications/cancelled', method('close', undefined, { requestId: 'any', reason: 'any' })],
  ['notifications/progress', preview({ progressToken: 'any', progress: 'any', total: 'any', message: 'any' })],
])

export const STATELESS_REVISION = '2026-07-28'
export const REVISIONS = [STATELESS_REVISION, '2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05']
export const TASKS_EXTENSION = 'io.modelcontextprotocol/tasks'
