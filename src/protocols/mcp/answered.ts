import { isObject, type JsonObject, objectOr } from '../../core/json.js'
import { type Answered, protocolError, taskState } from '../answered.js'
import { createdTask } from './task-ids.js'

/** Undefined for a message that is no response, such as progress. `isPlain` says that it holds a tool's own result. */
export function answeredBy(message: JsonObject, isPlain: boolean): Answered | undefined {
  if ('method' in message) return undefined
  if (isObject(message.error)) return protocolError(message.error.code)
  if (!('result' in message)) return undefined
  const { resultType, status, task, isError } = objectOr(message.result)
  if (!isPlain && createdTask(message) !== undefined) {
    return { result: 'task', state: taskState(resultType === 'task' ? status : objectOr(task).status), isFinal: true }
  }
  if (resultType === 'input_required') return { result: 'input_required', isFinal: true }
  return { result: isError === true ? 'tool_error' : 'tool_result', isFinal: true }
}
