import type { Config, UpstreamConfig } from '../../config/schema.js'
import type { Current, ReloadWatcher } from '../../core/files/reloading.js'
import { fetchJson } from '../../core/net/fetch-json.js'
import { type Refusal, upstreamFailed } from '../../core/refusal.js'
import type { Trust } from '../../identity/spiffe/trust.js'
import { Connections } from './connections.js'
import { type GrpcReply, type GrpcRequest, grpcCall } from './grpc-call.js'
import { type Headers, type HttpReply, type HttpRequest, httpCall, type Waiter } from './http-call.js'
import { TlsConnections } from './tls-connections.js'

/** A configured agent or MCP server: the only addresses to which calls are sent. */
export class Upstream {
  readonly url: URL
  readonly restUrl: URL | undefined
  readonly #grpcUrl: URL | undefined
  readonly #limits

  constructor(
    readonly name: string,
    readonly config: UpstreamConfig,
    private readonly connections: Current<Connections>,
    maxReplyBytes: number,
  ) {
    this.url = new URL(config.url)
    this.restUrl = config.restUrl ? new URL(config.restUrl) : undefined
    this.#grpcUrl = config.grpcUrl ? new URL(config.grpcUrl) : undefined
    this.#limits = { timeout: config.timeout, maxReplyBytes }
  }

  call(origin: string, request: HttpRequest, waiter: Waiter): Promise<HttpReply | Refusal> {
    return httpCall(this.connections.current.pool(origin), request, this.#limits, waiter)
  }

  async callGrpc(request: GrpcRequest, waiter: Waiter): Promise<GrpcReply | Refusal> {
    if (!this.#grpcUrl) return upstreamFailed('the upstream has no grpcUrl')
    return grpcCall(this.connections.current.channel(this.#grpcUrl), request, this.config.timeout, waiter)
  }

  fetchJson(url: URL, headers: Headers): Promise<unknown> {
    return fetchJson(this.connections.current.pool(url.origin), url, {
      headers: { ...this.config.headers, ...headers },
    })
  }
}

export async function openUpstreams(
  config: Config,
  trust: Trust,
  watcher: ReloadWatcher,
): Promise<Map<string, Upstream>> {
  const { maxReplyBytes } = config.limits
  const plain = { current: new Connections(maxReplyBytes) }
  watcher.signal.addEventListener('abort', () => void plain.current.end('destroy'))
  const upstreams = new Map<string, Upstream>()
  for (const [name, upstream] of Object.entries(config.upstreams)) {
    const connections = upstream.tls
      ? await TlsConnections.open(name, upstream.tls, trust, maxReplyBytes, watcher)
      : plain
    upstreams.set(name, new Upstream(name, upstream, connections, maxReplyBytes))
  }
  return upstreams
}
