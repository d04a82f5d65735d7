import { entry } from '../../core/collections.js'
import { GrpcConnection } from './grpc-connection.js'
import type { TlsIdentity } from './tls-identity.js'

/**
 * The gRPC connections to one agent. Streams of a connection share its window, its limits and its fate, so accounts
 * never share one.
 */
export class GrpcChannel {
  readonly #byAccount = new Map<string, Set<GrpcConnection>>()

  constructor(
    private readonly origin: string,
    private readonly tls: TlsIdentity | undefined,
  ) {}

  /** A connection with room for one more call, which may still be opening. The call must `leave` it. */
  join(account: string): GrpcConnection {
    let found: GrpcConnection | undefined
    for (const connection of this.#byAccount.get(account) ?? []) if (connection.hasRoom) found ??= connection
    found ??= this.#open(account)
    found.join()
    return found
  }

  /** Lets calls finish. */
  async close(): Promise<void> {
    while (this.#byAccount.size > 0) await this.#end((connection) => connection.retire())
  }

  async destroy(): Promise<void> {
    await this.#end((connection) => connection.destroy('the gateway closed the connection'))
  }

  #end(how: (connection: GrpcConnection) => void): Promise<unknown> {
    const all = [...this.#byAccount.values()].flatMap((own) => [...own])
    all.forEach(how)
    return Promise.all(all.map(({ closed }) => closed))
  }

  #open(account: string): GrpcConnection {
    const connection = new GrpcConnection(this.origin, this.tls)
    const own = entry(this.#byAccount, account, () => new Set<GrpcConnection>()).add(connection)
    void connection.closed.then(() => {
      own.delete(connection)
      if (own.size === 0) this.#byAccount.delete(account)
    })
    return connection
  }
}
