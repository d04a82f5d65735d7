import { createServer, request as httpRequest } from 'node:http'
import { connect } from 'node:net'
import { pipeline } from 'node:stream'
import { listen } from '../support/loopback.js'

/** A forward proxy that leads each `host:port` of `routes` to a port on loopback, and nothing else anywhere. */
export async function startForwardProxy(routes, credentials) {
  const seen = []
  const wanted = credentials && `Basic ${Buffer.from(credentials).toString('base64')}`
  const tunnels = new Set()
  function statusFor({ method, headers }, target) {
    seen.push(`${method} ${target}`)
    return headers['proxy-authorization'] !== wanted ? 407 : routes[target] ? 200 : 403
  }

  const server = createServer((request, response) => {
    const { hostname, port, pathname: path } = new URL(request.url)
    const target = `${hostname}:${port || 80}`
    const status = statusFor(request, target)
    if (status !== 200) return response.writeHead(status).end()
    const onward = { host: '127.0.0.1', port: routes[target], path, method: request.method, agent: false }
    request.pipe(httpRequest(onward, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))))
  })
  server.on('connect', (request, socket) => {
    tunnels.add(socket.on('error', () => {}))
    const status = statusFor(request, request.url)
    socket.write(`HTTP/1.1 ${status} \r\n\r\n`)
    if (status === 200) pipeline(socket, connect(routes[request.url], '127.0.0.1'), socket, () => {})
    else socket.end()
  })
  const { port, stop } = await listen(server)
  return {
    host: `127.0.0.1:${port}`,
    seen,
    stop() {
      for (const socket of tunnels) socket.destroy()
      return stop()
    },
  }
}
