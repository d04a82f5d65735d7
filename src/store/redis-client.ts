// The three ways to reach a primary: directly, through Sentinels, or in a Cluster.
import { readFileSync } from 'node:fs'
import { type ConnectionOptions, checkServerIdentity } from 'node:tls'
import { Cluster, Command, Redis } from 'ioredis'
import type { Config } from '../config/schema.js'
import { serverNameOf } from '../core/net/address.js'
import { SCRIPTS, type Scripts } from './redis-scripts.js'
import { limitWaits, TIMEOUT_MS } from './redis-timeouts.js'

export interface RedisClient {
  readonly redis: (Redis | Cluster) & Scripts
  /** Starts every key. */
  readonly prefix: string
  /** The connection that holds the keys, for commands that name none. */
  primary(): Redis
  /** Looks again for the primary, which may have moved. */
  relocate(): void
  /** So that certificates rotate without a restart. */
  rereadCertificates(): void
}

const backOff = (attempt: number) => Math.min(attempt * 100, 1000)
const hostOf = ({ hostname }: URL) => hostname.replace(/^\[|\]$/g, '')

export function createClient(address: string, config: Config['store']): RedisClient {
  const { sentinel, cluster, nodes = [], prefix } = config
  const url = new URL(address)
  const tls = url.protocol === 'rediss:' ? namesFor(url, Boolean(sentinel || cluster)) : undefined
  const rereadCertificates = () => {
    const [ca, cert, key] = [config.ca, config.cert, config.key].map((path) => (path ? readFileSync(path) : undefined))
    if (tls) Object.assign(tls, { ca, allowPartialTrustChain: ca !== undefined, cert, key })
  }
  rereadCertificates()
  const connection = {
    username: config.username,
    password: config.password,
    tls,
    // A command fails at once rather than wait for the server, and is never sent twice.
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    connectTimeout: 2 * TIMEOUT_MS,
  }
  const common = { enableOfflineQueue: false, scripts: SCRIPTS }
  const seeds = [url, ...nodes.map((node) => new URL(`redis://${node}`))].map((seed) => ({
    host: hostOf(seed),
    port: Number(seed.port) || (sentinel ? 26379 : 6379),
  }))
  const login = () => ({
    username: decodeURIComponent(url.username) || config.username,
    password: decodeURIComponent(url.password) || config.password,
  })

  if (cluster) {
    const redis = new Cluster(seeds, {
      ...common,
      redisOptions: { ...connection, ...login() },
      clusterRetryStrategy: backOff,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      // Names stay names, for their certificates.
      dnsLookup: (name, found) => found(null, name),
    }) as Cluster & Scripts
    redis.on('+node', limitWaits)
    // One hash tag puts every key in one slot, since a chain's step reads and writes many at once.
    const tagged = `${prefix}{store}:`
    const slot = new Command('get', [tagged]).getSlot() ?? 0
    const primary = () => {
      const holder = redis.slots[slot]?.[0]
      const node = redis.nodes().find(({ options }) => `${options.host}:${options.port}` === holder)
      if (!node) throw new Error(`the Cluster's node ${holder ?? `for slot ${slot}`} cannot be reached`)
      return node
    }
    const relocate = () => void (redis.status === 'ready' && redis.refreshSlotsCache())
    return { redis, prefix: tagged, primary, relocate, rereadCertificates }
  }

  const single = { ...connection, ...common, retryStrategy: backOff }
  const redis = (
    sentinel
      ? new Redis({
          ...single,
          ...login(),
          db: Number(url.pathname.slice(1)),
          sentinels: seeds,
          name: sentinel.name,
          sentinelUsername: sentinel.username,
          sentinelPassword: sentinel.password,
          sentinelTLS: tls,
          enableTLSForSentinelMode: tls !== undefined,
          sentinelCommandTimeout: TIMEOUT_MS,
          sentinelRetryStrategy: backOff,
          sentinelReconnectStrategy: backOff,
          failoverDetector: true,
        })
      : new Redis(address, single)
  ) as Redis & Scripts
  limitWaits(redis)
  const relocate = () => void (redis.status === 'ready' && redis.disconnect(true))
  return { redis, prefix, primary: () => redis, relocate, rereadCertificates }
}

/** Nodes often announce an IP address and share the certificate of the name in `url`, so either will do. */
function namesFor(url: URL, discovers: boolean): ConnectionOptions {
  if (!discovers) return { servername: serverNameOf(url) }
  return {
    checkServerIdentity: (host, cert) => checkServerIdentity(hostOf(url), cert) && checkServerIdentity(host, cert),
  }
}
