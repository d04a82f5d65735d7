import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { agentCard } from './agent-card.js'
import { listen } from './loopback.js'
import { isLookup } from './recording.js'

export const task = (fields) => ({
  id: randomUUID(),
  contextId: randomUUID(),
  status: { state: 'TASK_STATE_WORKING' },
  ...fields,
})

/** The ways to answer one JSON-RPC call. `response` is Node's own, for everything else. */
function exchange(body, response) {
  const envelope = (fields) => JSON.stringify({ jsonrpc: '2.0', id: body.id, ...fields })
  const json = (text) => response.writeHead(200, { 'content-type': 'application/json' }).end(text)
  return {
    body,
    response,
    json,
    result: (result) => json(envelope({ result })),
    error: (error) => json(envelope({ error })),
    /** Returns false when the connection is full, as `write` does. */
    event(result, end = '\n\n') {
      if (!response.headersSent) response.writeHead(200, { 'content-type': 'text/event-stream' })
      return response.write(`data: ${envelope({ result })}${end}`)
    },
  }
}

const newTask = ({ result }) => result({ task: task() })

/**
 * An agent with no SDK and no manners. It answers with a new task, unless a script says otherwise.
 * `card` adds fields to the usual card, and `wholeCard(url)` replaces it.
 */
export async function startRawAgent({
  name,
  skills,
  port,
  card,
  wholeCard,
  cardPath = '/.well-known/agent-card.json',
}) {
  const requests = []
  const scripts = []
  let usual = newTask
  const server = createServer(async (request, response) => {
    if (request.url === cardPath) {
      response.writeHead(200, { 'content-type': 'application/json' })
      return response.end(JSON.stringify(wholeCard ? await wholeCard(url) : agentCard({ name, url, skills, ...card })))
    }
    if (request.url.includes('/.well-known/')) return response.writeHead(404).end()

    const { method, headers, socket } = request
    if (isLookup(headers)) return exchange({ id: 1 }, response).error({ code: -32601, message: 'There is no list.' })
    const record = { method, url: request.url, headers, remotePort: socket.remotePort, closed: false }
    requests.push(record)
    response.on('close', () => Object.assign(record, { closed: true }))
    record.text = await readText(request)
    const script = scripts.shift() ?? usual
    await script(exchange(JSON.parse(record.text || '{}'), response))
  })
  const { origin, stop } = await listen(server, port)
  const url = `${origin}/rpc`
  return {
    origin,
    upstream: { url },
    requests,
    answerNext: (script) => scripts.push(script),
    answerAlways(script = newTask) {
      usual = script
    },
    stop,
  }
}
