// Strangers open nearly all the connections that the default limit allows, and then send on all of them at one moment.
import { once } from 'node:events'
import { connect } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { FRAME, frame, headerBlock, PREFACE } from '../test/support/http2-frames.js'
import { watch } from './large.js'
import { AGENT, startHopward } from './support/site.js'

const CONNECTIONS = 3000
const KEYS = '/.well-known/jwks.json'
const POST = `POST /agents/${AGENT}/ HTTP/1.1\r\nHost: a\r\n`
const HTTP1 = `GET ${KEYS} HTTP/1.1\r\nHost: a\r\n\r\n`

const many = (length, make) => Array.from({ length }, (_, at) => make(at))
const head = (flags, stream, fields) =>
  frame(FRAME.headers, flags, stream, headerBlock({ ':scheme': 'http', ...fields }))

/** What opens each connection, and its burst. */
const KINDS = {
  '1,200 pipelined requests': [HTTP1, `${POST}\r\n`.repeat(1200)],
  '1,000 HTTP/2 streams': [PREFACE, Buffer.concat(many(1000, (at) => head(5, 2 * at + 1, { ':path': KEYS })))],
  '60,000 chunks of one byte': [HTTP1, `${POST}Transfer-Encoding: chunked\r\n\r\n${'1\r\nx\r\n'.repeat(60_000)}`],
  '60,000 frames of one byte': [
    PREFACE,
    Buffer.concat([
      head(4, 1, { ':method': 'POST', ':path': `/agents/${AGENT}/` }),
      ...many(60_000, () => frame(FRAME.data, 0, 1, Buffer.from('x'))),
    ]),
  ],
}

export async function bursts(agent) {
  console.log(`\n${CONNECTIONS} strangers' connections, each with a burst of`)
  for (const [name, [opening, burst]] of Object.entries(KINDS)) {
    const server = await startHopward('bursts', agent.port)
    const open = async () => {
      const socket = connect(server.port, '127.0.0.1').on('error', () => {})
      socket.write(opening)
      await once(socket, 'data')
      return socket
    }
    const sockets = await Promise.all(many(CONNECTIONS, open))
    const bytes = Buffer.from(burst)
    const work = async () => {
      server.pause()
      for (const socket of sockets) socket.write(bytes)
      server.resume()
      await sleep(5000)
    }
    const { peak, delay } = await watch(server, work, () => server.metric(/^hopward_open_calls/).then(() => 'served'))
    console.log(`  ${name.padEnd(26)} ${Math.round(peak)} MiB, longest pause ${(delay / 1000).toFixed(1)} s`)
    for (const socket of sockets) socket.destroy()
    await server.stop()
  }
}
