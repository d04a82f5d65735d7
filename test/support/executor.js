import { randomUUID } from 'node:crypto'
import { Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk'
import { AgentEvent } from '@a2a-js/sdk/server'

const status = (state) => ({ state: `TASK_STATE_${state}`, timestamp: new Date().toISOString() })
const statusUpdate = (ids, state) =>
  AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...ids, status: status(state) }))

/**
 * Does what a message's text says:
 *   "chat"                     answers with a message and no task
 *   "need input", "need auth"  interrupts the task
 *   "hold"                     keeps working until `release(taskId)`
 *   a key of `behaviours`      completes with the text that this function gives
 *   anything else              completes with an echo
 */
export class ScriptedExecutor {
  /** Every message that was run, with what came along. */
  received = []
  behaviours = {}
  #held = new Map()

  release(taskId) {
    this.#held.get(taskId)()
  }

  async execute({ userMessage, taskId, contextId, context, referenceTasks = [] }, bus) {
    const ids = { taskId, contextId }
    const headers = context.state.get('headers')
    const message = Message.toJSON(userMessage)
    const references = referenceTasks.map((task) => task.id)
    const call = { ...ids, message, references, headers, ticket: headers['hopward-chain'], tenant: context.tenant }
    this.received.push(call)

    const { text } = message.parts[0]
    if (text === 'chat') {
      const reply = { messageId: randomUUID(), role: 'ROLE_AGENT', contextId, parts: [{ text: 'hi' }] }
      return bus.publish(AgentEvent.message(Message.fromJSON(reply)))
    }
    bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: status('WORKING') })))
    if (text === 'need input') return bus.publish(statusUpdate(ids, 'INPUT_REQUIRED'))
    if (text === 'need auth') return bus.publish(statusUpdate(ids, 'AUTH_REQUIRED'))
    if (text === 'hold') await new Promise((resolve) => this.#held.set(taskId, resolve))

    const answer = (await this.behaviours[text]?.(call)) ?? `echo: ${text}`
    const artifact = { artifactId: 'answer', parts: [{ text: answer }] }
    bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ ...ids, artifact })))
    bus.publish(statusUpdate(ids, 'COMPLETED'))
  }

  async cancelTask(taskId, bus) {
    const { contextId } = this.received.find((call) => call.taskId === taskId)
    bus.publish(statusUpdate({ taskId, contextId }, 'CANCELED'))
  }
}
