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

// Below the range that the system hands out, and apart for each worker, so nobody takes a port before it is used.
let nextPort = 10_000 + ((process.pid * 40) % 20_000)

/** A port for a server whose address must be known before it starts. */
export async function reservePort() {
  const port = nextPort++
  const probe = createServer().listen(port, '127.0.0.1')
  try {
    await once(probe, 'listening')
  } catch {
    return reservePort()
  }
  await new Promise((resolve) => probe.close(resolve))
  return port
}
