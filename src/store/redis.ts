import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { Redis } from 'ioredis'
import type { Config } from '../config/schema.js'
import type { Log } from '../core/log.js'
import { errorMessage } from '../core/text.js'
import {
  type Counter,
  type Handle,
  type Holding,
  handleKey,
  parseHandleKey,
  STORE_FORMAT,
  type Store,
  StoreError,
} from './store.js'

const TIMEOUT_MS = 1000
const PROBE_MS = 1000
/** Counters outlive their expiry by this much, since the server's clock may be ahead. */
const CLOCK_MARGIN_MS = 60_000
/** With any other value the server can forget what it has acknowledged. */
const DURABLE = { appendonly: 'yes', appendfsync: 'always', 'maxmemory-policy': 'noeviction' }

const CLAIM = `
local standing = redis.call('GET', KEYS[1])
if standing then return standing end
redis.call('SET', KEYS[1], ARGV[1])
if KEYS[2] then redis.call('ZADD', KEYS[2], ARGV[2], ARGV[3]) end
return ARGV[1]`

const REMOVE = `
local standing = cjson.decode(redis.call('GET', KEYS[1]) or '{}')
if standing.owner ~= ARGV[1] or standing.createdAt ~= tonumber(ARGV[2]) then return 0 end
if KEYS[2] then redis.call('ZREM', KEYS[2], ARGV[3]) end
return redis.call('DEL', KEYS[1])`

const SPEND = `
if tonumber(redis.call('GET', KEYS[1]) or '0') >= tonumber(ARGV[1]) then return 0 end
redis.call('INCR', KEYS[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return 1`

interface Scripts {
  claim(keyCount: number, ...words: (string | number)[]): Promise<string>
  remove(keyCount: number, ...words: (string | number)[]): Promise<number>
  spend(key: string, limit: number, lifetime: number): Promise<number>
}

/** Valkey or Redis, shared by replicas. */
export class RedisStore implements Store {
  error: string | undefined = 'not connected yet'
  readonly #redis: Redis & Scripts
  readonly #prefix: string
  #prober: NodeJS.Timeout | undefined
  #probing = false
  #connectionError: string | undefined

