import type { RedisLink } from './redis-link.js'
import { lifetimeUntil } from './redis-scripts.js'
import { type Expiring, type Quota, unlessExpired, type Values } from './values.js'

/** A value is stored as its expiry, a space and its text. The gateway's clock decides, and the server's only frees it. */
export class RedisValues implements Values {
  constructor(private readonly link: RedisLink) {}

  async get(name: string): Promise<Expiring | undefined> {
    const stored = await this.link.run(() => this.link.client.redis.get(this.#key(name)))
    if (stored === null) return undefined
    const space = stored.indexOf(' ')
    return unlessExpired({ text: stored.slice(space + 1), expiresAt: Number(stored.slice(0, space)) })
  }

  async put(name: string, value: Expiring, quota?: Quota): Promise<void> {
    await this.#set(name, 'any', '', value, quota)
  }

  compareAndSet(
    name: string,
    expected: string | undefined,
    next: Expiring | undefined,
    quota?: Quota,
  ): Promise<boolean> {
    return this.#set(name, expected === undefined ? 'missing' : 'text', expected ?? '', next, quota)
  }

  async remove(name: string): Promise<void> {
    await this.#set(name, 'any', '', undefined)
  }

  async #set(
    name: string,
    expects: 'any' | 'missing' | 'text',
    expected: string,
    next: Expiring | undefined,
    quota?: Quota,
  ) {
    const keys = [this.#key(name), ...(quota ? [`${this.link.client.prefix}group ${quota.group}`] : [])]
    const done = await this.link.step('setValue', () => {
      const stored = next
        ? [`${next.expiresAt} ${next.text}`, lifetimeUntil(next.expiresAt), next.expiresAt, quota?.limit ?? 0]
        : []
      return { keys, words: [expects, expected, Date.now(), ...stored], durable: true }
    })
    return done === 1
  }

  #key = (name: string) => `${this.link.client.prefix}value ${name}`
}
