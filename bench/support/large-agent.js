// An agent and MCP server whose answers are as large as a call asks. Usage: node large-agent.js PORT [TLS_PORT CERT KEY]
import { randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import { setTimeout as sleep } from 'node:timers/promises'
import { historyOf, SHAPES } from './shapes.js'

const made = new Map()
/** Answers that are `held` go on once a call has said `release`. */
let release
const released = new Promise((resolve) => {
  release = resolve
})

function contentOf({ shape, size, event }) {
  const key = `${shape} ${size} ${event}`
  if (made.has(key)) return made.get(key)
  const json = shape === 'history' ? historyOf(size) : SHAPES[shape](size)
  if (made.size > 3) made.clear()
  made.set(key, Buffer.from(event ? json.replaceAll('\n', '\ndata:') : json))
  return made.get(key)
}

function answer(request, response) {
  request.resume().on('end', async () => {
    const asked = JSON.parse(request.headers['x-bench-task'] ?? '{}')
    if (asked.pause) await sleep(asked.pause)
    if (asked.release) release()
    const task = `"task":{"id":"${randomUUID()}","contextId":"${randomUUID()}","status":{"state":"TASK_STATE_WORKING"}`
    const inTask = asked.shape === 'history' ? [',"history":', '}'] : [',"artifacts":[{"parts":[{"data":', '}]}]}']
    const [open, close] = asked.mcp ? ['"content":[],"structuredContent":', ''] : [task + inTask[0], inTask[1]]
    response.writeHead(200, { 'content-type': asked.event ? 'text/event-stream' : 'application/json' })
    const write = (content) => {
      response.write(`${asked.event ? 'data: ' : ''}{"jsonrpc":"2.0","id":1,"result":{${open}`)
      response.write(content)
      response.write(`${close}}}${asked.event ? '\n\n' : ''}`)
    }
    if (asked.held && asked.event) write('{}')
    if (asked.held) await released
    write(asked.shape ? contentOf(asked) : '{}')
    if (!asked.stayOpen) response.end()
  })
}

const [port, tlsPort, cert, key] = process.argv.slice(2)
const patient = { keepAliveTimeout: 0, requestTimeout: 0 }
if (tlsPort) {
  const tls = { ...patient, cert: readFileSync(cert), key: readFileSync(key) }
  createTlsServer(tls, answer).listen(Number(tlsPort), '127.0.0.1', 4096)
}
createServer(patient, answer).listen(Number(port), '127.0.0.1', 4096)
