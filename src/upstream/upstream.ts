import { createSecureContext } from 'node:tls'
import { Pool } from 'undici'
import type { Config, UpstreamConfig } from '../config/schema.js'
import { entry } from '../core/collections.js'
import type { Refusal } from '../core/refusal.js'
import { type Current, keepLoaded, type ReloadWatcher, readFiles } from '../files/reloading.js'
import { fetchJson } from '../net/fetch-json.js'
import { type Headers, type HttpReply, type HttpRequest, httpCall, type Waiter } from './http-call.js'

const CONNECT_TIMEOUT_MS = 5000

/** Pools by origin, all with one TLS identity. */
class Pools {
  readonly #byOrigin = new Map<string, Pool>()

  constructor(private readonly tls: Pool.Options['connect'] & object = {}) {}

  for(origin: string): Pool {
    // No cap on connections, because each open stream holds one. `httpCall` keeps the time.
    const make = () =>
      new Pool(origin, { connect: { ...this.tls, timeout: CONNECT_TIMEOUT_MS }, headersTimeout: 0, bodyTimeout: 0 })
    return entry(this.#byOrigin, origin, make)
  }

  /** `close` lets calls finish; `destroy` does not. */
  end(how: 'close' | 'destroy'): void {
    for (const pool of this.#byOrigin.values()) pool[how]().catch(() => {})
  }
}

/** A configured agent or MCP server: the only addresses to which calls are sent. */
export class Upstream {
  readonly url: URL
  readonly #limits

  constructor(
    readonly name: string,
    readonly config: UpstreamConfig,
    private readonly pools: Current<Pools>,
    maxReplyBytes: number,
  ) {
    this.url = new URL(config.url)
    this.#limits = { timeout: config.timeout, maxReplyBytes }
  }

  call(origin: string, request: HttpRequest, waiter: Waiter): Promise<HttpReply | Refusal> {
    return httpCall(this.pools.current.for(origin), request, this.#limits, waiter)
  }

  fetchJson(url: URL, headers: Headers): Promise<unknown> {
    return fetchJson(this.pools.current.for(url.origin), url, { headers: { ...this.config.headers, ...headers } })
  }
}

export async function openUpstreams(config: Config, watcher: ReloadWatcher): Promise<Map<string, Upstream>> {
  const plain = { current: new Pools() }
  const all = new Set<Current<Pools>>([plain])
  watcher.signal.addEventListener('abort', () => {
    for (const pools of all) pools.current.end('destroy')
  })
  const upstreams = new Map<string, Upstream>()
  for (const [name, upstream] of Object.entries(config.upstreams)) {
    const pools = upstream.tls ? await poolsWithTls(name, upstream.tls, watcher) : plain
    all.add(pools)
    upstreams.set(name, new Upstream(name, upstream, pools, config.limits.maxReplyBytes))
  }
  return upstreams
}

function poolsWithTls(name: string, paths: NonNullable<UpstreamConfig['tls']>, watcher: ReloadWatcher) {
  const given = Object.entries(paths).filter((option): option is [string, string] => option[1] !== undefined)
  let previous: Pools | undefined
  return keepLoaded(
    {
      what: `upstream ${name}`,
      read: () => readFiles(given.map(([, path]) => path)),
      build(files) {
        const options = given.map(([option], at) => [option, [Buffer.from(files[at]?.bytes ?? [])]])
        const pools = new Pools({ secureContext: createSecureContext(Object.fromEntries(options)) })
        previous?.end('close')
        previous = pools
        return pools
      },
    },
    watcher,
  )
}
