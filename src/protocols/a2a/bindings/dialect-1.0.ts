import { isObject, type JsonObject, objectOr } from '../../../core/json.js'
import { Shape } from '../../http/shape.js'
import { type Dialect, MESSAGE_FIELDS, type Subject } from './dialect.js'
import { OPERATIONS } from './operations.js'

const CONTENTS = ['text', 'raw', 'url', 'data']

const part = new Shape(
  { text: 'any', raw: 'any', url: 'any', data: 'any', metadata: 'object', filename: 'any', mediaType: 'any' },
  ['content'],
)

const pushConfig = new Shape(
  { tenant: 'any', id: 'id', taskId: 'id', url: 'text', token: 'any', authentication: 'any' },
  ['config', 'pushNotificationConfig'],
)

const send = new Shape(
  {
    tenant: 'any',
    metadata: 'object',
    message: new Shape({ ...MESSAGE_FIELDS, parts: [part] }, ['content']),
    configuration: new Shape(
      {
        acceptedOutputModes: 'any',
        taskPushNotificationConfig: pushConfig,
        historyLength: 'any',
        returnImmediately: 'any',
      },
      ['pushNotificationConfig', 'pushNotification', 'skillId'],
    ),
  },
  ['request'],
)

const oneConfig = new Shape({ tenant: 'any', taskId: 'id', id: 'id' })

const PAYLOADS = { task: 'task', message: 'message', statusUpdate: 'update', artifactUpdate: 'update' } as const

/** ProtoJSON wraps the one thing in a field named for its kind. */
export function wrappedSubject(result: JsonObject): Subject | undefined {
  let subject: Subject | undefined
  for (const [field, kind] of Object.entries(PAYLOADS)) {
    const object = result[field]
    if (!isObject(object)) continue
    if (subject) return undefined
    subject = { kind, object }
  }
  return subject
}

export const presentFields = (object: JsonObject, fields: readonly string[]) =>
  fields.filter((field) => object[field] !== undefined && object[field] !== null)

export const V1: Dialect = {
  version: '1.0',
  form: '1.0',
  shapes: {
    SendMessage: send,
    SendStreamingMessage: send,
    GetTask: new Shape({ tenant: 'any', id: 'id', historyLength: 'any' }, ['taskId']),
    CancelTask: new Shape({ tenant: 'any', id: 'id', metadata: 'object' }, ['taskId']),
    SubscribeToTask: new Shape({ tenant: 'any', id: 'id' }, ['taskId']),
    ListTasks: new Shape({
      tenant: 'any',
      contextId: 'id',
      status: 'any',
      pageSize: 'any',
      pageToken: 'text',
      historyLength: 'any',
      statusTimestampAfter: 'text',
      includeArtifacts: 'any',
    }),
    CreateTaskPushNotificationConfig: pushConfig,
    GetTaskPushNotificationConfig: oneConfig,
    ListTaskPushNotificationConfigs: new Shape({ tenant: 'any', taskId: 'id', pageSize: 'any', pageToken: 'text' }),
    DeleteTaskPushNotificationConfig: oneConfig,
    GetExtendedAgentCard: new Shape({ tenant: 'any' }),
  },
  taskField: (operation) => (OPERATIONS[operation] === 'manage' ? 'taskId' : 'id'),
  pushConfig: (operation, params) =>
    operation === 'CreateTaskPushNotificationConfig'
      ? params
      : objectOr(params.configuration).taskPushNotificationConfig,
  parts: (message) => message.parts,
  contents: (object) => presentFields(object, CONTENTS),
  data: (object) => object.data,
  subject: wrappedSubject,
}
