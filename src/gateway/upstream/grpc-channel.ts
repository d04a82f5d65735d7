import type { PeerCertificate } from 'node:tls'
import {
  Client,
  type ClientReadableStream,
  connectivityState,
  credentials,
  type Metadata,
  type StatusObject,
} from '@grpc/grpc-js'
import type { TlsIdentity } from './tls-identity.js'

type Call = ClientReadableStream<Buffer>

const same = (bytes: Buffer) => bytes

/** A gRPC connection to one agent. The library hides its sockets, so calls are tied to certificates here. */
export class GrpcChannel {
  readonly #client: Client
  readonly #calls = new Map<Call, Promise<StatusObject>>()
  readonly #awaitingHandshake = new Set<Call>()
  #certificate: PeerCertificate | undefined
  #unwatch = () => {}

  constructor(
    { protocol, hostname, port }: URL,
    maxReplyBytes: number,
    private readonly tls: TlsIdentity | undefined,
  ) {
    const secure = protocol === 'https:'
    const channelCredentials = secure ? this.#tlsCredentials() : credentials.createInsecure()
    this.#client = new Client(`dns:${hostname}:${port || (secure ? 443 : 80)}`, channelCredentials, {
      'grpc.max_receive_message_length': maxReplyBytes,
      'grpc.initial_reconnect_backoff_ms': 100,
      'grpc.max_reconnect_backoff_ms': 1000,
      // Only the configured address is dialled, and a send is never repeated.
      'grpc.enable_http_proxy': 0,
      'grpc.service_config_disable_resolution': 1,
      'grpc.enable_retries': 0,
      'grpc.enable_channelz': 0,
      'grpc.use_local_subchannel_pool': 1,
    })
  }

  /** On the wire, a unary reply is a stream of one. */
  start(
    path: string,
    message: Buffer,
    metadata: Metadata,
    deadline: number,
  ): { call: Call; ended: Promise<StatusObject> } {
    const call = this.#client.makeServerStreamRequest(path, same, same, message, metadata, { deadline })
    // Failures are read from the status.
    call.on('error', () => {})
    const ended = new Promise<StatusObject>((resolve) => call.once('status', resolve))
    this.#calls.set(call, ended)
    if (this.#client.getChannel().getConnectivityState(false) === connectivityState.READY) this.#tie(call)
    else this.#awaitingHandshake.add(call)
    void ended.then(() => {
      this.#calls.delete(call)
      this.#awaitingHandshake.delete(call)
    })
    return { call, ended }
  }

  /** Calls `listener` once there is a connection for the call, unless the call has ended by then. */
  onceSent(call: Call, listener: () => void): void {
    const channel = this.#client.getChannel()
    const state = channel.getConnectivityState(false)
    if (state === connectivityState.SHUTDOWN || !this.#calls.has(call)) return
    if (state === connectivityState.READY) listener()
    else channel.watchConnectivityState(state, Date.now() + 1000, () => this.onceSent(call, listener))
  }

  async close(): Promise<void> {
    await Promise.all(this.#calls.values())
    this.#unwatch()
    this.#client.close()
  }

  destroy(): Promise<void> {
    for (const call of this.#calls.keys()) call.cancel()
    return this.close()
  }

  #tie(call: Call): void {
    if (!this.tls || !this.#certificate) return
    void this.#calls.get(call)?.then(this.tls.watch(this.#certificate, () => call.cancel()))
  }

  #tlsCredentials() {
    const { tls } = this
    if (!tls) return credentials.createSsl()
    const checkServerIdentity = (host: string, certificate: PeerCertificate) => {
      const error = tls.verify(host, certificate)
      if (error) return error
      this.#certificate = certificate
      // Watched while idle too, so that the channel is retired in time.
      this.#unwatch()
      this.#unwatch = tls.watch(certificate, () => {})
      // The channel turns ready a moment after the handshake, and calls may start in between.
      const tieWaiting = () => {
        for (const call of this.#awaitingHandshake) this.#tie(call)
        this.#awaitingHandshake.clear()
      }
      this.#client.waitForReady(Date.now() + 5000, tieWaiting)
      return undefined
    }
    return credentials.createFromSecureContext(tls.context, { checkServerIdentity })
  }
}
