import { randomUUID } from 'node:crypto'

const START = Date.parse('2025-01-01T00:00:00Z')

/**
 * The tasks of an agent that many callers use, and its answers to sends, gets and lists. Its page tokens name a task, and
 * give an empty page once that task has changed, as those of the JS SDK do.
 */
export function busyAgent() {
  let ticks = 0
  const statusOf = (state) => ({ state: `TASK_STATE_${state}`, timestamp: new Date(START + ticks++).toISOString() })
  const tokenOf = ({ id, status }) => `${status.timestamp}|${id}`

  function list({ contextId, status, pageSize, pageToken }) {
    const all = [...agent.tasks.values()]
      .filter((task) => (!contextId || task.contextId === contextId) && (!status || task.status.state === status))
      .reverse()
    const following = () => all.findIndex((task) => tokenOf(task) === pageToken) + 1 || all.length
    const from = !pageToken ? 0 : agent.pagesByOffset ? Number(pageToken) : following()
    const tasks = all.slice(from, from + pageSize).map(({ id, contextId, status }) => ({ id, contextId, status }))
    const nextPageToken =
      from + pageSize >= all.length ? '' : agent.pagesByOffset ? String(from + pageSize) : tokenOf(tasks.at(-1))
    return { tasks, nextPageToken, pageSize, totalSize: all.length }
  }

  const agent = {
    /** Earliest status first. */
    tasks: new Map(),
    calls: 0,
    /** Makes its page tokens count tasks instead. */
    pagesByOffset: false,
    add(fields, state = 'COMPLETED') {
      const task = { id: randomUUID(), contextId: randomUUID(), status: statusOf(state), ...fields }
      agent.tasks.set(task.id, task)
      return task
    },
    addOthers(count) {
      for (let at = 0; at < count; at++) agent.add()
    },
    update(id, state = 'COMPLETED') {
      const task = agent.tasks.get(id)
      agent.tasks.delete(id)
      agent.tasks.set(id, { ...task, status: statusOf(state) })
    },
    /** The `result` or the `error` of a JSON-RPC call. A send's text is the state of its task. */
    answer({ method, params }) {
      agent.calls++
      if (method === 'ListTasks') return { result: list(params) }
      if (method === 'SendMessage') {
        const { contextId = randomUUID(), parts } = params.message
        return { result: { task: agent.add({ contextId }, parts[0].text) } }
      }
      const task = agent.tasks.get(params.id)
      return task ? { result: task } : { error: { code: -32001, message: 'Task not found' } }
    },
  }
  return agent
}
