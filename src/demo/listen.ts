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
export async function listen(handler?: RequestListener): Promise<Listener> {
  const server = createServer(handler).listen(0, LOOPBACK)
  await once(server, 'listening')
  const { port } = server.address() as AddressInfo
  return {
    port,
    url: `http://${LOOPBACK}:${port}`,
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  }
}
