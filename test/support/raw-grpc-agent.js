import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http2'
import { field, join } from './protobuf.js'
import { frame } from './raw-grpc.js'

/** The fields of a working task. */
export const taskBytes = (id = randomUUID(), context = randomUUID()) =>
  join(field(1, id), field(2, context), field(3, [8, 2]))

/** A gRPC server without a library. `answer(call)` decides what each call gets, and `calls` holds them all. */
export async function startRawGrpcAgent(options = {}) {
  const server = createServer({ maxSessionMemory: 4096, ...options })
  const agent = {
    calls: [],
    sessions: new Set(),
    answer: (call) => call.reply(field(1, taskBytes())),
    stop() {
      for (const session of agent.sessions) session.destroy()
      return new Promise((resolve) => server.close(resolve))
    },
  }
  server.on('session', (session) => {
    agent.sessions.add(session.on('error', () => {}).on('close', () => agent.sessions.delete(session)))
  })
  server.on('stream', (stream, headers) => {
    const chunks = []
    const call = {
      stream,
      headers,
      session: stream.session,
      method: headers[':path'].split('/').at(-1),
      begin(more) {
        stream.respond({ ':status': 200, 'content-type': 'application/grpc', ...more }, { waitForTrailers: true })
        return call
      },
      write(bytes) {
        stream.write(bytes)
        return call
      },
      end: (trailers = { 'grpc-status': 0 }) => stream.once('wantTrailers', () => stream.sendTrailers(trailers)).end(),
      reply: (message) => call.begin().write(frame(message)).end(),
    }
    stream.on('error', () => {}).on('data', (chunk) => chunks.push(chunk))
    stream.on('end', () => {
      if (stream.closed) return
      call.bytes = Buffer.concat(chunks.splice(0)).subarray(5)
      if (!headers['hopward-lookup']) agent.calls.push(call)
      if (headers['hopward-lookup']) call.reply(join())
      else agent.answer(call)
    })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  agent.url = `http://127.0.0.1:${server.address().port}`
  return agent
}
