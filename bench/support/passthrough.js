// The least that a Node proxy can do, with the gateway's own HTTP libraries. It shows how much of the cost is the runtime's.
import { createServer } from 'node:http'
import { Pool } from 'undici'

const [port, agentPort] = process.argv.slice(2)
const pool = new Pool(`http://127.0.0.1:${agentPort}`)

createServer({ keepAliveTimeout: 0 }, (request, response) => {
  const [body, reply] = [[], []]
  const handler = {
    onRequestStart() {},
    onResponseStart(_, status) {
      response.statusCode = status
    },
    onResponseData: (_, chunk) => reply.push(chunk),
    onResponseEnd: () => response.end(Buffer.concat(reply)),
    onResponseError: () => response.destroy(),
  }
  const { method, url: path, headers } = request
  request.on('data', (chunk) => body.push(chunk))
  request.on('end', () => pool.dispatch({ method, path, headers, body: Buffer.concat(body) }, handler))
}).listen(port, '127.0.0.1')
