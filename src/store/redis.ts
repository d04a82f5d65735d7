import type { Config } from '../config/schema.js'
import type { Log } from '../core/log.js'
import { parseFlag } from './cutoffs.js'
import { lastUseOf } from './last-use.js'
import { RedisLink } from './redis-link.js'
import { parseMarks, plannedBearer, RedisMarks } from './redis-marks.js'
import { lifetimeUntil } from './redis-scripts.js'
import { parseSum, RedisSums } from './redis-sums.js'
import { RedisValues } from './redis-values.js'
import {
  type Counter,
  type Flag,
  type Found,
  idKey,
  type ListedTask,
  LONGEST_USE_INTERVAL_MS,
  newestFirst,
  type OpenOptions,
  type OwnedId,
  type OwnerRecord,
  parseIdKey,
  type Store,
  type Transaction,
} from './store.js'

/** Valkey or Redis, shared by replicas. */
export class RedisStore implements Store {
  readonly isShared = true
  useInterval = LONGEST_USE_INTERVAL_MS
  readonly values: RedisValues
  readonly bearers: RedisMarks
  readonly sums: RedisSums
  readonly #link: RedisLink
  readonly #redis: RedisLink['client']['redis']
  readonly #prefix: string

  static async open(url: string, config: Config['store'], log: Log, options: OpenOptions): Promise<RedisStore> {
    const link = new RedisLink(url, config, log, options)
    await link.start()
    return new RedisStore(link)
  }

  private constructor(link: RedisLink) {
    this.#link = link
    this.values = new RedisValues(link)
    this.bearers = new RedisMarks(link)
    this.sums = new RedisSums(link)
    this.#redis = link.client.redis
    this.#prefix = link.client.prefix
  }

  get error() {
    return this.#link.error
  }

  get full() {
    return this.#link.full
  }

  get format() {
    return this.#link.format
  }

  get id() {
    return this.#link.identity.id
  }

  get identity() {
    return this.#link.identity
  }

  async get(owned: OwnedId): Promise<OwnerRecord | undefined> {
    const text = await this.#link.run(() => this.#redis.get(this.#recordKey(owned)))
    return text === null ? undefined : JSON.parse(text)
  }

