// An agent and MCP server whose answers are as large as a call asks. Usage: node large-agent.js PORT
import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { SHAPES } from './shapes.js'

const made = new Map()

/** `history` is made of values that the gateway has to read. */
function contentOf({ shape, size, event }) {
  const key = `${shape} ${size} ${event}`
  if (made.has(key)) return made.get(key)
  const turn = `{"taskId":"","parts":[{"text":"${'x'.repeat(30)}"}]},`
  const json = shape === 'history' ? `[${turn.repeat(size / turn.length)}{}]` : SHAPES[shape](size)
  if (made.size > 3) made.clear()
  made.set(key, Buffer.from(event ? json.replaceAll('\n', '\ndata:') : json))
  return made.get(key)
}

createServer({ keepAliveTimeout: 0, requestTimeout: 0 }, (request, response) => {
  request.resume().on('end', async () => {
    const asked = JSON.parse(request.headers['x-bench-task'] ?? '{}')
    if (asked.pause) await sleep(asked.pause)
    const task = `"task":{"id":"${randomUUID()}","contextId":"${randomUUID()}","status":{"state":"TASK_STATE_WORKING"}`
    const inTask = asked.shape === 'history' ? [',"history":', '}'] : [',"artifacts":[{"parts":[{"data":', '}]}]}']
    const [open, close] = asked.mcp ? ['"content":[],"structuredContent":', ''] : [task + inTask[0], inTask[1]]
    response.writeHead(200, { 'content-type': asked.event ? 'text/event-stream' : 'application/json' })
    response.write(`${asked.event ? 'data: ' : ''}{"jsonrpc":"2.0","id":1,"result":{${open}`)
    response.write(asked.shape ? contentOf(asked) : '{}')
    response.write(`${close}}}${asked.event ? '\n\n' : ''}`)
    if (!asked.stayOpen) response.end()
  })
}).listen(Number(process.argv[2]), '127.0.0.1', 4096)
