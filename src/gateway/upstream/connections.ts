import { TLSSocket } from 'node:tls'
import type { buildConnector } from 'undici'
import { entry } from '../../core/collections.js'
import { GrpcChannel } from './grpc-channel.js'
import { Pool } from './pool.js'
import { plainConnector, tlsConnector } from './socket-reads.js'
import type { TlsIdentity } from './tls-identity.js'

const CONNECT_TIMEOUT_MS = 5000

/** Pooled connections by origin, all with one TLS identity. */
export class Connections {
  readonly #pools = new Map<string, Pool>()
  readonly #channels = new Map<URL, GrpcChannel>()

  constructor(private readonly tls?: TlsIdentity) {}

  pool(origin: string): Pool {
    return entry(this.#pools, origin, () => new Pool(origin, this.#connector(origin)))
  }

  /** Each upstream has its own `url` object, and so its own channel. */
  channel(url: URL): GrpcChannel {
    return entry(this.#channels, url, () => new GrpcChannel(url.origin, this.tls))
  }

  /** Lets its calls finish. */
  async closeChannel(url: URL | undefined): Promise<void> {
    if (!url) return
    await this.#channels.get(url)?.close()
    this.#channels.delete(url)
  }

  /** `close` lets calls finish; `destroy` does not. */
  async end(how: 'close' | 'destroy'): Promise<void> {
    await Promise.allSettled([
      ...[...this.#pools.values()].map((pool) => pool.end(how)),
      ...[...this.#channels.values()].map((channel) => channel[how]()),
    ])
  }

  #connector(origin: string): buildConnector.connector {
    if (origin.startsWith('http:')) return plainConnector(CONNECT_TIMEOUT_MS)
    const { tls } = this
    const connect = tlsConnector({
      timeout: CONNECT_TIMEOUT_MS,
      // A resumed session would skip `verify`.
      ...(tls && { secureContext: tls.context, checkServerIdentity: tls.verify, maxCachedSessions: 0 }),
    })
    return (options, done) =>
      connect(options, (...outcome) => {
        const [, socket] = outcome
        if (tls && socket instanceof TLSSocket) {
          const cut = () => void socket.destroy(new Error("the agent's certificate has expired or lost its trust"))
          socket.once('close', tls.watch(socket.getPeerCertificate(true), cut))
        }
        done(...outcome)
      })
  }
}