  async claim(owned: OwnedId, record: OwnerRecord): Promise<OwnerRecord> {
    const keys = this.#keysOf(owned, record.owner)
    const words = [JSON.stringify(record), record.createdAt, owned.id]
    return JSON.parse(await this.#link.step('claim', () => ({ keys, words, durable: true })))
  }

  async update(owned: OwnedId, change: (record: OwnerRecord) => OwnerRecord): Promise<void> {
    const key = this.#recordKey(owned)
    let text = await this.#link.run(() => this.#redis.get(key))
    // Each turn means that another change has been stored, so someone always gets on.
    while (text !== null) {
      const words = [text, JSON.stringify(change(JSON.parse(text)))]
      if (words[1] === text) return
      text = await this.#link.step('replace', () => ({ keys: [key], words, durable: true }))
    }
  }

  async remove(owned: OwnedId, record: OwnerRecord): Promise<void> {
    const keys = this.#keysOf(owned, record.owner)
    const words = [record.owner, lastUseOf(record), owned.id]
    await this.#link.step('remove', () => ({ keys, words, durable: false }))
  }

  async tasksOf(agent: string, owner: string, limit: number, after?: ListedTask): Promise<ListedTask[]> {
    const key = this.#indexKey(agent, owner)
    const range = (newest: string | number, oldest: string | number, count: number) =>
      this.#link.run(() => this.#redis.zrevrangebyscore(key, newest, oldest, 'WITHSCORES', 'LIMIT', 0, count))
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
    return this.#link.run(() => this.#redis.zcard(this.#indexKey(agent, owner)))
  }

  async unlist({ agent, id }: OwnedId, { owner }: OwnerRecord): Promise<void> {
    await this.#link.run(() => this.#redis.zrem(this.#indexKey(agent, owner), id))
  }

  async *entries(kind?: OwnedId['kind']): AsyncGenerator<[OwnedId, OwnerRecord]> {
    for await (const [key, text] of this.#link.scan('holding', kind && `${kind} `))
      yield [parseIdKey(key), JSON.parse(text)]
  }

  transact(transaction: Transaction): Promise<Found> {
    return this.#transact(transaction, true)
  }

  async #transact(transaction: Transaction, durable: boolean): Promise<Found> {
    const { flags, counter, bearers, sums, writes, chain, needsRoom } = transaction
    const marking = writes?.marking
    const claim = writes?.claim
    const asked = flags.map(parseFlag)
    const keys = [
      ...[...asked.map(([flag]) => flag), ...(writes?.raise ?? [])].map(this.#flagKey),
      ...(counter ? [this.#counterKey(counter)] : []),
      ...(claim ? [this.#recordKey(claim.id)] : []),
    ]
    let lost = false
    const [count, foreign, raised, marks, amounts, usedUp, written] = await this.#link.step('transact', () => {
      lost = chain !== undefined && this.identity.hasLost(chain)
      const write = writes !== undefined && (!lost || writes.despiteLoss === true)
      const plan = {
        blocking: flags.map((flag) => writes?.unless.includes(flag) ?? false),
        seen: asked.map(([, seen]) => seen ?? false),
        raises: writes?.raise.length ?? 0,
        write,
        needsRoom,
        now: String(Date.now()),
        limit: counter?.limit,
        lifetime: counter && lifetimeUntil(counter.expiresAt),
        record: claim && JSON.stringify(claim.record),
        owners: claim?.owners,
        prefix: this.#prefix,
        bearers,
        sums,
        unlessMarked: writes?.unlessMarked,
        add: writes?.add?.map((one) => ({
          ...one,
          expiresAt: String(one.expiresAt),
          lifetime: lifetimeUntil(one.expiresAt),
        })),
        use: writes?.use,
        marking: marking && {
          ...marking,
          bearer: plannedBearer(marking.bearer),
          recent: marking.recent && plannedBearer(marking.recent),
        },
        decision: writes?.decision ?? '',
      }
      return { keys, words: [JSON.stringify(plan)], durable: durable && write }
    })
    if (lost) this.identity.noteLostChain()
    return {
      raised: new Set(flags.filter((_, at) => raised[at] === 1)),
      count,
      claimedByOther: foreign === 1,
      lost,
      marks: marks.map(parseMarks),
      sums: amounts.map((text) => (text ? parseSum(text) : undefined)),
      usedUp: usedUp === 1,
      written: written === 1,
    }
  }

  async raise(flags: readonly string[], at: number, expiresAt?: number): Promise<boolean> {
    if (flags.length === 0) return false
    const words = expiresAt === undefined ? [at] : [`${at} ${expiresAt}`, lifetimeUntil(expiresAt)]
    return (await this.#link.step('raise', () => ({ keys: flags.map(this.#flagKey), words, durable: true }))) > 0
  }

  async *flags(): AsyncGenerator<Flag> {
    for await (const [flag, text] of this.#link.scan('flag')) yield [flag, ...text.split(' ').map(Number)] as Flag
  }

  async renewFlag(flag: string, at: number): Promise<void> {
    await this.#link.step('renew', () => ({ keys: [this.#flagKey(flag)], words: [at], durable: false }))
  }

  async cutoff(flag: string): Promise<number> {
    return Number(await this.#link.run(() => this.#redis.get(this.#flagKey(flag))))
  }

  async advanceCutoff(flag: string, at: number): Promise<void> {
    await this.#link.step('advance', () => ({ keys: [this.#flagKey(flag)], words: [at], durable: true }))
  }

  async removeFlag(flag: string): Promise<void> {
    await this.#link.run(() => this.#redis.del(this.#flagKey(flag)))
  }

  async count(counter: Counter, limit: number): Promise<boolean> {
    const adding = { flags: [], counter: { ...counter, limit }, writes: { unless: [], raise: [] } }
    return (await this.#transact(adding, false)).count < limit
  }

  close(): Promise<void> {
    return this.#link.close()
  }

  #recordKey = (owned: OwnedId) => `${this.#prefix}holding ${idKey(owned)}`
  #indexKey = (agent: string, owner: string) => `${this.#prefix}tasks ${agent} ${owner}`
  #flagKey = (flag: string) => `${this.#prefix}flag ${flag}`
  #counterKey = ({ name, expiresAt }: Counter) => `${this.#prefix}counter ${expiresAt} ${name}`

  /** The record, and for a task its owner's index. */
  #keysOf(owned: OwnedId, owner: string): string[] {
    return [this.#recordKey(owned), ...(owned.kind === 'task' ? [this.#indexKey(owned.agent, owner)] : [])]
  }
}
