import { DefaultRequestHandler } from '@a2a-js/sdk/server'
import { DefaultRequestHandler as HandlerV03 } from 'a2a-sdk-v03/server'

const send = ({ message = {}, metadata, configuration }) => {
  const push = configuration?.taskPushNotificationConfig ?? configuration?.pushNotificationConfig
  return {
    task: message.taskId,
    context: message.contextId,
    references: [...(message.referenceTaskIds ?? []), push?.taskId].filter(Boolean),
    skills: [message.metadata?.skillId, metadata?.skillId].filter((skill) => skill !== undefined),
    data: [...(message.parts ?? [])].flatMap((part) => {
      if (part.content?.$case === 'data') return [part.content.value]
      // The 0.3 server hands on a part without a kind as it came.
      return part.kind === 'data' || (!part.kind && 'data' in part) ? [part.data] : []
    }),
    webhook: push?.url,
  }
}
const byId = ({ id }) => ({ task: id })
const byTaskId = ({ taskId }) => ({ task: taskId })

const shared = (configTask) => ({
  sendMessage: ['SendMessage', send],
  sendMessageStream: ['SendStreamingMessage', send],
  getTask: ['GetTask', byId],
  cancelTask: ['CancelTask', byId],
  resubscribe: ['SubscribeToTask', byId],
  getTaskPushNotificationConfig: ['GetTaskPushNotificationConfig', configTask],
  listTaskPushNotificationConfigs: ['ListTaskPushNotificationConfigs', configTask],
  deleteTaskPushNotificationConfig: ['DeleteTaskPushNotificationConfig', configTask],
})
const V1 = {
  ...shared(byTaskId),
  listTasks: ['ListTasks', ({ contextId }) => ({ context: contextId })],
  createTaskPushNotificationConfig: [
    'CreateTaskPushNotificationConfig',
    ({ taskId, url }) => ({ task: taskId, webhook: url }),
  ],
}
const V03 = {
  ...shared(byId),
  setTaskPushNotificationConfig: [
    'CreateTaskPushNotificationConfig',
    ({ taskId, pushNotificationConfig }) => ({ task: taskId, webhook: pushNotificationConfig?.url }),
  ],
}

/** What the official servers made of each request, taken where their transports hand it to the request handler. */
export const readings = []

function watch({ prototype }, methods) {
  for (const [method, [operation, read]] of Object.entries(methods)) {
    const original = prototype[method]
    prototype[method] = function (params, ...rest) {
      readings.push({ operation, ...structuredClone(read(params)) })
      return original.call(this, params, ...rest)
    }
  }
}
watch(DefaultRequestHandler, V1)
watch(HandlerV03, V03)
