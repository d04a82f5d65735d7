import { FLAT } from '../../../core/json/view.js'
import { objectOr } from '../../../core/json.js'
import { malformed } from '../../../core/refusal.js'
import { type Dialect, MESSAGE_FIELDS } from './dialect.js'
import { paramsShape, pushConfig, unlessWrapped } from './dialect-0.3.js'
import { V1, wrappedSubject } from './dialect-1.0.js'
import {
  a2aShape,
  MESSAGE_HINTS,
  PART_HINTS,
  presentFields,
  SEND_FOREIGN,
  SEND_REPEATS,
  sameAs,
  taskOfName,
  taskRepeats,
  WEBHOOK_FIELDS,
  webhookRepeats,
} from './spellings.js'
import { requestView } from './views.js'

const part = a2aShape(
  { text: 'any', file: 'any', data: a2aShape({ data: 'object' }), metadata: 'object' },
  { redundant: PART_HINTS },
)

const send = paramsShape(
  {
    metadata: 'object',
    message: a2aShape(
      { ...MESSAGE_FIELDS, content: [part] },
      { foreign: ['skillId'], redundant: { ...MESSAGE_HINTS, parts: sameAs('content') } },
    ),
    configuration: a2aShape(
      { acceptedOutputModes: 'any', pushNotification: pushConfig, historyLength: 'any', blocking: 'any' },
      { foreign: ['skillId'], redundant: webhookRepeats('pushNotification') },
    ),
  },
  { foreign: SEND_FOREIGN, aliases: { request: 'message' }, redundant: SEND_REPEATS },
)

const NAMED_CONFIG = { name: 'text', pushNotificationConfig: pushConfig } as const
const byId = { redundant: taskRepeats('id', 'taskId') }
const oneTask = paramsShape({ id: 'id' }, byId)
const oneConfig = paramsShape({ taskId: 'id', id: 'id' }, { redundant: taskRepeats('taskId') })

/** 0.3 over REST. Ids from the path are under their 1.0 names. */
export const V03_PROTO: Dialect = {
  version: '0.3',
  form: '0.3-proto',
  view: requestView(FLAT),
  shapes: {
    SendMessage: send,
    SendStreamingMessage: send,
    GetTask: paramsShape({ id: 'id', historyLength: 'any' }, byId),
    CancelTask: oneTask,
    SubscribeToTask: oneTask,
    // Servers differ on whether the configuration is bare or under `config`, so either goes on as it came.
    CreateTaskPushNotificationConfig: paramsShape(
      {
        taskId: 'id',
        parent: 'text',
        configId: 'id',
        config: paramsShape(NAMED_CONFIG, { foreign: ['url', 'taskId', ...WEBHOOK_FIELDS] }),
        ...NAMED_CONFIG,
      },
      { foreign: ['url', ...WEBHOOK_FIELDS] },
    ),
    GetTaskPushNotificationConfig: oneConfig,
    ListTaskPushNotificationConfigs: paramsShape(
      { taskId: 'id', pageSize: 'any', pageToken: 'text' },
      { redundant: taskRepeats('taskId', 'id') },
    ),
    DeleteTaskPushNotificationConfig: oneConfig,
    GetExtendedAgentCard: paramsShape({}),
  },
  reconcile(operation, { taskId, parent, name, config, pushNotificationConfig }) {
    if (operation !== 'CreateTaskPushNotificationConfig') return undefined
    if (config && pushNotificationConfig) return malformed('params', 'The push configuration is given twice.')
    // Some servers take the task from these names rather than from the path.
    const stray = [parent, name, objectOr(config).name].some((one) => one !== undefined && taskOfName(one) !== taskId)
    return stray ? malformed('params', 'The body names another task than the path.') : undefined
  },
  taskField: V1.taskField,
  pushConfig: (operation, params) =>
    operation === 'CreateTaskPushNotificationConfig'
      ? objectOr(params.config ?? params).pushNotificationConfig
      : objectOr(params.configuration).pushNotification,
  parts: (message) => message.content,
  contents: (object) => presentFields(object, ['text', 'file', 'data']),
  data: (object) => unlessWrapped(object, objectOr(object.data).data),
  subject: wrappedSubject,
}
