import type { PeerCertificate, SecureContext } from 'node:tls'
import { Client, type ClientReadableStream, credentials } from '@grpc/grpc-js'
import { Pool } from 'undici'
import { entry } from '../core/collections.js'

const CONNECT_TIMEOUT_MS = 5000

export interface TlsIdentity {
  readonly context: SecureContext
  /** Runs after the chain has been verified, in place of the host name check. */
  verify(host: string, certificate: PeerCertificate): Error | undefined
}

/** Pooled connections by origin, all with one TLS identity. */
export class Connections {
  readonly #pools = new Map<string, Pool>()
  readonly #channels = new Map<string, Client>()
  readonly #grpcCalls = new Map<ClientReadableStream<Buffer>, Promise<unknown>>()

  constructor(
    private readonly maxReplyBytes: number,
    private readonly tls?: TlsIdentity,
  ) {}

  pool(origin: string): Pool {
    return entry(this.#pools, origin, () => {
      // A resumed session would skip `verify`.
      const tls = this.tls && {
        secureContext: this.tls.context,
        checkServerIdentity: this.tls.verify,
        maxCachedSessions: 0,
      }
      // No cap on connections, because each open stream holds one. `httpCall` keeps the time.
      return new Pool(origin, { connect: { ...tls, timeout: CONNECT_TIMEOUT_MS }, headersTimeout: 0, bodyTimeout: 0 })
    })
  }

  channel({ origin, protocol, hostname, port }: URL): Client {
    return entry(this.#channels, origin, () => {
      const secure = protocol === 'https:'
      return new Client(`dns:${hostname}:${port || (secure ? 443 : 80)}`, this.#channelCredentials(secure), {
        'grpc.max_receive_message_length': this.maxReplyBytes,
        'grpc.initial_reconnect_backoff_ms': 100,
        'grpc.max_reconnect_backoff_ms': 1000,
        // Only the configured address is dialled, and a send is never repeated.
        'grpc.enable_http_proxy': 0,
        'grpc.service_config_disable_resolution': 1,
        'grpc.enable_retries': 0,
        'grpc.enable_channelz': 0,
        'grpc.use_local_subchannel_pool': 1,
      })
    })
  }

  /** Closing a channel neither waits for its calls nor ends them, so they are kept here. */
  track(call: ClientReadableStream<Buffer>, ended: Promise<unknown>): void {
    this.#grpcCalls.set(call, ended)
    void ended.then(() => this.#grpcCalls.delete(call))
  }

  /** `close` lets calls finish; `destroy` does not. */
  async end(how: 'close' | 'destroy'): Promise<void> {
    if (how === 'destroy') for (const call of this.#grpcCalls.keys()) call.cancel()
    await Promise.allSettled([...[...this.#pools.values()].map((pool) => pool[how]()), ...this.#grpcCalls.values()])
    for (const channel of this.#channels.values()) channel.close()
  }

  #channelCredentials(secure: boolean) {
    if (!secure) return credentials.createInsecure()
    if (!this.tls) return credentials.createSsl()
    return credentials.createFromSecureContext(this.tls.context, { checkServerIdentity: this.tls.verify })
  }
}
