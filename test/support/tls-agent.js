import { once } from 'node:events'
import { connect } from 'node:net'
import { pipeline } from 'node:stream'
import { createServer } from 'node:tls'
import { startSdkAgent } from './sdk-agent.js'

/**
 * An SDK agent that can be reached only over TLS, by JSON-RPC and gRPC. `tls` is `{cert, key, ca?}`, and with `ca` it
 * demands a client certificate. `clients` holds the certificate of each connection that it accepted.
 */
export async function startTlsAgent({ tls, ...options }) {
  const agent = await startSdkAgent({ ...options, protocols: ['JSONRPC', 'GRPC'] })
  const sockets = new Set()
  const serials = new WeakMap()
  const clients = []
  const servers = []

  async function front(address, protocol) {
    const url = new URL(address)
    const port = Number(url.port)
    const server = createServer({ ...tls, requestCert: Boolean(tls.ca), ALPNProtocols: [protocol] }, (socket) => {
      clients.push(socket.getPeerX509Certificate())
      serials.set(socket, socket.getCertificate().serialNumber)
      sockets.add(socket.setNoDelay())
      pipeline(socket, connect({ port, host: '127.0.0.1', noDelay: true }), socket, () => sockets.delete(socket))
    })
    servers.push(server)
    await once(server.listen(0, '127.0.0.1'), 'listening')
    return `https://127.0.0.1:${server.address().port}${url.pathname}`
  }

  function disconnect() {
    for (const socket of sockets) socket.destroy()
  }

  return {
    ...agent,
    upstream: { url: await front(agent.upstream.url, 'http/1.1'), grpcUrl: await front(agent.upstream.grpcUrl, 'h2') },
    clients,
    disconnect,
    /** The serial numbers of its own certificates on the connections that are open. */
    shown: () => [...sockets].map((socket) => serials.get(socket)),
    /** New connections see this certificate; open ones stay as they are. */
    present(credential) {
      for (const server of servers) server.setSecureContext({ ...tls, ...credential })
    },
    stop() {
      for (const server of servers) server.close()
      disconnect()
      return agent.stop()
    },
  }
}
