// A Node proxy that only moves the bytes, and holds none. Usage: node pipe.js PORT AGENT_PORT [h2]
import { createServer, request as send } from 'node:http'
import { connect, createServer as createHttp2Server } from 'node:http2'

const [port, agentPort, version] = process.argv.slice(2)

const http1 = () =>
  createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const { method, url: path, headers } = request
    const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))
    request.pipe(send({ host: '127.0.0.1', port: agentPort, method, path, headers }, relay))
  })

function http2() {
  const agent = connect(`http://127.0.0.1:${agentPort}`)
  return createHttp2Server().on('stream', (stream, headers) => {
    const sent = stream.pipe(agent.request(headers))
    let trailers
    sent.on('trailers', (received) => {
      trailers = received
    })
    sent.on('response', (head) => {
      stream.respond(head, { waitForTrailers: true })
      sent.pipe(stream).on('wantTrailers', () => stream.sendTrailers(trailers))
    })
  })
}

const server = version === 'h2' ? http2() : http1()
server.listen(port, '127.0.0.1')
