import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { InMemoryTaskStore } from '@modelcontextprotocol/sdk/experimental/tasks'
import {
  CreateMessageRequestSchema,
  CreateTaskResultSchema,
  ElicitRequestSchema,
  TaskStatusNotificationSchema,
} from '@modelcontextprotocol/sdk/types.js'
import { createServer } from '@modelcontextprotocol/server-everything/dist/server/index.js'
import { expect, onTestFinished, test } from 'vitest'
import { STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'

const RESEARCH = 'simulate-research-query'
const AT_THE_CLIENT = [
  ['trigger-sampling-request-async', { prompt: 'Name a kettle' }, 'Whistler'],
  ['trigger-elicitation-request-async', {}, 'Ann'],
]

const world = useMcpWorld({
  ...WITH_SESSIONS,
  server: () => createServer().server,
  policy({ mcpServers }) {
    for (const name of [RESEARCH, ...AT_THE_CLIENT.map(([name]) => name)]) mcpServers[STOCK].tools[name] = {}
  },
})

/** The official client, which answers a question as a task when the server asks for one. */
async function connect(name) {
  const caller = world.caller(name)
  const taskStore = new InMemoryTaskStore()
  const requests = { sampling: { createMessage: {} }, elicitation: { create: {} } }
  const capabilities = { sampling: {}, elicitation: { form: {} }, tasks: { requests } }
  const client = new Client({ name: 'test', version: '1.0.0' }, { capabilities, taskStore })
  const answer = (result) => async (request, extra) => {
    if (!request.params.task) return result
    const task = await extra.taskStore.createTask({ pollInterval: 50 })
    setImmediate(() => extra.taskStore.storeTaskResult(task.taskId, 'completed', result))
    return { task }
  }
  const sample = { role: 'assistant', model: 'test', content: { type: 'text', text: 'Whistler' } }
  client.setRequestHandler(CreateMessageRequestSchema, answer(sample))
  client.setRequestHandler(
    ElicitRequestSchema,
    answer({ action: 'accept', content: { interpretation: 'snake', name: 'Ann' } }),
  )
  const [statuses, errors] = [[], []]
  client.setNotificationHandler(TaskStatusNotificationSchema, ({ params }) => void statuses.push(params.status))
  client.onerror = (error) => errors.push(error)
  const fetch = (url, init) => caller.fetch(url, { ...init, headers: Object.fromEntries(new Headers(init.headers)) })
  await client.connect(new StreamableHTTPClientTransport(new URL(`${world.url}/mcp/${STOCK}`), { fetch }))
  onTestFinished(() => client.close())
  return { client, tasks: client.experimental.tasks, statuses, errors }
}

test('the reference server’s task runs to its result, with a question on the way', async () => {
  const { client, tasks, statuses, errors } = await connect('retail/kiosk')
  await client.listTools()
  const steps = []
  for await (const step of tasks.callToolStream({ name: RESEARCH, arguments: { topic: 'python', ambiguous: true } })) {
    steps.push(step)
  }
  expect(steps[0].type).toBe('taskCreated')
  expect(steps.at(-1).result.content[0].text).toContain('Research Report: python (snake)')
  await expect.poll(() => statuses).toEqual(expect.arrayContaining(['working', 'input_required', 'completed']))
  expect((await tasks.listTasks()).tasks).toMatchObject([{ taskId: steps[0].task.taskId, status: 'completed' }])
  expect(errors).toEqual([])
})

test('its owner cancels a task, and nobody else does', async () => {
  const [owner, other] = [await connect('retail/kiosk'), await connect('retail/storefront')]
  const params = { name: RESEARCH, arguments: { topic: 'kettles' }, task: {} }
  const { task } = await owner.client.request({ method: 'tools/call', params }, CreateTaskResultSchema)
  await expect(other.tasks.cancelTask(task.taskId)).rejects.toMatchObject({
    code: -32602,
    data: { reason: 'task_not_found' },
  })
  expect(world.stock.last('tasks/cancel')).toBeUndefined()
  expect((await owner.tasks.cancelTask(task.taskId)).status).toBe('cancelled')
})

test.each(AT_THE_CLIENT)('%s runs a task at the client', async (name, input, answer) => {
  const { client, errors } = await connect('retail/kiosk')
  const { content } = await client.callTool({ name, arguments: input })
  expect(JSON.stringify(content)).toContain('[COMPLETED]')
  expect(JSON.stringify(content)).toContain(answer)
  expect(errors).toEqual([])
})
