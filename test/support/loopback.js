import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:net'

/** Starts an HTTP server on loopback. `stop` also drops its open connections. */
export async function listen(server, port = 0) {
  server.listen(port, '127.0.0.1')
  await once(server, 'listening')
  return {
    port: server.address().port,
    origin: `http://127.0.0.1:${server.address().port}`,
    stop: () =>
      new Promise((resolve) => {
        server.close(resolve)
        server.closeAllConnections()
      }),
  }
}

// Below the range that the system hands out, and above 10080, which `fetch` refuses to call.
// Each worker has a lane of its own, so nobody takes a port before it is used.
const [FIRST_PORT, LANES, PORTS_PER_LANE] = [11_000, 200, 100]
let turn = randomInt(PORTS_PER_LANE)

/** A port for a server whose address must be known before it starts. */
export async function reservePort() {
  const port = FIRST_PORT + (process.pid % LANES) * PORTS_PER_LANE + (turn++ % PORTS_PER_LANE)
  const probe = createServer().listen(port, '127.0.0.1')
  try {
    await once(probe, 'listening')
  } catch {
    return reservePort()
  }
  await new Promise((resolve) => probe.close(resolve))
  return port
}
