import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import type { Redis } from 'ioredis'
import type { Config } from '../config/schema.js'
import type { Log } from '../core/log.js'
import { errorMessage } from '../core/text.js'
import { StoreIdentity } from './identity.js'
import { createClient, type RedisClient } from './redis-client.js'
import { Replication } from './redis-replication.js'
import { CHANGED, type Guarded } from './redis-scripts.js'
import {
  checkPersistence,
  hasLiveReplica,
  IS_CLUSTER,
  IS_REPLICA,
  parseInfo,
  type ServerInfo,
  warnIfForgetful,
  wrongKind,
} from './redis-server.js'
import { TIMEOUT_MS } from './redis-timeouts.js'
import { type OpenOptions, STORE_FORMAT, StoreError, unreadableFormat } from './store.js'

const PROBE_MS = 1000
const FULL = 'it has reached `maxmemory`: raise that, or set or shorten `retention`'

/** One call of a guarded script. */
export interface Step {
  readonly keys: readonly string[]
  readonly words: readonly (string | number)[]
  /** A replica must have it before it counts, and its loss ends the chains. */
  readonly durable: boolean
}

/** The connection to a shared store: whether it is up, whether it has room, and whether it still has its data. */
export class RedisLink {
  error: string | undefined = 'not connected yet'
  full: string | undefined
  format = STORE_FORMAT
  readonly client: RedisClient
  readonly identity: StoreIdentity
  readonly #replication: Replication | undefined
  /** Holds the number of this process's latest write. A store with a lower one than it confirmed has gone back. */
  readonly #writerKey: string
  #written = 0
  #confirmed = 0
  #info: ServerInfo = new Map()
  #hasEvicted = false
  #prober: NodeJS.Timeout | undefined
  #probing: Promise<void> | undefined
  #connectionError: string | undefined
  #closed = false

