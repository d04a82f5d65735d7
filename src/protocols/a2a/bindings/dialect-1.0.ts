import { sameJson } from '../../../core/json/write.js'
import { isObject, type JsonObject, objectOr } from '../../../core/json.js'
import { malformed, type Refusal } from '../../../core/refusal.js'
import { type Dialect, MESSAGE_FIELDS, type Subject } from './dialect.js'
import { OPERATIONS } from './operations.js'
import {
  a2aShape,
  MESSAGE_HINTS,
  PART_HINTS,
  presentFields,
  SEND_FOREIGN,
  SEND_REPEATS,
  sameAs,
  taskRepeats,
  WEBHOOK_FIELDS,
} from './spellings.js'
import { requestView } from './views.js'

/** `file` is 0.3's. */
const CONTENTS = ['text', 'raw', 'url', 'data', 'file']

const part = a2aShape(
  { text: 'any', raw: 'any', url: 'any', data: 'any', metadata: 'object', filename: 'any', mediaType: 'any' },
  { foreign: ['content'], redundant: PART_HINTS },
)

const WEBHOOK = { id: 'id', url: 'text', token: 'any', authentication: 'any' } as const
const PUSH_CONFIG = { tenant: 'any', taskId: 'id', ...WEBHOOK } as const
const NESTED = ['config', 'pushNotificationConfig']
/** As the .NET SDK writes it, under `configuration.pushNotificationConfig` or `config`. */
const dotNetWebhook = a2aShape(WEBHOOK, { foreign: [...NESTED, 'tenant', 'taskId', 'name', 'parent'] })

const send = a2aShape(
  {
    tenant: 'any',
    metadata: 'object',
    message: a2aShape(
      { ...MESSAGE_FIELDS, parts: [part] },
      { foreign: ['skillId'], redundant: { ...MESSAGE_HINTS, content: sameAs('parts') } },
    ),
    configuration: a2aShape(
      {
        acceptedOutputModes: 'any',
        taskPushNotificationConfig: a2aShape(PUSH_CONFIG, { foreign: NESTED, redundant: taskRepeats('taskId') }),
        pushNotificationConfig: dotNetWebhook,
        historyLength: 'any',
        returnImmediately: 'any',
      },
      { foreign: ['skillId'], redundant: { pushNotification: sameAs('taskPushNotificationConfig') } },
    ),
  },
  { foreign: [...SEND_FOREIGN, 'request'], redundant: SEND_REPEATS },
)

const oneTask = { redundant: taskRepeats('id', 'taskId') }
const oneConfig = a2aShape({ tenant: 'any', taskId: 'id', id: 'id' }, { redundant: taskRepeats('taskId') })

/** Copies a webhook in .NET's form to the standard place. Both go on, so every agent reads the one that is judged. */
function copyWebhook(from: JsonObject, to: JsonObject): Refusal | undefined {
  for (const field of Object.keys(WEBHOOK)) {
    const value = from[field] ?? undefined
    to[field] ??= value
    if ((value !== undefined || field === 'url') && !sameJson(to[field], value)) {
      return malformed('params', `The push configuration is given twice, and its ${field} differs.`)
    }
  }
  return undefined
}

const PAYLOADS = { task: 'task', message: 'message', statusUpdate: 'update', artifactUpdate: 'update' } as const

export const hasPayload = (result: JsonObject) => Object.keys(PAYLOADS).some((field) => isObject(result[field]))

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

export const V1: Dialect = {
  version: '1.0',
  form: '1.0',
  view: requestView(),
  shapes: {
    SendMessage: send,
    SendStreamingMessage: send,
    GetTask: a2aShape({ tenant: 'any', id: 'id', historyLength: 'any' }, oneTask),
    CancelTask: a2aShape({ tenant: 'any', id: 'id', metadata: 'object' }, oneTask),
    SubscribeToTask: a2aShape({ tenant: 'any', id: 'id' }, oneTask),
    ListTasks: a2aShape(
      {
        tenant: 'any',
        contextId: 'id',
        status: 'any',
        pageSize: 'any',
        pageToken: 'text',
        historyLength: 'any',
        statusTimestampAfter: 'text',
        includeArtifacts: 'any',
      },
      // The Go SDK's REST client writes this, though its server reads the standard name.
      { aliases: { lastUpdatedAfter: 'statusTimestampAfter' } },
    ),
    CreateTaskPushNotificationConfig: a2aShape(
      { ...PUSH_CONFIG, configId: 'id', config: dotNetWebhook },
      { foreign: WEBHOOK_FIELDS, redundant: taskRepeats('taskId') },
    ),
    GetTaskPushNotificationConfig: oneConfig,
    ListTaskPushNotificationConfigs: a2aShape(
      { tenant: 'any', taskId: 'id', pageSize: 'any', pageToken: 'text' },
      { redundant: taskRepeats('taskId', 'id') },
    ),
    DeleteTaskPushNotificationConfig: oneConfig,
    GetExtendedAgentCard: a2aShape({ tenant: 'any' }),
  },
  reconcile(operation, params) {
    if (operation === 'CreateTaskPushNotificationConfig') {
      const { config, configId } = params
      params.id ??= configId
      if (configId !== undefined && configId !== params.id) return malformed('params', 'configId differs from id.')
      return isObject(config) ? copyWebhook(config, params) : undefined
    }
    const configuration = objectOr(params.configuration)
    if (OPERATIONS[operation] !== 'work' || !isObject(configuration.pushNotificationConfig)) return undefined
    configuration.taskPushNotificationConfig ??= {}
    return copyWebhook(configuration.pushNotificationConfig, objectOr(configuration.taskPushNotificationConfig))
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
