import { unique } from '../../../core/collections.js'
import { type JsonObject, objectOr, textOr } from '../../../core/json.js'
import type { Variants } from '../../http/shape.js'
import { type Dialect, MESSAGE_FIELDS, type Subject } from './dialect.js'
import {
  a2aShape,
  presentFields,
  SEND_FOREIGN,
  SEND_REPEATS,
  sameAs,
  taskRepeats,
  WEBHOOK_FIELDS,
  webhookRepeats,
} from './spellings.js'
import { requestView } from './views.js'

/** 0.3 has no tenant, but a server that also speaks 1.0 might route by one. */
export const paramsShape = (fields: Parameters<typeof a2aShape>[0], variants: Variants = {}) =>
  a2aShape(fields, { ...variants, foreign: ['tenant', ...(variants.foreign ?? [])] })

export const pushConfig = paramsShape(
  { id: 'id', url: 'text', token: 'any', authentication: 'any' },
  { foreign: ['taskId'] },
)

/** `type` is what `kind` was called in A2A 0.1. */
const part = a2aShape({ kind: 'text', type: 'text', text: 'any', file: 'any', data: 'any', metadata: 'object' })

const send = paramsShape(
  {
    metadata: 'object',
    message: a2aShape(
      { ...MESSAGE_FIELDS, kind: 'any', parts: [part] },
      { foreign: ['skillId'], redundant: { content: sameAs('parts') } },
    ),
    configuration: a2aShape(
      { acceptedOutputModes: 'any', pushNotificationConfig: pushConfig, historyLength: 'any', blocking: 'any' },
      { foreign: ['skillId'], redundant: webhookRepeats('pushNotificationConfig') },
    ),
  },
  { foreign: [...SEND_FOREIGN, 'request'], redundant: SEND_REPEATS },
)

const byId = { redundant: taskRepeats('id', 'taskId') }
const oneTask = paramsShape({ id: 'id', metadata: 'object' }, byId)
const oneConfig = paramsShape({ id: 'id', pushNotificationConfigId: 'id', metadata: 'object' }, byId)

const KINDS = new Map<unknown, Subject['kind']>([
  ['task', 'task'],
  ['message', 'message'],
  ['status-update', 'update'],
  ['artifact-update', 'update'],
])

/** With this flag a 1.x server hands its agent `data.value` instead, so neither reading can be judged. */
export const unlessWrapped = (object: JsonObject, data: unknown) =>
  objectOr(object.metadata).data_part_compat ? undefined : data

/** 0.3 over JSON-RPC. */
export const V03: Dialect = {
  version: '0.3',
  form: '0.3',
  view: requestView(),
  shapes: {
    SendMessage: send,
    SendStreamingMessage: send,
    GetTask: paramsShape({ id: 'id', historyLength: 'any', metadata: 'object' }, byId),
    CancelTask: oneTask,
    SubscribeToTask: oneTask,
    CreateTaskPushNotificationConfig: paramsShape(
      { taskId: 'id', pushNotificationConfig: pushConfig },
      {
        foreign: ['config', ...WEBHOOK_FIELDS],
        redundant: { ...taskRepeats('taskId', 'id'), url: sameAs('pushNotificationConfig', 'url') },
      },
    ),
    GetTaskPushNotificationConfig: oneConfig,
    ListTaskPushNotificationConfigs: oneTask,
    DeleteTaskPushNotificationConfig: oneConfig,
    GetExtendedAgentCard: paramsShape({}),
  },
  // Unlike 1.0, where `id` is the configuration's.
  taskField: (operation) => (operation === 'CreateTaskPushNotificationConfig' ? 'taskId' : 'id'),
  pushConfig: (operation, params) =>
    objectOr(operation === 'CreateTaskPushNotificationConfig' ? params : params.configuration).pushNotificationConfig,
  parts: (message) => message.parts,
  contents(object) {
    const hints = [object.kind, object.type].flatMap((hint) => textOr(hint) ?? [])
    return unique([...hints, ...presentFields(object, ['text', 'file', 'data'])])
  },
  // An agent looks for its inputs by `kind`, and would find none in a part without it.
  data: (object) => (object.kind === 'data' ? unlessWrapped(object, object.data) : undefined),
  subject(result) {
    const kind = KINDS.get(result.kind)
    return kind && { kind, object: result }
  },
}