  constructor(
    url: string,
    private readonly config: Config['store'],
    private readonly log: Log,
    private readonly options: OpenOptions,
  ) {
    const { host, pathname } = new URL(url)
    const { sentinel, cluster, prefix } = config
    this.client = createClient(url, config)
    this.identity = new StoreIdentity([options.publicUrl, sentinel?.name ?? host, pathname, prefix], log)
    this.#replication = sentinel || cluster ? new Replication(log) : undefined
    this.#writerKey = `${this.client.prefix}writer ${randomBytes(9).toString('base64url')}`
    const { redis } = this.client
    redis.on('error', (error: Error & { lastNodeError?: Error }) => {
      const cause = causeOf(error.lastNodeError ?? error)
      // A plain server lets a TLS handshake time out, which looks like a firewall.
      const hint = /ETIMEDOUT/.test(cause) && url.startsWith('rediss:') ? ', or it does not speak TLS' : ''
      const isUnnamed = sentinel && cause.includes('No such master')
      // The pause differs from try to try, and would make each a new line in the log.
      const said = isUnnamed
        ? `no Sentinel knows a primary named ${sentinel.name}`
        : cause.replace(/ Retrying.*?ms\./, '')
      // The client does not say whether a Sentinel or the primary has refused.
      const isLogin = sentinel && /NOAUTH|WRONGPASS/.test(cause)
      const which = isLogin ? ' (from this Sentinel or its primary: check `sentinel.password` and `password`)' : ''
      this.#connectionError = `${host}: ${said}${hint}${which}`
    })
    redis.on('close', () => this.#setError(this.#connectionError ?? this.error ?? 'the connection was closed'))
    redis.on('ready', () => this.#prober && void this.#probe())
    redis.on('reconnecting', () => this.#rereadCertificates())
  }

  /** Resolves even when the server is down: the gateway starts, and recovers by itself. */
  async start(): Promise<void> {
    await once(this.client.redis, 'ready', { signal: AbortSignal.timeout(2 * TIMEOUT_MS) }).catch(() => {})
    await this.#probe()
    this.#prober = setInterval(() => {
      // After a failover the same address may lead to the new primary.
      if (this.error === IS_REPLICA || (this.error && this.config.cluster)) this.client.relocate()
      if (this.error) this.#rereadCertificates()
      void this.#probe()
    }, PROBE_MS).unref()
  }

  async close(): Promise<void> {
    clearInterval(this.#prober)
    if (this.#written > 0 && !this.error) await this.client.redis.del(this.#writerKey).catch(() => {})
    this.#closed = true
    this.client.redis.disconnect()
  }

  async run<T>(command: () => Promise<T>): Promise<T> {
    if (this.error) throw new StoreError(this.error)
    return command().catch((error: unknown) => {
      throw this.#failure(error)
    })
  }

  /** Runs a script on the data that this process knows. If the store has other data, `plan` is asked again. */
  async step<Name extends keyof Guarded>(name: Name, plan: () => Step): Promise<Guarded[Name]> {
    const { redis, prefix, primary } = this.client
    for (let tries = 1; ; tries++) {
      if (this.error) throw new StoreError(this.error)
      const { keys, words, durable } = plan()
      const { id } = this.identity
      const number = ++this.#written
      try {
        const guard = [id, this.#confirmed, number]
        const reply = await redis[name](keys.length + 2, ...keys, `${prefix}id`, this.#writerKey, ...words, ...guard)
        if (durable && this.#replication) await this.#replication.confirm(primary())
        if (durable && id === this.identity.id) this.#confirmed = Math.max(this.#confirmed, number)
        return reply as Guarded[Name]
      } catch (error) {
        if (!causeOf(error).includes(CHANGED) || tries === 3) throw this.#failure(error)
      }
      await this.#probe()
    }
  }

  /** The names and texts of one kind of key. */
  async *scan(kind: 'holding' | 'flag' | 'sum', under = ''): AsyncGenerator<[name: string, text: string]> {
    const start = `${this.client.prefix}${kind} `
    const pages = this.pages((server, cursor) => server.scan(cursor, 'MATCH', `${start}${under}*`, 'COUNT', 1000))
    for await (const keys of pages) {
      const texts = keys.length > 0 ? await this.run(() => this.client.redis.mget(keys)) : []
      for (const [at, key] of keys.entries()) {
        const text = texts[at]
        if (text) yield [key.slice(start.length), text]
      }
    }
  }

  /** Follows the cursor of a SCAN or its like. */
  async *pages(read: (server: Redis, cursor: string) => Promise<[string, string[]]>): AsyncGenerator<string[]> {
    const { primary } = this.client
    let socket: unknown
    let cursor = '0'
    do {
      const [next, words] = await this.run(async () => {
        // A cursor means nothing to another server.
        socket ??= primary().stream
        if (primary().stream !== socket) throw new Error('the connection changed while its keys were being read')
        return read(primary(), cursor)
      })
      yield words
      cursor = next
    } while (cursor !== '0')
  }

  #failure(error: unknown): StoreError {
    const cause = causeOf(error)
    if (!isOutOfMemory(cause)) {
      void this.#probe()
      return new StoreError(cause)
    }
    this.#setFull(FULL)
    return new StoreError(FULL, 'full')
  }

  #probe(): Promise<void> {
    this.#probing ??= this.#examine()
      .then(
        () => {
          this.#connectionError = undefined
          this.#setError(undefined)
        },
        (error: unknown) => {
          // For a user who may not ask for INFO.
          const cause = causeOf(error)
          const isCluster = !this.config.cluster && /^(CROSSSLOT|MOVED|CLUSTERDOWN)/.test(cause)
          this.#setError(isCluster ? IS_CLUSTER : cause.includes('READONLY') ? IS_REPLICA : cause)
        },
      )
      .finally(() => {
        this.#probing = undefined
      })
    return this.#probing
  }

  async #examine(): Promise<void> {
    const { redis, prefix } = this.client
    if (redis.status !== 'ready') throw new Error(this.#connectionError ?? this.error ?? 'not connected')
    await this.#readInfo()
    const confirmed = this.#confirmed
    const [format, id, written] = await redis.mget(`${prefix}format`, `${prefix}id`, this.#writerKey)
    await this.#settleFormat(format)
    await this.#settleId(id, Number(written) < confirmed)
    const { homes } = this.identity
    for (const home of await redis.enrol(3, `${prefix}homes`, `${prefix}probe`, this.#writerKey, ...homes))
      homes.add(home)
    try {
      await redis.set(`${prefix}probe`, '', 'PX', 60_000)
      this.#setFull(undefined)
    } catch (error) {
      if (!isOutOfMemory(causeOf(error))) throw error
      this.#setFull(FULL)
    }
  }

  async #readInfo(): Promise<void> {
    const server = this.client.primary()
    const text = await server.info().catch((error: unknown) => {
      // Only replication cannot do without it.
      if (this.#replication || !/NOPERM|unknown command/.test(causeOf(error))) throw error
      return ''
    })
    const info = parseInfo(text)
    const wrong = wrongKind(info, this.config.cluster)
    if (wrong) throw new Error(wrong)
    const before = this.#info
    this.#info = info
    const changed = (name: string) => info.get(name) !== before.get(name)
    if (changed('run_id')) void checkPersistence(server, this.log)
    else if (Number(info.get('evicted_keys')) > Number(before.get('evicted_keys'))) this.#hasEvicted = true
    if (changed('maxmemory_policy')) warnIfForgetful(this.log, 'maxmemory-policy', info.get('maxmemory_policy'))
    this.#replication?.observe(hasLiveReplica(info), changed('run_id'))
  }

  async #settleFormat(found: string | null | undefined): Promise<void> {
    const swap = (from: string) => this.client.redis.swap(1, `${this.client.prefix}format`, from, STORE_FORMAT)
    const format = found ?? (await swap(''))
    const unreadable = unreadableFormat(format)
    if (unreadable) throw new Error(`it has ${unreadable}`)
    if (this.options.keepFormat) this.format = Number(format)
    else if (Number(format) < STORE_FORMAT) await swap(format)
  }

  /** A store that has lost anything gets a new id, by which every other gateway learns of it. */
  async #settleId(found: string | null | undefined, lacksWrites: boolean): Promise<void> {
    const { identity, client } = this
    let loss: string | undefined
    if (!found) loss = 'it came back empty'
    else if (found === identity.id ? lacksWrites : identity.isOutdated(found))
      loss = 'it lacks writes that it had confirmed'
    else if (found === identity.id && this.#hasEvicted) loss = 'it has evicted keys: set `maxmemory-policy noeviction`'
    const id = found && !loss ? found : await client.redis.swap(1, `${client.prefix}id`, found ?? '', identity.newId())
    if (id !== identity.id) this.#confirmed = 0
    this.#hasEvicted = false
    identity.adopt(id, loss ?? 'another gateway found it empty or behind')
  }

  #rereadCertificates(): void {
    try {
      this.client.rereadCertificates()
    } catch (error) {
      this.#connectionError = causeOf(error)
    }
  }

  #setError(error: string | undefined): void {
    if (this.#closed) return
    if (error && error !== this.error)
      this.log('error', 'the store is down, so calls that need it are refused', { error })
    if (!error && this.error) this.log('info', 'the store is up')
    this.error = error
  }

  #setFull(full: string | undefined): void {
    if (full && !this.full)
      this.log('error', 'the store is full, so new tasks and sessions are refused', { error: full })
    if (!full && this.full) this.log('info', 'the store has room again')
    this.full = full
  }
}

/** A server quotes the arguments of a command that it does not know, and those of AUTH are the login. */
const causeOf = (error: unknown) => errorMessage(error).replace(/,? with args beginning with.*/s, '')

const isOutOfMemory = (message: string) => message.includes('OOM command not allowed')
