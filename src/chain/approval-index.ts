// Which approval requests are open. The store cannot list its values, so a few of them list the others.
import { sha256 } from '../core/text.js'
import { StoreError } from '../store/store.js'
import type { Values } from '../store/values.js'

const SHARDS = 8
const MAX_TRIES = 50

export interface Listed {
  readonly id: string
  /** Names the request's record. */
  readonly key: string
  /** Digests of whom it counts against: the caller for one origin, and the caller for one tenant. */
  readonly owner: string
  readonly account: string
  readonly createdAt: number
  readonly expiresAt: number
  /** When to try `notify` next. Absent once it has been told. */
  readonly notifyAt?: number | undefined
}

const shardName = (number: number) => `approval-index ${number}`
/** One account's requests are in one value, so that its cap is exact across replicas. */
const shardOf = (account: string) => shardName(sha256(account).charCodeAt(0) % SHARDS)

function unexpired(text = '[]'): Listed[] {
  const now = Date.now()
  return (JSON.parse(text) as Listed[]).filter(({ expiresAt }) => expiresAt > now)
}

/** It sorts in the order of the requests' age. */
export const placeOf = ({ createdAt, id }: Listed) => `${String(createdAt).padStart(15, '0')}.${id}`

export class ApprovalIndex {
  /** This process changes a value one step at a time, so only other replicas can make a step fail. */
  readonly #turns = new Map<string, Promise<unknown>>()

  constructor(private readonly values: Values) {}

  /** Oldest first. */
  async all(): Promise<Listed[]> {
    const shards = await Promise.all(Array.from({ length: SHARDS }, (_, at) => this.values.get(shardName(at))))
    return shards.flatMap((shard) => unexpired(shard?.text)).sort((a, b) => (placeOf(a) < placeOf(b) ? -1 : 1))
  }

  /** Resolves to false if `hasRoom` does not hold for the account's other requests. */
  add(entry: Listed, hasRoom: (others: readonly Listed[]) => boolean): Promise<boolean> {
    let isListed = false
    const change = (entries: readonly Listed[]) => {
      isListed = entries.some(({ id }) => id === entry.id)
      if (isListed) return undefined
      return hasRoom(entries.filter(({ account }) => account === entry.account)) ? [...entries, entry] : undefined
    }
    return this.#change(entry.account, change).then((changed) => changed || isListed)
  }

  async remove({ id, account }: Pick<Listed, 'id' | 'account'>): Promise<void> {
    await this.#change(account, (entries) => entries.filter((entry) => entry.id !== id))
  }

  /** Resolves to false if the entry has gone, or its time is no longer the one that was read. */
  moveNotifyAt(read: Listed, notifyAt: number | undefined): Promise<boolean> {
    return this.#change(read.account, (entries) => {
      const at = entries.findIndex((entry) => entry.id === read.id && entry.notifyAt === read.notifyAt)
      return at === -1 ? undefined : entries.with(at, { ...read, notifyAt })
    })
  }

  #change(account: string, change: (entries: readonly Listed[]) => Listed[] | undefined): Promise<boolean> {
    const name = shardOf(account)
    const step = async () => {
      for (let tries = 0; tries < MAX_TRIES; tries++) {
        const before = await this.values.get(name)
        const entries = change(unexpired(before?.text))
        if (!entries) return false
        const expiresAt = entries.reduce((latest, entry) => Math.max(latest, entry.expiresAt), 0)
        const after = entries.length > 0 ? { text: JSON.stringify(entries), expiresAt } : undefined
        if (await this.values.compareAndSet(name, before?.text, after)) return true
      }
      throw new StoreError('the list of approval requests keeps changing')
    }
    const turn = (this.#turns.get(name) ?? Promise.resolve()).then(step, step)
    this.#turns.set(name, turn)
    return turn
  }
}
