// Where messages name the server's tasks, in 2025-11-25 and in the tasks extension.

import { type JsonObject, objectOr } from '../../core/json.js'
import { RELATED_TASK } from './meta-keys.js'

const STATUS_NOTIFICATIONS: unknown[] = ['notifications/tasks/status', 'notifications/tasks']

/** The task that a message's params or result belong to. */
export const relatedTask = (body: unknown) => objectOr(objectOr(objectOr(body)._meta)[RELATED_TASK]).taskId

/** The task that a server's result announces. */
export function createdTask({ result }: JsonObject): unknown {
  const { resultType, taskId, task } = objectOr(result)
  if (resultType === 'task') return taskId
  return objectOr(task).status === undefined ? undefined : objectOr(task).taskId
}

/** The tasks that a server's message tells of. */
export function toldTasks(message: JsonObject): unknown[] {
  const { method, params } = message
  const result = objectOr(message.result)
  const ids = [
    createdTask(message),
    relatedTask(params),
    relatedTask(result),
    STATUS_NOTIFICATIONS.includes(method) ? objectOr(params).taskId : undefined,
    'status' in result ? result.taskId : undefined,
  ]
  return [...new Set(ids)].filter((id) => id !== undefined && id !== null)
}
