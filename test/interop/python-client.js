import { errorIn } from '../support/bindings/sessions.js'
import { sendParams, webhook } from '../support/bindings/v03.js'
import { readTrailers } from '../support/grpc.js'
import { collect } from '../support/messages.js'
import { eventFromV03, fromV03 } from '../support/v03-json.js'

/** Puts what the transport saw in the terms of `expectRefusal`. */
function explain(error) {
  const { trailers, grpcCode, headers = {}, text = '' } = error
  if (trailers) return Object.assign(error, { status: undefined }, readTrailers(grpcCode, trailers))
  const { details, message = '' } = errorIn(text)
  return Object.assign(error, {
    // Python's clients drop the body of most errors that come with an HTTP status.
    message: error.status === 200 ? error.message : `${error.message} ${message}`,
    text: undefined,
    reason: headers['hopward-reason'] ?? details?.[0]?.reason?.toLowerCase(),
    decision: headers['hopward-decision'],
    details,
  })
}

/** Makes calls with a Python SDK's client. `many` gives a call's events, and `one` its result. */
export function pythonCalls({ bridge }, { protocol, version }, caller, url, discover = false) {
  const { host, pathname } = new URL(url)
  const address = protocol === 'GRPC' ? { url: host, tenant: pathname.slice('/agents/'.length, -1) } : { url }
  const { ca, cert, key } = caller.tls
  const fixed = { url, discover, tls: { ca, cert, key } }
  fixed.interface = { ...address, protocolBinding: protocol, protocolVersion: version }

  async function* many(operation, params = {}, convert = (value) => value) {
    const { values, cancel } = bridge.start('call', { ...fixed, operation, params, headers: await caller.headers() })
    try {
      for await (const value of values) yield convert(value)
    } catch (error) {
      // The address differs from call to call, and is no part of what the gateway said.
      error.message = error.message.replace(/https:\/\/127\S+/g, 'the gateway')
      throw explain(error)
    } finally {
      cancel()
    }
  }
  return { many, one: async (...args) => (await collect(many(...args)))[0] }
}

export const adaptV1 = ({ one, many }) => ({
  send: (message, configuration) => one('send', { message, configuration }, (reply) => reply.task ?? reply.message),
  stream: (message, configuration) => many('stream', { message, configuration }),
  getTask: (id) => one('getTask', { id }),
  listTasks: (filter) => one('listTasks', filter, (page) => ({ tasks: [], totalSize: 0, nextPageToken: '', ...page })),
  cancelTask: (id) => one('cancelTask', { id }),
  subscribe: (id) => many('subscribe', { id }),
  createWebhook: (taskId, config) => one('createWebhook', { taskId, ...config }),
  getWebhook: (taskId, id) => one('getWebhook', { taskId, id }),
  listWebhooks: (taskId) => one('listWebhooks', { taskId }, ({ configs = [] }) => configs),
  deleteWebhook: (taskId, id) => one('deleteWebhook', { taskId, id }),
  extendedCard: () => one('extendedCard'),
})

export const adaptV03 = ({ one, many }) => ({
  send: (...args) => one('send', sendParams(...args), fromV03),
  stream: (...args) => many('stream', sendParams(...args), eventFromV03),
  getTask: (id) => one('getTask', { id }, fromV03),
  cancelTask: (id) => one('cancelTask', { id }, fromV03),
  subscribe: (id) => many('subscribe', { id }, eventFromV03),
  createWebhook: (taskId, pushNotificationConfig) => one('createWebhook', { taskId, pushNotificationConfig }, webhook),
  getWebhook: (id, pushNotificationConfigId) => one('getWebhook', { id, pushNotificationConfigId }, webhook),
  extendedCard: () => one('extendedCard'),
})
