import { arrayOr, isObject, type JsonObject, objectOr, textOr } from '../../core/json.js'
import { Refusal } from '../../core/refusal.js'
import type { Channel } from '../http/channel.js'
import { isId } from '../http/shape.js'
import { askAgent } from './find-tasks.js'
import type { JudgedCall } from './judged-call.js'

/** A busy agent's latest tasks may hide one that has been working for long. */
const STATES = [undefined, 'TASK_STATE_WORKING', 'TASK_STATE_SUBMITTED']
const PAGES = 2
const PAGE_SIZE = 50
const MAX_SINGLE_READS = 10

/** Looks in the agent's list for the task that a send made. */
export async function findLostTask(
  { binding, call, context, ownership }: JudgedCall,
  channel: Channel,
  decisionId: string,
): Promise<JsonObject | 'cannot list' | undefined> {
  const { tenant } = call.params
  // Only the gateway writes a decision's id into a message, so the task that began with it is this send's.
  const isLost = (task: unknown): task is JsonObject => {
    const [first] = arrayOr(objectOr(task).history)
    return objectOr(objectOr(objectOr(first).metadata).hopward).decisionId === decisionId
  }
  let singleReads = 0
  const readIfUnowned = async ({ id }: JsonObject) => {
    if (singleReads === MAX_SINGLE_READS || !isId(id) || (await ownership.tasks.hasOwner(id))) return undefined
    singleReads++
    const answer = await askAgent({ binding, channel }, { operation: 'GetTask', params: { tenant, id } })
    return answer instanceof Refusal ? undefined : answer.result
  }

  for (const status of STATES) {
    let pageToken: string | undefined
    for (let page = 0; page < PAGES; page++) {
      const params = { tenant, contextId: context, status, pageSize: PAGE_SIZE, pageToken }
      const list = (historyLength?: 0) =>
        askAgent({ binding, channel }, { operation: 'ListTasks', params: { ...params, historyLength } })
      const whole = await list()
      // Other callers' long histories must not hide this task.
      const isBare = whole instanceof Refusal && whole.fields.oversize
      const answer = isBare ? await list(0) : whole
      if (answer instanceof Refusal && answer.fields.oversize) break
      if (answer instanceof Refusal) return undefined
      if (answer.failed) return 'cannot list'

      const { tasks, nextPageToken } = objectOr(answer.result)
      for (const listed of arrayOr(tasks).filter(isObject)) {
        const task = isBare ? await readIfUnowned(listed) : listed
        if (isLost(task)) return task
      }
      pageToken = textOr(nextPageToken)
      // Without a filter, that was the whole list.
      if (!pageToken && !status) return undefined
      if (!pageToken) break
    }
  }
  return undefined
}
