import { unique } from '../../../core/collections.js'
import { type JsonObject, objectOr, textOr } from '../../../core/json.js'
import { Shape } from '../../http/shape.js'
import { type Dialect, MESSAGE_FIELDS, type Subject } from './dialect.js'
import { presentFields } from './dialect-1.0.js'

export const pushConfig = new Shape({ id: 'id', url: 'text', token: 'any', authentication: 'any' }, ['taskId'])

const part = new Shape({ kind: 'text', text: 'any', file: 'any', data: 'any', metadata: 'object' }, ['type'])

const send = new Shape(
  {
    metadata: 'object',
    message: new Shape({ ...MESSAGE_FIELDS, kind: 'any', parts: [part] }, ['content']),
    configuration: new Shape(
      { acceptedOutputModes: 'any', pushNotificationConfig: pushConfig, historyLength: 'any', blocking: 'any' },
      ['taskPushNotificationConfig', 'pushNotification', 'skillId'],
    ),
  },
  ['request'],
)

const oneTask = new Shape({ id: 'id', metadata: 'object' }, ['taskId'])
const oneConfig = new Shape({ id: 'id', pushNotificationConfigId: 'id', metadata: 'object' }, ['taskId'])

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
  shapes: {
    SendMessage: send,
    SendStreamingMessage: send,
    GetTask: new Shape({ id: 'id', historyLength: 'any', metadata: 'object' }, ['taskId']),
    CancelTask: oneTask,
    SubscribeToTask: oneTask,
    CreateTaskPushNotificationConfig: new Shape({ taskId: 'id', pushNotificationConfig: pushConfig }, ['id', 'url']),
    GetTaskPushNotificationConfig: oneConfig,
    ListTaskPushNotificationConfigs: oneTask,
    DeleteTaskPushNotificationConfig: oneConfig,
    GetExtendedAgentCard: new Shape({}),
  },
  // Unlike 1.0, where `id` is the configuration's.
  taskField: (operation) => (operation === 'CreateTaskPushNotificationConfig' ? 'taskId' : 'id'),
  pushConfig: (_, params) => objectOr(params.configuration ?? params).pushNotificationConfig,
  parts: (message) => message.parts,
  contents(object) {
    const present = presentFields(object, ['text', 'file', 'data'])
    const kind = textOr(object.kind)
    return kind ? unique([kind, ...present]) : present
  },
  // An agent looks for its inputs by `kind`, and would find none in a part without it.
  data: (object) => (object.kind === 'data' ? unlessWrapped(object, object.data) : undefined),
  subject(result) {
    const kind = KINDS.get(result.kind)
    return kind && { kind, object: result }
  },
}
