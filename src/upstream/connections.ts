import type { SecureContext } from 'node:tls'
import { Client, credentials } from '@grpc/grpc-js'
import { Pool } from 'undici'
import { entry } from '../core/collections.js'

const CONNECT_TIMEOUT_MS = 5000

/** Pooled connections by origin, all with one TLS identity. */
export class Connections {
  readonly #pools = new Map<string, Pool>()
  readonly #channels = new Map<string, Client>()

  constructor(
    private readonly maxReplyBytes: number,
    private readonly secureContext?: SecureContext,
  ) {}

  pool(origin: string): Pool {
    return entry(this.#pools, origin, () => {
      const connect = { secureContext: this.secureContext, timeout: CONNECT_TIMEOUT_MS }
      // No cap on connections, because each open stream holds one. `httpCall` keeps the time.
      return new Pool(origin, { connect, headersTimeout: 0, bodyTimeout: 0 })
    })
  }

  channel({ origin, protocol, hostname, port }: URL): Client {
    return entry(this.#channels, origin, () => {
      const secure = protocol === 'https:'
      const tls = () =>
        this.secureContext ? credentials.createFromSecureContext(this.secureContext) : credentials.createSsl()
      return new Client(
        `dns:${hostname}:${port || (secure ? 443 : 80)}`,
        secure ? tls() : credentials.createInsecure(),
        {
          'grpc.max_receive_message_length': this.maxReplyBytes,
          'grpc.initial_reconnect_backoff_ms': 100,
          'grpc.max_reconnect_backoff_ms': 1000,
          // Only the configured address is dialled, and a send is never repeated.
          'grpc.enable_http_proxy': 0,
          'grpc.service_config_disable_resolution': 1,
          'grpc.enable_retries': 0,
          'grpc.enable_channelz': 0,
        },
      )
    })
  }

  /** `close` lets calls finish; `destroy` does not. */
  end(how: 'close' | 'destroy'): void {
    for (const pool of this.#pools.values()) pool[how]().catch(() => {})
    for (const channel of this.#channels.values()) channel.close()
  }
}
