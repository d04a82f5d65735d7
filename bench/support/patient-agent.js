import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { createServer as createTlsServer } from 'node:https'

/** Keeps a stream open after its first event. Gives no `Keep-Alive` hint, and tells `onAnswered` of each socket. */
export async function startPatientAgent(onAnswered, tls) {
  const server = (tls ? createTlsServer : createServer)({ keepAliveTimeout: 0, ...tls }, (request, response) => {
    clearTimeout(request.socket.closer)
    const task = { id: randomUUID(), contextId: randomUUID(), status: { state: 'TASK_STATE_WORKING' } }
    const reply = JSON.stringify({ jsonrpc: '2.0', id: 1, result: { task } })
    request.resume().on('end', () => {
      if (request.headers.accept !== 'text/event-stream') return response.end(reply, () => onAnswered?.(request.socket))
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write(`data: ${reply}\n\n`)
    })
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  return { port: server.address().port, stop: () => server.close().closeAllConnections() }
}
