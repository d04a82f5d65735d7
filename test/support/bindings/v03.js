import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from 'a2a-sdk-v03/client'
import { startSdkAgentV03 } from '../sdk-agent-v03.js'
import { eventFromV03, fromV03, messageToV03 } from '../v03-json.js'
import { USUAL_FEATURES } from './features.js'
import { sessions, watchHttp } from './sessions.js'

export const sendParams = (message, { returnImmediately, taskPushNotificationConfig } = {}) => ({
  message: messageToV03(message),
  configuration: { blocking: !returnImmediately, pushNotificationConfig: taskPushNotificationConfig },
})
export const webhook = ({ taskId, pushNotificationConfig }) => ({ taskId, ...pushNotificationConfig })

/** Puts A2A 1.0 JSON in front of an official 0.3 client. */
function adapt(open) {
  const { call, events } = sessions(open)
  const one = (method, params) => call((client) => client[method](params))
  const many = (method, params) => events((client, options) => client[method](params, options), eventFromV03)
  return {
    send: (...args) => one('sendMessage', sendParams(...args)).then(fromV03),
    stream: (...args) => many('sendMessageStream', sendParams(...args)),
    getTask: (id) => one('getTask', { id }).then(fromV03),
    cancelTask: (id) => one('cancelTask', { id }).then(fromV03),
    subscribe: (id) => many('resubscribeTask', { id }),
    createWebhook: (taskId, pushNotificationConfig) =>
      one('setTaskPushNotificationConfig', { taskId, pushNotificationConfig }).then(webhook),
    getWebhook: (id, pushNotificationConfigId) =>
      one('getTaskPushNotificationConfig', { id, pushNotificationConfigId }).then(webhook),
    listWebhooks: async (id) => (await one('listTaskPushNotificationConfig', { id })).map(webhook),
    deleteWebhook: (id, pushNotificationConfigId) =>
      one('deleteTaskPushNotificationConfig', { id, pushNotificationConfigId }),
    extendedCard: () => one('getAgentCard'),
  }
}

/** The 0.3.14 REST client posts a bare push config, which the server of the same release does not take. */
const wrapPushConfig = (fetch) => (url, init) => {
  const [, parent] = /\/v1\/(tasks\/[^/]+)\/pushNotificationConfigs$/.exec(url) ?? []
  if (!parent || init.method !== 'POST') return fetch(url, init)
  return fetch(url, { ...init, body: JSON.stringify({ parent, config: JSON.parse(init.body) }) })
}

const binding = (name, protocol, Factory, features) => ({
  name,
  features: [...USUAL_FEATURES, ...features],
  address: (url) => url.slice(0, -1),
  startAgent: (options) => startSdkAgentV03({ protocols: [protocol], ...options }),
  connect: (caller, url, { discover } = {}) =>
    adapt(() => {
      const { fetchImpl, explain } = watchHttp(wrapPushConfig(caller.fetch))
      const cardResolver = new DefaultAgentCardResolver({ fetchImpl: caller.fetch })
      const factory = new ClientFactory({ transports: [new Factory({ fetchImpl })], cardResolver })
      const known = {
        url,
        preferredTransport: protocol,
        capabilities: { streaming: true, pushNotifications: true },
        supportsAuthenticatedExtendedCard: true,
      }
      return { client: discover ? factory.createFromUrl(url) : factory.createFromAgentCard(known), explain }
    }),
})

export const jsonRpcV03 = binding('0.3 JSON-RPC', 'JSONRPC', JsonRpcTransportFactory, ['referenceTaskIds'])
export const restV03 = binding('0.3 HTTP+JSON', 'HTTP+JSON', RestTransportFactory, [])
