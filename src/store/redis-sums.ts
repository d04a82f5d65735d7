import type { RedisLink } from './redis-link.js'
import { lifetimeUntil } from './redis-scripts.js'
import type { StoredSum, Sum, Sums } from './sums.js'

export function parseSum(text: string): Sum {
  const [amount = '0', , decision = ''] = text.split(' ')
  return { amount, decision }
}

export class RedisSums implements Sums {
  constructor(private readonly link: RedisLink) {}

  async *entries(): AsyncGenerator<StoredSum> {
    for await (const [name, text] of this.link.scan('sum'))
      yield { name, ...parseSum(text), expiresAt: Number(text.split(' ')[1]) }
  }

  async merge({ name, amount, decision, expiresAt }: StoredSum): Promise<boolean> {
    const words = [amount, decision, expiresAt, lifetimeUntil(expiresAt)]
    const keys = [`${this.link.client.prefix}sum ${name}`]
    return (await this.link.step('mergeSum', () => ({ keys, words, durable: true }))) === 1
  }

  async remove(name: string): Promise<void> {
    const { redis, prefix } = this.link.client
    await this.link.run(() => redis.del(`${prefix}sum ${name}`))
  }
}
