import { isIP } from 'node:net'
import type { SecureContextOptions } from 'node:tls'
import { Agent, type Dispatcher, EnvHttpProxyAgent, errors, Pool } from 'undici'
import { entry } from '../collections.js'
import { addressMatcher, isAddressRange, isLoopback, unbracket } from './address.js'
import { fetchJson, type JsonRequest } from './fetch-json.js'

/** A request cannot be aborted until its tunnel is open, so the proxy needs a time limit of its own. */
const TUNNEL_TIMEOUT_MS = 5000

const variable = (name: string) => process.env[name.toLowerCase()] || process.env[name] || ''

/** Dispatchers that follow HTTPS_PROXY, HTTP_PROXY and NO_PROXY. */
export class ProxyRouter {
  /** By the variable that names their proxy. The direct one has none. */
  readonly #dispatchers = new Map<string, Dispatcher>()

  /** `tls` is for the servers at the far end, and not for the proxy. */
  constructor(private readonly tls: SecureContextOptions = {}) {}

  async fetchJson(url: URL, request?: JsonRequest): Promise<unknown> {
    return fetchJson(this.dispatcherFor(url), url, request).catch((error) => {
      throw error instanceof errors.HeadersTimeoutError
        ? new Error(`the proxy opened no tunnel to ${url.host} in time`)
        : error
    })
  }

  dispatcherFor(url: URL): Dispatcher {
    const name = url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY'
    if (!variable(name) || isExempt(url.hostname)) {
      return entry(this.#dispatchers, '', () => new Agent({ connect: this.tls }))
    }
    return entry(this.#dispatchers, name, () => {
      const proxy = proxyUrl(name)
      return new EnvHttpProxyAgent({
        httpProxy: proxy,
        httpsProxy: proxy,
        noProxy: variable('NO_PROXY'),
        connect: this.tls,
        // Proxies commonly refuse CONNECT to any port but 443.
        proxyTunnel: false,
        clientFactory: (origin, options) => new Pool(origin, { ...options, headersTimeout: TUNNEL_TIMEOUT_MS }),
      })
    })
  }

  async destroy(): Promise<void> {
    await Promise.allSettled([...this.#dispatchers.values()].map((dispatcher) => dispatcher.destroy()))
  }
}

/** What undici's reading of NO_PROXY lacks: loopback, ranges, bare IPv6 addresses, and `*` within a list. */
function isExempt(hostname: string): boolean {
  const entries = variable('NO_PROXY').split(/[,\s]+/)
  const host = unbracket(hostname)
  if (isLoopback(host) || entries.includes('*')) return true
  return isIP(host) !== 0 && addressMatcher(entries.filter(isAddressRange))(host)
}

/** The value may hold a password, so no error repeats it. */
function proxyUrl(name: string): string {
  const written = variable(name)
  const url = URL.parse(written.includes('://') ? written : `http://${written}`)
  // An unescaped / ? or # in a password would make a host of the user's name.
  if (url && /^https?:\/\/(?:[^/?#%]|%[0-9a-f]{2})+\/$/i.test(url.href)) return url.href
  throw new Error(`${name} is not a proxy's URL: write http://host:port, and percent-encode any user and password`)
}
