import { randomUUID } from 'node:crypto'

const status = (state) => ({ state: `TASK_STATE_${state}`, timestamp: new Date().toISOString() })
const statusUpdate = (ids, state) => ({ statusUpdate: { ...ids, status: status(state) } })

/**
 * What a test agent does, whatever its SDK. It takes and publishes A2A 1.0 JSON, and does what a message's text says:
 *   "chat"                     answers with a message and no task
 *   "need input", "need auth"  interrupts the task
 *   "hold"                     keeps working until `release(taskId)`
 *   a key of `behaviours`      completes with the text that this function gives
 *   anything else              completes with an echo
 */
export class Script {
  /** Every message that was run, with what came along. */
  received = []
  behaviours = {}
  #held = new Map()

  release = (taskId) => this.#held.get(taskId)()

  async run({ taskId, contextId, message, referenceTasks = [], headers, tenant }, publish) {
    const ids = { taskId, contextId }
    const references = referenceTasks.map((task) => task.id)
    const call = { ...ids, message, references, headers, ticket: headers['hopward-chain'], tenant }
    this.received.push(call)

    const text = message.parts?.[0]?.text
    if (text === 'chat') {
      return publish({ message: { messageId: randomUUID(), role: 'ROLE_AGENT', contextId, parts: [{ text: 'hi' }] } })
    }
    publish({ task: { id: taskId, contextId, status: status('WORKING') } })
    if (text === 'need input') return publish(statusUpdate(ids, 'INPUT_REQUIRED'))
    if (text === 'need auth') return publish(statusUpdate(ids, 'AUTH_REQUIRED'))
    if (text === 'hold') await new Promise((resolve) => this.#held.set(taskId, resolve))

    const answer = (await this.behaviours[text]?.(call)) ?? `echo: ${text}`
    publish({ artifactUpdate: { ...ids, artifact: { artifactId: 'answer', parts: [{ text: answer }] } } })
    publish(statusUpdate(ids, 'COMPLETED'))
  }

  cancel(taskId, publish) {
    const { contextId } = this.received.find((call) => call.taskId === taskId)
    publish(statusUpdate({ taskId, contextId }, 'CANCELED'))
  }
}
