import { createServer } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { listen } from './loopback.js'
import { startRawAgent } from './raw-agent.js'

export const TERMINAL = ['COMPLETED', 'FAILED', 'REJECTED', 'CANCELED']

const UNSUPPORTED = { code: -32004, message: 'Not now' }
const NOT_CANCELABLE = { code: -32002, message: 'Not cancelable' }

/**
 * An agent that keeps tasks, shows them to anyone, and numbers its ids so that a run can be repeated.
 * A message's text is its answer: a state such as "WORKING", or "message", or "error". "join ID" answers with that task.
 *
 *   tasks             by id, `{ id, contextId, state }`; a test may change a state unseen
 *   contexts          how many it has numbered
 *   calls             each call's `method`, `params`, `ticket` and `identity`
 *   beforeAnswer      awaited between a send and its answer
 *   refusesCancels    answers a cancel with an error, and works on
 *   endsStreamsWith   a state that the task reaches during a subscription
 */
export async function startPuppetAgent({ name, skills }) {
  const raw = await startRawAgent({ name, skills })
  const agent = { ...raw, tasks: new Map(), calls: [], contexts: 0 }
  const prefix = name.replace('/', '-')
  const shown = ({ id, contextId, state }) => ({ id, contextId, status: { state: `TASK_STATE_${state}` } })
  const update = (task) => ({
    statusUpdate: { taskId: task.id, contextId: task.contextId, status: shown(task).status },
  })

  async function send({ message }, reply, streams) {
    await agent.beforeAnswer?.()
    const [{ text }] = message.parts
    let task = agent.tasks.get(message.taskId)
    if (text.startsWith('join ')) return reply.result({ task: shown(agent.tasks.get(text.slice(5))) })
    if (text === 'error' || TERMINAL.includes(task?.state)) return reply.error(UNSUPPORTED)

    const answer = streams ? reply.event : reply.result
    const contextId = task?.contextId ?? message.contextId ?? `${prefix}-context-${++agent.contexts}`
    if (text === 'message') {
      answer({ message: { messageId: 'answer', role: 'ROLE_AGENT', contextId, parts: [{ text: 'hi' }] } })
    } else {
      task ??= { id: `${prefix}-task-${agent.tasks.size + 1}`, contextId, state: 'SUBMITTED' }
      agent.tasks.set(task.id, task)
      if (streams) answer({ task: shown(task) })
      task.state = text
      answer(streams ? update(task) : { task: shown(task) })
    }
    if (streams) reply.response.end()
  }

  const methods = {
    SendMessage: (params, reply) => send(params, reply, false),
    SendStreamingMessage: (params, reply) => send(params, reply, true),
    GetTask: ({ id }, reply) => reply.result(shown(agent.tasks.get(id))),
    ListTasks({ contextId }, reply) {
      const tasks = [...agent.tasks.values()].filter((task) => !contextId || task.contextId === contextId).map(shown)
      reply.result({ tasks, totalSize: tasks.length, nextPageToken: '' })
    },
    CancelTask({ id }, reply) {
      const task = agent.tasks.get(id)
      if (agent.refusesCancels || TERMINAL.includes(task.state)) return reply.error(NOT_CANCELABLE)
      task.state = 'CANCELED'
      reply.result(shown(task))
    },
    SubscribeToTask({ id }, reply) {
      const task = agent.tasks.get(id)
      reply.event({ task: shown(task) })
      if (agent.endsStreamsWith && !TERMINAL.includes(task.state)) {
        task.state = agent.endsStreamsWith
        reply.event(update(task))
      }
      reply.response.end()
    },
  }
  raw.answerAlways((reply) => {
    const { method, params = {} } = reply.body
    const { headers } = reply.response.req
    agent.calls.push({ method, params, ticket: headers['hopward-chain'], identity: headers['hopward-identity'] })
    return methods[method](params, reply)
  })
  return agent
}

/** An MCP server that numbers its sessions and serves any that it is given. `calls` has `method`, `session` and `identity`. */
export async function startPuppetServer({ name, tools }) {
  const calls = []
  let sessions = 0
  const server = createServer(async (request, response) => {
    const { id, method, params } = JSON.parse(await readText(request))
    calls.push({ method, session: request.headers['mcp-session-id'], identity: request.headers['hopward-identity'] })
    const results = {
      initialize: { protocolVersion: params?.protocolVersion, capabilities: {}, serverInfo: { name, version: '1' } },
      'tools/list': { tools: tools.map((tool) => ({ name: tool, inputSchema: { type: 'object' } })) },
      'tools/call': { content: [] },
    }
    if (method === 'initialize') response.setHeader('mcp-session-id', `${name.replace('/', '-')}-session-${++sessions}`)
    response.writeHead(200, { 'content-type': 'application/json' })
    response.end(JSON.stringify({ jsonrpc: '2.0', id, result: results[method] }))
  })
  const { origin, stop } = await listen(server)
  return { upstream: { url: `${origin}/mcp` }, calls, stop }
}
