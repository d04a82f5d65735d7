import * as a2a from '@a2a-js/sdk'
import { sessions } from './sessions.js'

/** Puts plain A2A JSON in front of an official 1.x client, whatever its transport. `open` is as for `sessions`. */
export function adaptSdkClient(open) {
  const session = sessions(open)

  async function call(method, Request, params, Reply) {
    const reply = await session.call((client) => client[method](Request.fromJSON(params)))
    return Reply ? Reply.toJSON(reply) : reply
  }

  const events = (method, Request, params) =>
    session.events((client, options) => client[method](Request.fromJSON(params), options), a2a.StreamResponse.toJSON)

  const Config = a2a.TaskPushNotificationConfig
  const TaskOrMessage = { toJSON: (reply) => ('messageId' in reply ? a2a.Message : a2a.Task).toJSON(reply) }
  const Page = { toJSON: (page) => ({ ...page, tasks: page.tasks.map(a2a.Task.toJSON) }) }
  const Configs = { toJSON: ({ configs }) => configs.map(Config.toJSON) }

  return {
    send: (message, configuration) =>
      call('sendMessage', a2a.SendMessageRequest, { message, configuration }, TaskOrMessage),
    stream: (message, configuration) => events('sendMessageStream', a2a.SendMessageRequest, { message, configuration }),
    getTask: (id) => call('getTask', a2a.GetTaskRequest, { id }, a2a.Task),
    listTasks: (filter = {}) => call('listTasks', a2a.ListTasksRequest, filter, Page),
    cancelTask: (id) => call('cancelTask', a2a.CancelTaskRequest, { id }, a2a.Task),
    subscribe: (id) => events('resubscribeTask', a2a.SubscribeToTaskRequest, { id }),
    createWebhook: (taskId, config) => call('createTaskPushNotificationConfig', Config, { taskId, ...config }, Config),
    getWebhook: (taskId, id) =>
      call('getTaskPushNotificationConfig', a2a.GetTaskPushNotificationConfigRequest, { taskId, id }, Config),
    listWebhooks: (taskId) =>
      call('listTaskPushNotificationConfig', a2a.ListTaskPushNotificationConfigsRequest, { taskId }, Configs),
    deleteWebhook: (taskId, id) =>
      call('deleteTaskPushNotificationConfig', a2a.DeleteTaskPushNotificationConfigRequest, { taskId, id }),
    extendedCard: () => call('getAgentCard', { fromJSON: () => undefined }, undefined, a2a.AgentCard),
  }
}
