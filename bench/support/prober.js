// Makes small calls and plays their agent, in a process that moves no large body. Usage: fork('prober.js', [PORT])
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'

createServer({ keepAliveTimeout: 0 }, (call, response) => {
  const task = { id: randomUUID(), contextId: randomUUID(), status: { state: 'TASK_STATE_WORKING' } }
  const result = call.headers['mcp-protocol-version'] ? { content: [] } : { task }
  call.resume().on('end', () => {
    response.writeHead(200, { 'content-type': 'application/json' })
    response.end(JSON.stringify({ jsonrpc: '2.0', id: 1, result }))
  })
}).listen(Number(process.argv[2]), '127.0.0.1', () => process.send('ready'))

let isProbing = false

/** The longest that this call took. */
async function probe({ body, ...options }) {
  let slowest = 0
  while (isProbing) {
    const start = performance.now()
    const [reply] = await once(request(options).end(body), 'response')
    await once(reply.resume(), 'end')
    if (reply.statusCode !== 200 || reply.headers['hopward-reason']) throw new Error('a small call was refused')
    slowest = Math.max(slowest, performance.now() - start)
    await sleep(5)
  }
  return slowest
}

// A list of calls starts the probing, and an empty one ends it.
process.on('message', async (calls) => {
  isProbing = calls.length > 0
  if (isProbing) process.send(await Promise.all(calls.map(probe)))
})
process.on('disconnect', () => process.exit())
