import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { Redis } from 'ioredis'
import type { Config } from '../config/schema.js'
import type { Log } from '../core/log.js'
import { serverNameOf } from '../core/net/address.js'
import { errorMessage } from '../core/text.js'
import { SCRIPTS, type Scripts } from './redis-scripts.js'
import {
  type Counter,
  type Found,
  idKey,
  type ListedTask,
  newestFirst,
  type OpenOptions,
  type OwnedId,
  type OwnerRecord,
  parseIdKey,
  STORE_FORMAT,
  type Store,
  StoreError,
  spend,
  type Transaction,
  unreadableFormat,
} from './store.js'

const TIMEOUT_MS = 1000
const PROBE_MS = 1000
/** Counters outlive their expiry by this much, since the server's clock may be ahead. */
const CLOCK_MARGIN_MS = 60_000
/** With any other value the server can forget what it has acknowledged. */
const DURABLE = { appendonly: 'yes', appendfsync: 'always', 'maxmemory-policy': 'noeviction' }

const lifetimeUntil = (expiresAt: number) => String(Math.max(Math.ceil(expiresAt - Date.now()), 0) + CLOCK_MARGIN_MS)

/** Valkey or Redis, shared by replicas. */
export class RedisStore implements Store {
  error: string | undefined = 'not connected yet'
  id = ''
  format = STORE_FORMAT
  readonly #redis: Redis & Scripts
  readonly #prefix: string
  #prober: NodeJS.Timeout | undefined
  #probing = false
  #connectionError: string | undefined

