import { objectOr } from '../../../core/json.js'
import { malformed } from '../../../core/refusal.js'
import { Shape } from '../../http/shape.js'
import { type Dialect, MESSAGE_FIELDS } from './dialect.js'
import { pushConfig, unlessWrapped } from './dialect-0.3.js'
import { presentFields, V1, wrappedSubject } from './dialect-1.0.js'

const part = new Shape({ text: 'any', file: 'any', data: new Shape({ data: 'object' }), metadata: 'object' })

const send = new Shape(
  {
    metadata: 'object',
    message: new Shape({ ...MESSAGE_FIELDS, content: [part] }, ['parts']),
    configuration: new Shape(
      { acceptedOutputModes: 'any', pushNotification: pushConfig, historyLength: 'any', blocking: 'any' },
      ['taskPushNotificationConfig', 'pushNotificationConfig', 'skillId'],
    ),
  },
  ['request'],
)

const namedConfig = { name: 'text', pushNotificationConfig: pushConfig } as const
const oneTask = new Shape({ id: 'id' })
const oneConfig = new Shape({ taskId: 'id', id: 'id' })

export const taskOfName = (name: unknown) =>
  /^tasks\/([^/]+)(?:\/pushNotificationConfigs(?:\/[^/]*)?)?$/.exec(String(name))?.[1]

/** 0.3 over REST. Ids from the path are under their 1.0 names. */
export const V03_PROTO: Dialect = {
  version: '0.3',
  form: '0.3-proto',
  shapes: {
    SendMessage: send,
    SendStreamingMessage: send,
    GetTask: new Shape({ id: 'id', historyLength: 'any' }),
    CancelTask: oneTask,
    SubscribeToTask: oneTask,
    // Servers differ on whether the configuration is bare or under `config`, so either goes on as it came.
    CreateTaskPushNotificationConfig: new Shape(
      { taskId: 'id', parent: 'text', configId: 'id', config: new Shape(namedConfig), ...namedConfig },
      ['url'],
    ),
    GetTaskPushNotificationConfig: oneConfig,
    ListTaskPushNotificationConfigs: new Shape({ taskId: 'id', pageSize: 'any', pageToken: 'text' }),
    DeleteTaskPushNotificationConfig: oneConfig,
    GetExtendedAgentCard: new Shape({}),
  },
  check({ taskId, parent, name, config, pushNotificationConfig }) {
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
