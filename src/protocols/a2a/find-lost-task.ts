import { arrayOr, isObject, type JsonObject, objectOr, textOr } from '../../core/json.js'
import { Refusal } from '../../core/refusal.js'
import type { Channel } from '../http/channel.js'
import { isId } from '../http/shape.js'
import { askAgent } from './ask-agent.js'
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
  const readIfUnowned = async (id: string) => {
    if (singleReads === MAX_SINGLE_READS || (await ownership.tasks.hasOwner(id))) return undefined
    singleReads++
    return askAgent({ binding, channel }, { operation: 'GetTask', params: { tenant, id } }, (answer) =>
      answer instanceof Refusal || !isLost(answer.result) ? undefined : answer.result,
    )
  }
  /** Keeps only ids, so that one page's reply is gone before the next is asked for. */
  const readPage = (params: JsonObject) =>
    askAgent({ binding, channel }, { operation: 'ListTasks', params }, (answer) => {
      if (answer instanceof Refusal) return answer
      if (answer.failed) return 'cannot list'
      const { tasks, nextPageToken } = objectOr(answer.result)
      const listed = arrayOr(tasks).filter(isObject)
      return { lost: listed.find(isLost), ids: listed.map(({ id }) => id).filter(isId), next: textOr(nextPageToken) }
    })

  for (const status of STATES) {
    let pageToken: string | undefined
    for (let pages = 0; pages < PAGES; pages++) {
      const params = { tenant, contextId: context, status, pageSize: PAGE_SIZE, pageToken }
      const whole = await readPage(params)
      // Other callers' long histories must not hide this task.
      const isBare = whole instanceof Refusal && whole.fields.oversize
      const page = isBare ? await readPage({ ...params, historyLength: 0 }) : whole
      if (page instanceof Refusal && page.fields.oversize) break
      if (page instanceof Refusal) return undefined
      if (page === 'cannot list') return page
      if (page.lost) return page.lost

      for (const id of isBare ? page.ids : []) {
        const task = await readIfUnowned(id)
        if (task) return task
      }
      pageToken = page.next
      // Without a filter, that was the whole list.
      if (!pageToken && !status) return undefined
      if (!pageToken) break
    }
  }
  return undefined
}
