import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { createServer, type RequestListener } from 'node:http'
import type { AddressInfo } from 'node:net'

export const LOOPBACK = '127.0.0.1'

export interface Listener {
  port: number
  url: string
  close(): Promise<void>
}

/** Serves plain HTTP on a free loopback port. */
export async function listen(handler?: RequestListener, wanted = 0): Promise<Listener> {
  const server = createServer(handler).listen(wanted, LOOPBACK)
  await once(server, 'listening')
  const { port } = server.address() as AddressInfo
  return {
    port,
    url: `http://${LOOPBACK}:${port}`,
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  }
}

/** Holds a port below the range that the system hands out, so that nothing takes it between its release and its use. */
export function reservePort(attempts = 20): Promise<Listener> {
  return listen(undefined, randomInt(30_100, 32_768)).catch((error) =>
    attempts > 1 ? reservePort(attempts - 1) : Promise.reject(error),
  )
}
