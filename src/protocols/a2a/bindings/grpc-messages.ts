// A2A 1.0's protobuf messages, and what the gateway reads of them. Content, data and others' metadata go on unread.
import { View } from '../../../core/json/view.js'
import { MessageType, STRUCT, TIMESTAMP, VALUE } from '../../../core/protobuf/schema.js'
import type { Operation } from './operations.js'
import { STATES } from './states.js'

export const SERVICE_PATH = '/lf.a2a.v1.A2AService/'

const read = { read: true } as const
const repeated = { repeated: true } as const
const oneof = { oneof: true } as const
const readEach = { ...read, ...repeated }
const readOneof = { ...read, ...oneof }

const tenant = ['tenant', 'string', read] as const
const id = ['id', 'string', read] as const
const taskId = ['taskId', 'string', read] as const
const contextId = ['contextId', 'string', read] as const
const historyLength = ['historyLength', 'int', read] as const
const pageSize = ['pageSize', 'int', read] as const
const extensions = ['extensions', 'string', repeated] as const
const metadata = ['metadata', STRUCT] as const
const sentMetadata = ['metadata', STRUCT, { read: new View({}, ['hopward', 'skillId']) }] as const

// A reply's parts are checked as these are, but the fields that hold them are not read.
const Part = new MessageType('Part', {
  1: ['text', 'string', oneof],
  2: ['raw', 'bytes', oneof],
  3: ['url', 'string', oneof],
  4: ['data', VALUE, { ...oneof, read: 'raw' }],
  5: sentMetadata,
  6: ['filename', 'string'],
  7: ['mediaType', 'string'],
})

const MESSAGE_FIELDS = {
  1: ['messageId', 'string'],
  2: contextId,
  3: taskId,
  4: ['role', 'int'],
  7: extensions,
  8: ['referenceTaskIds', 'string', readEach],
} as const
const SentMessage = new MessageType('Message', { ...MESSAGE_FIELDS, 5: ['parts', Part, readEach], 6: sentMetadata })
const Message = new MessageType('Message', {
  ...MESSAGE_FIELDS,
  5: ['parts', Part, repeated],
  6: ['metadata', STRUCT, { read: new View({ hopward: new View({}, ['decisionId']) }, []) }],
})

const Artifact = new MessageType('Artifact', {
  1: ['artifactId', 'string'],
  2: ['name', 'string'],
  3: ['description', 'string'],
  4: ['parts', Part, repeated],
  5: metadata,
  6: extensions,
})

const TaskStatus = new MessageType('TaskStatus', {
  1: ['state', 'int', { ...read, names: STATES }],
  2: ['message', Message, read],
  3: ['timestamp', TIMESTAMP, read],
})
const status = ['status', TaskStatus, read] as const

const Task = new MessageType('Task', {
  1: id,
  2: contextId,
  3: status,
  // A list may leave them out.
  4: ['artifacts', Artifact, { ...repeated, read: 'raw' }],
  5: ['history', Message, readEach],
  6: metadata,
})

const PushConfig = new MessageType('TaskPushNotificationConfig', {
  1: tenant,
  2: id,
  3: taskId,
  4: ['url', 'string', read],
  5: ['token', 'string', read],
  6: [
    'authentication',
    new MessageType('AuthenticationInfo', { 1: ['scheme', 'string', read], 2: ['credentials', 'string', read] }),
    read,
  ],
})

const Configuration = new MessageType('SendMessageConfiguration', {
  1: ['acceptedOutputModes', 'string', repeated],
  2: ['taskPushNotificationConfig', PushConfig, read],
  3: historyLength,
  4: ['returnImmediately', 'bool', read],
})

const SendRequest = new MessageType('SendMessageRequest', {
  1: tenant,
  2: ['message', SentMessage, read],
  3: ['configuration', Configuration, read],
  4: sentMetadata,
})

const StatusUpdate = new MessageType('TaskStatusUpdateEvent', { 1: taskId, 2: contextId, 3: status, 4: metadata })
const ArtifactUpdate = new MessageType('TaskArtifactUpdateEvent', {
  1: taskId,
  2: contextId,
  3: ['artifact', Artifact],
  4: ['append', 'bool'],
  5: ['lastChunk', 'bool'],
  6: metadata,
})
const PAYLOADS = { 1: ['task', Task, readOneof], 2: ['message', Message, readOneof] } as const
const StreamResponse = new MessageType('StreamResponse', {
  ...PAYLOADS,
  3: ['statusUpdate', StatusUpdate, readOneof],
  4: ['artifactUpdate', ArtifactUpdate, readOneof],
})

/** For a call that the gateway answers itself, where nobody would act on an unknown field. */
const closed = { closed: true }

const ListRequest = new MessageType(
  'ListTasksRequest',
  {
    1: tenant,
    2: contextId,
    3: ['status', 'int', { ...read, names: STATES }],
    4: pageSize,
    5: ['pageToken', 'string', read],
    6: historyLength,
    7: ['statusTimestampAfter', TIMESTAMP, read],
    8: ['includeArtifacts', 'bool', read],
  },
  closed,
)
const ListResponse = new MessageType('ListTasksResponse', {
  1: ['tasks', Task, readEach],
  2: ['nextPageToken', 'string', read],
  3: pageSize,
  4: ['totalSize', 'int', read],
})

const ConfigRequest = new MessageType('push configuration request', { 1: tenant, 2: taskId, 3: id })
const ConfigListRequest = new MessageType('ListTaskPushNotificationConfigsRequest', {
  1: taskId,
  2: pageSize,
  3: ['pageToken', 'string', read],
  4: tenant,
})
const ConfigList = new MessageType('ListTaskPushNotificationConfigsResponse', {
  1: ['configs', PushConfig, readEach],
  2: ['nextPageToken', 'string', read],
})
const Empty = new MessageType('Empty', {})

export const METHODS: Record<Operation, { request: MessageType; reply: MessageType }> = {
  SendMessage: { request: SendRequest, reply: new MessageType('SendMessageResponse', PAYLOADS) },
  SendStreamingMessage: { request: SendRequest, reply: StreamResponse },
  GetTask: { request: new MessageType('GetTaskRequest', { 1: tenant, 2: id, 3: historyLength }), reply: Task },
  CancelTask: { request: new MessageType('CancelTaskRequest', { 1: tenant, 2: id, 3: sentMetadata }), reply: Task },
  SubscribeToTask: { request: new MessageType('SubscribeToTaskRequest', { 1: tenant, 2: id }), reply: StreamResponse },
  ListTasks: { request: ListRequest, reply: ListResponse },
  CreateTaskPushNotificationConfig: { request: PushConfig, reply: PushConfig },
  GetTaskPushNotificationConfig: { request: ConfigRequest, reply: PushConfig },
  ListTaskPushNotificationConfigs: { request: ConfigListRequest, reply: ConfigList },
  DeleteTaskPushNotificationConfig: { request: ConfigRequest, reply: Empty },
  // No agent is asked for it, and the SDK writes the gateway's own.
  GetExtendedAgentCard: {
    request: new MessageType('GetExtendedAgentCardRequest', { 1: tenant }, closed),
    reply: Empty,
  },
}