  /** Resolves even when the server is down: the gateway starts, and recovers by itself. */
  static async open(url: string, config: Config['store'], log: Log, options: OpenOptions): Promise<RedisStore> {
    const store = new RedisStore(url, config, log, options)
    await once(store.#redis, 'ready', { signal: AbortSignal.timeout(2 * TIMEOUT_MS) }).catch(() => {})
    await store.#probe()
    store.#prober = setInterval(() => store.#probe(), PROBE_MS).unref()
    return store
  }

  private constructor(
    url: string,
    { username, password, ca, cert, key, prefix }: Config['store'],
    private readonly log: Log,
    private readonly options: OpenOptions,
  ) {
    // Read for each new connection, so that they rotate without a restart.
    const tls = () => {
      const [caPem, certPem, keyPem] = [ca, cert, key].map((path) => (path ? readFileSync(path) : undefined))
      if (!url.startsWith('rediss:')) return undefined
      const servername = serverNameOf(new URL(url))
      return { servername, ca: caPem, allowPartialTrustChain: ca !== undefined, cert: certPem, key: keyPem }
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
      scripts: SCRIPTS,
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

  async get(owned: OwnedId): Promise<OwnerRecord | undefined> {
    const text = await this.#run(() => this.#redis.get(this.#recordKey(owned)))
    return text === null ? undefined : JSON.parse(text)
  }

  async claim(owned: OwnedId, record: OwnerRecord): Promise<OwnerRecord> {
    const keys = this.#keysOf(owned, record.owner)
    return JSON.parse(
      await this.#run(() =>
        this.#redis.claim(keys.length, ...keys, JSON.stringify(record), record.createdAt, owned.id),
      ),
    )
  }

  async update(owned: OwnedId, change: (record: OwnerRecord) => OwnerRecord): Promise<void> {
    const key = this.#recordKey(owned)
    let text = await this.#run(() => this.#redis.get(key))
    // Each turn means that another change has been stored, so someone always gets on.
    while (text !== null) {
      const [was, next] = [text, JSON.stringify(change(JSON.parse(text)))]
      text = next === was ? null : await this.#run(() => this.#redis.replace(1, key, was, next))
    }
  }

  async remove(owned: OwnedId, { owner, createdAt }: OwnerRecord): Promise<void> {
    const keys = this.#keysOf(owned, owner)
    await this.#run(() => this.#redis.remove(keys.length, ...keys, owner, createdAt, owned.id))
  }

  async tasksOf(agent: string, owner: string, limit: number, after?: ListedTask): Promise<ListedTask[]> {
    const key = this.#indexKey(agent, owner)
    const range = (newest: string | number, oldest: string | number, count: number) =>
      this.#run(() => this.#redis.zrevrangebyscore(key, newest, oldest, 'WITHSCORES', 'LIMIT', 0, count))
    const parts = after
      ? [range(after.createdAt, after.createdAt, -1), range(`(${after.createdAt}`, '-inf', limit)]
      : [range('+inf', '-inf', limit)]
    const words = (await Promise.all(parts)).flat()
    return words
      .flatMap((id, at) => (at % 2 === 0 ? { id, createdAt: Number(words[at + 1]) } : []))
      .filter((task) => !after || newestFirst(after, task) < 0)
      .slice(0, limit)
  }

  countTasks(agent: string, owner: string): Promise<number> {
    return this.#run(() => this.#redis.zcard(this.#indexKey(agent, owner)))
  }

  async unlist({ agent, id }: OwnedId, { owner }: OwnerRecord): Promise<void> {
    await this.#run(() => this.#redis.zrem(this.#indexKey(agent, owner), id))
  }

  async *entries(): AsyncGenerator<[OwnedId, OwnerRecord]> {
    for await (const [key, text] of this.#scan('holding')) yield [parseIdKey(key), JSON.parse(text)]
  }

  async transact({ flags, counter, writes }: Transaction): Promise<Found> {
    const claim = writes?.claim
    const keys = [
      ...[...flags, ...(writes?.raise ?? [])].map(this.#flagKey),
      ...(counter ? [this.#counterKey(counter)] : []),
      ...(claim ? [this.#recordKey(claim.id)] : []),
    ]
    const plan = {
      blocking: flags.map((flag) => writes?.unless.includes(flag) ?? false),
      raises: writes?.raise.length ?? 0,
      write: writes !== undefined,
      now: String(Date.now()),
      limit: counter?.limit,
      lifetime: counter && lifetimeUntil(counter.expiresAt),
      record: claim && JSON.stringify(claim.record),
      owners: claim?.owners,
    }
    const [count = 0, foreign, ...raised] = await this.#run(() =>
      this.#redis.transact(keys.length, ...keys, JSON.stringify(plan)),
    )
    return { raised: new Set(flags.filter((_, at) => raised[at] === 1)), count, claimedByOther: foreign === 1 }
  }

  async raise(flags: readonly string[], at: number, expiresAt?: number): Promise<boolean> {
    if (flags.length === 0) return false
    const lifetime = expiresAt === undefined ? [] : [lifetimeUntil(expiresAt)]
    return (await this.#run(() => this.#redis.raise(flags.length, ...flags.map(this.#flagKey), at, ...lifetime))) > 0
  }

  async *flags(): AsyncGenerator<[string, number]> {
    for await (const [flag, text] of this.#scan('flag')) yield [flag, Number(text)]
  }

  async removeFlag(flag: string): Promise<void> {
    await this.#run(() => this.#redis.del(this.#flagKey(flag)))
  }

  count(counter: Counter, limit: number): Promise<boolean> {
    return spend(this, counter, limit)
  }

  async *#scan(kind: 'holding' | 'flag'): AsyncGenerator<[key: string, text: string]> {
    const start = `${this.#prefix}${kind} `
    let cursor = '0'
    do {
      const [next, keys] = await this.#run(() => this.#redis.scan(cursor, 'MATCH', `${start}*`, 'COUNT', 1000))
      const texts = keys.length > 0 ? await this.#run(() => this.#redis.mget(keys)) : []
      for (const [at, key] of keys.entries()) {
        const text = texts[at]
        if (text) yield [key.slice(start.length), text]
      }
      cursor = next
    } while (cursor !== '0')
  }

  async close(): Promise<void> {
    clearInterval(this.#prober)
    this.#redis.removeAllListeners('close').disconnect()
  }

  #recordKey = (owned: OwnedId) => `${this.#prefix}holding ${idKey(owned)}`
  #indexKey = (agent: string, owner: string) => `${this.#prefix}tasks ${agent} ${owner}`
  #flagKey = (flag: string) => `${this.#prefix}flag ${flag}`
  #counterKey = ({ name, expiresAt }: Counter) => `${this.#prefix}counter ${expiresAt} ${name}`

  /** The record, and for a task its owner's index. */
  #keysOf(owned: OwnedId, owner: string): string[] {
    return [this.#recordKey(owned), ...(owned.kind === 'task' ? [this.#indexKey(owned.agent, owner)] : [])]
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
      const formatKey = `${this.#prefix}format`
      const format = await this.#redis.claim(1, formatKey, STORE_FORMAT)
      const unreadable = unreadableFormat(format)
      if (unreadable) throw new Error(`it has ${unreadable}`)
      if (Number(format) < STORE_FORMAT && !this.options.keepFormat) {
        await this.#redis.replace(1, formatKey, format, STORE_FORMAT)
      }
      if (this.options.keepFormat) this.format = Number(format)
      this.id = await this.#redis.claim(1, `${this.#prefix}id`, randomBytes(9).toString('base64url'))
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
        this.log('warn', 'the store may forget owners, ends and budgets', { setting: name, found, wanted })
    }
  }

  #setError(error: string | undefined): void {
    if (error && error !== this.error)
      this.log('error', 'the store is down, so calls that need it are refused', { error })
    if (!error && this.error) this.log('info', 'the store is up')
    this.error = error
  }
}
