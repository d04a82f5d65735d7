import { Message, StreamResponse } from '@a2a-js/sdk'
import { AgentEvent } from '@a2a-js/sdk/server'
import { eventToV03, fromV03 } from './v03-json.js'

/** Runs a script inside the 1.x SDK. */
export function executor(script) {
  const publishOn = (bus) => (event) => {
    const { $case, value } = StreamResponse.fromJSON(event).payload
    bus.publish(AgentEvent[$case](value))
  }
  return {
    execute({ userMessage, taskId, contextId, referenceTasks, context }, bus) {
      const came = { message: Message.toJSON(userMessage), headers: context.state.get('headers') }
      return script.run({ taskId, contextId, referenceTasks, tenant: context.tenant, ...came }, publishOn(bus))
    },
    cancelTask: async (taskId, bus) => script.cancel(taskId, publishOn(bus)),
  }
}

/** Runs a script inside the 0.3 SDK, where only the user object can carry the request's headers. */
export function executorV03(script) {
  const publishOn = (bus) => (event) => bus.publish(eventToV03(event))
  return {
    execute({ userMessage, taskId, contextId, referenceTasks, context }, bus) {
      const came = { message: fromV03(userMessage), headers: context.user.headers }
      return script.run({ taskId, contextId, referenceTasks, ...came }, publishOn(bus))
    },
    cancelTask: async (taskId, bus) => script.cancel(taskId, publishOn(bus)),
  }
}