  /** Resolves even when the server is down: the gateway starts, and recovers by itself. */
  static async open(url: string, config: Config['store'], log: Log): Promise<RedisStore> {
    const store = new RedisStore(url, config, log)
    await once(store.#redis, 'ready', { signal: AbortSignal.timeout(2 * TIMEOUT_MS) }).catch(() => {})
    await store.#probe()
    store.#prober = setInterval(() => store.#probe(), PROBE_MS).unref()
    return store
  }

  private constructor(
    url: string,
    { username, password, ca, cert, key, prefix }: Config['store'],
    private readonly log: Log,
  ) {
    // Read for each new connection, so that they rotate without a restart.
    const tls = () => {
      const [caPem, certPem, keyPem] = [ca, cert, key].map((path) => (path ? readFileSync(path) : undefined))
      return url.startsWith('rediss:') ? { ca: caPem, cert: certPem, key: keyPem } : undefined
    }
    this.#prefix = prefix
    this.#redis = new Redis(url, {
      username,
      password,
      tls: tls(),
      // A command fails at once rather than wait for the server, and is never sent twice.
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      maxRetriesPerRequest: 0,
      commandTimeout: TIMEOUT_MS,
      connectTimeout: 2 * TIMEOUT_MS,
      socketTimeout: 3 * TIMEOUT_MS,
      retryStrategy: (attempt) => Math.min(attempt * 100, 1000),
      // After a failover this address may lead to a replica.
      reconnectOnError: ({ message }) => message.includes('READONLY'),
      scripts: { claim: { lua: CLAIM }, remove: { lua: REMOVE }, spend: { lua: SPEND, numberOfKeys: 1 } },
    }) as Redis & Scripts
    this.#redis.on('error', (error) => {
      // A plain server lets a TLS handshake time out, which looks like a firewall.
      const hint = /ETIMEDOUT/.test(error.message) && url.startsWith('rediss:') ? ', or it does not speak TLS' : ''
      this.#connectionError = `${new URL(url).host}: ${errorMessage(error)}${hint}`
    })
    this.#redis.on('close', () => this.#setError(this.#connectionError ?? 'the connection was closed'))
    this.#redis.on('ready', () => {
      void this.#checkDurability()
      if (this.#prober) void this.#probe()
    })
    this.#redis.on('reconnecting', () => {
      try {
        this.#redis.options.tls = tls()
      } catch (error) {
        this.#connectionError = errorMessage(error)
      }
    })
  }

  async get(handle: Handle): Promise<Holding | undefined> {
    const text = await this.#run(() => this.#redis.get(this.#holdingKey(handle)))
    return text === null ? undefined : JSON.parse(text)
  }

  async claim(handle: Handle, holding: Holding): Promise<Holding> {
    const keys = this.#keysOf(handle, holding.owner)
    return JSON.parse(
      await this.#run(() =>
        this.#redis.claim(keys.length, ...keys, JSON.stringify(holding), holding.createdAt, handle.id),
      ),
    )
  }

  async amend(handle: Handle, holding: Holding): Promise<void> {
    await this.#run(() => this.#redis.set(this.#holdingKey(handle), JSON.stringify(holding), 'XX'))
  }

  async remove(handle: Handle, { owner, createdAt }: Holding): Promise<void> {
    const keys = this.#keysOf(handle, owner)
    await this.#run(() => this.#redis.remove(keys.length, ...keys, owner, createdAt, handle.id))
  }

  tasksOf(agent: string, owner: string, limit: number): Promise<string[]> {
    return this.#run(() => this.#redis.zrange(this.#indexKey(agent, owner), '0', String(limit - 1)))
  }

  async *entries(): AsyncGenerator<[Handle, Holding]> {
    const start = `${this.#prefix}holding `
    let cursor = '0'
    do {
      const [next, keys] = await this.#run(() => this.#redis.scan(cursor, 'MATCH', `${start}*`, 'COUNT', 1000))
      const texts = keys.length > 0 ? await this.#run(() => this.#redis.mget(keys)) : []
      for (const [at, key] of keys.entries()) {
        const text = texts[at]
        if (text) yield [parseHandleKey(key.slice(start.length)), JSON.parse(text)]
      }
      cursor = next
    } while (cursor !== '0')
  }

  async spend(counter: Counter, limit: number): Promise<boolean> {
    const lifetime = Math.max(Math.ceil(counter.expiresAt - Date.now()), 0) + CLOCK_MARGIN_MS
    return (await this.#run(() => this.#redis.spend(this.#counterKey(counter), limit, lifetime))) === 1
  }

  count(counter: Counter, limit: number): Promise<boolean> {
    return this.spend(counter, limit)
  }

  async spent(counter: Counter): Promise<number> {
    return Number(await this.#run(() => this.#redis.get(this.#counterKey(counter))))
  }

  async close(): Promise<void> {
    clearInterval(this.#prober)
    this.#redis.removeAllListeners('close').disconnect()
  }

  #holdingKey = (handle: Handle) => `${this.#prefix}holding ${handleKey(handle)}`
  #indexKey = (agent: string, owner: string) => `${this.#prefix}tasks ${agent} ${owner}`
  #counterKey = ({ name, expiresAt }: Counter) => `${this.#prefix}counter ${expiresAt} ${name}`

  /** The record, and for a task its owner's index. */
  #keysOf(handle: Handle, owner: string): string[] {
    return [this.#holdingKey(handle), ...(handle.kind === 'task' ? [this.#indexKey(handle.agent, owner)] : [])]
  }

  async #run<T>(command: () => Promise<T>): Promise<T> {
    if (this.error) throw new StoreError(this.error)
    return command().catch((error: unknown) => {
      throw new StoreError(errorMessage(error))
    })
  }

  /** Writes as well as reads, so that a full or read-only server counts as down. */
  async #probe(): Promise<void> {
    if (this.#probing) return
    this.#probing = true
    try {
      if (this.#redis.status !== 'ready') throw new Error(this.#connectionError ?? 'not connected')
      const format = await this.#redis.claim(1, `${this.#prefix}format`, STORE_FORMAT)
      if (format !== String(STORE_FORMAT))
        throw new Error(`it has store format ${format}, and this release reads format ${STORE_FORMAT}`)
      await this.#redis.set(`${this.#prefix}probe`, '', 'PX', 60_000)
      this.#connectionError = undefined
      this.#setError(undefined)
    } catch (error) {
      this.#setError(errorMessage(error))
    }
    this.#probing = false
  }

  async #checkDurability(): Promise<void> {
    for (const [name, wanted] of Object.entries(DURABLE)) {
      // Managed services often disable CONFIG.
      const found = Object.values(Object(await this.#redis.config('GET', name).catch(() => [wanted]))).at(-1)
      if (found !== wanted)
        this.log('warn', 'the store may forget owners and budgets', { setting: name, found, wanted })
    }
  }

  #setError(error: string | undefined): void {
    if (error && error !== this.error)
      this.log('error', 'the store is down, so calls that need it are refused', { error })
    if (!error && this.error) this.log('info', 'the store is up')
    this.error = error
  }
}
