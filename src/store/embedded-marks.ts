import { setImmediate as breathe } from 'node:timers/promises'
import type { Database, RootDatabase } from 'lmdb'
import { walk } from './embedded-tables.js'
import { type Bearer, type Bearers, type Marking, type Marks, markIn, type StoredBearer } from './marks.js'

const WALK_BATCH = 1000

/** `read` and `apply` are parts of the store's transaction. */
export class EmbeddedMarks implements Bearers {
  readonly #bearers: Database<{ until: number; marks: Marks }, string>
  readonly #followers: Database<true, [bearer: string, follower: string]>

  constructor(
    root: RootDatabase,
    private readonly atomically: <T>(step: () => T) => Promise<T>,
  ) {
    this.#bearers = root.openDB({ name: 'bearers' })
    this.#followers = root.openDB({ name: 'followers' })
  }

  read(bearer: string): Marks {
    return this.#bearers.get(bearer)?.marks ?? {}
  }

  apply({ bearer, set, from, to, recent }: Marking, decision: string): void {
    const { name, until } = bearer
    const at = Date.now()
    const own: Marks = Object.fromEntries(set.map((mark) => [mark, { decision, at }]))
    const standing = this.#bearers.get(name)
    const marks: Marks = Object.assign({}, own, ...from.map((one) => this.read(one)), standing?.marks)
    // Most calls leave their chain as it stands.
    const stands = standing && standing.until >= until && set.every((mark) => markIn(standing.marks, mark))
    if (!stands || from.length + to.length > 0) {
      for (const one of [name, ...from, ...to]) this.#write({ name: one, until }, {})
      for (const source of from) this.#follow(source, name)
      for (const follower of to) this.#follow(name, follower)
      this.#spread([name, ...to], marks)
    }
    const borne = Object.entries({ ...marks, ...own }).map(([mark, one]) => [mark, { ...one, at }])
    if (recent && borne.length > 0) this.#write(recent, Object.fromEntries(borne))
  }

  async *entries(): AsyncGenerator<StoredBearer> {
    for (const [key, value] of walk(this.#bearers)) yield { name: key, ...value, followers: this.#followersOf(key) }
  }

  async *due(time: number): AsyncGenerator<Bearer> {
    let seen = 0
    for (const [key, value] of walk(this.#bearers)) {
      if (value.until < time) yield { name: key, until: value.until }
      if (++seen % WALK_BATCH === 0) await breathe()
    }
  }

  merge({ name, until, marks, followers }: StoredBearer): Promise<void> {
    return this.atomically(() => {
      for (const one of [name, ...followers]) this.#write({ name: one, until }, {})
      for (const follower of followers) this.#follow(name, follower)
      const standing = this.read(name)
      const later = Object.entries(marks).filter(([mark, { at }]) => at > (markIn(standing, mark)?.at ?? -1))
      this.#write({ name, until }, Object.fromEntries(later))
      this.#spread(this.#followersOf(name), this.read(name))
    })
  }

  renew(bearer: Bearer): Promise<void> {
    return this.atomically(() => {
      this.#write(bearer, {})
      for (const follower of this.#followersOf(bearer.name))
        if (!this.#bearers.doesExist(follower)) this.#followers.remove([bearer.name, follower])
    })
  }

  remove({ name, until }: Bearer): Promise<void> {
    return this.atomically(() => {
      if (this.#bearers.get(name)?.until !== until) return
      this.#bearers.remove(name)
      for (const follower of this.#followersOf(name)) this.#followers.remove([name, follower])
    })
  }

  /** It stops at a bearer that has them all, since its followers have them too. */
  #spread(first: readonly string[], marks: Marks): void {
    const waiting = [...first]
    for (const name of waiting) {
      const standing = this.#bearers.get(name)
      if (!standing || Object.keys(marks).every((mark) => markIn(standing.marks, mark))) continue
      this.#bearers.put(name, { until: standing.until, marks: { ...marks, ...standing.marks } })
      for (const follower of this.#followersOf(name)) waiting.push(follower)
    }
  }

  #write({ name, until }: Bearer, marks: Marks): void {
    const standing = this.#bearers.get(name)
    if (standing && standing.until >= until && Object.keys(marks).length === 0) return
    this.#bearers.put(name, { until: Math.max(until, standing?.until ?? 0), marks: { ...standing?.marks, ...marks } })
  }

  #follow(bearer: string, follower: string): void {
    if (!this.#followers.doesExist([bearer, follower])) this.#followers.put([bearer, follower], true)
  }

  #followersOf(name: string): string[] {
    // Names are ASCII, and `~` is not in them.
    return [...this.#followers.getKeys({ start: [name], end: [name, '~'] })].map(([, follower]) => follower)
  }
}
