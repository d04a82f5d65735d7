import type { Bearer, Bearers, Marks, StoredBearer } from './marks.js'
import type { RedisLink } from './redis-link.js'

/** From a hash's fields and values in turn. */
export function parseMarks(words: readonly string[]): Marks {
  const pairs = words.flatMap((mark, index) => {
    const [at, decision = ''] = words[index + 1]?.split(' ') ?? []
    return index % 2 === 0 ? [[mark, { decision, at: Number(at) }]] : []
  })
  return Object.fromEntries(pairs)
}

/** Times go to Lua as text, since it would write a large number with an exponent. */
export const plannedBearer = ({ name, until }: Bearer) => ({ name, until: String(until) })

export class RedisMarks implements Bearers {
  constructor(private readonly link: RedisLink) {}

  async *entries(): AsyncGenerator<StoredBearer> {
    const { redis, prefix } = this.link.client
    const whole = async (bearer: Bearer) => {
      const [marks, followers] = await Promise.all([
        redis.hgetall(`${prefix}marks ${bearer.name}`),
        redis.smembers(`${prefix}followers ${bearer.name}`),
      ])
      return { ...bearer, marks: parseMarks(Object.entries(marks).flat()), followers }
    }
    for await (const page of this.#pages()) yield* await this.link.run(() => Promise.all(page.map(whole)))
  }

  async *due(time: number): AsyncGenerator<Bearer> {
    for await (const page of this.#pages()) yield* page.filter(({ until }) => until < time)
  }

  merge(bearer: StoredBearer): Promise<void> {
    const marks = Object.entries(bearer.marks).map(([mark, { at, decision }]) => [mark, `${at} ${decision}`])
    return this.#step('mergeBearer', bearer, { marks: Object.fromEntries(marks), followers: bearer.followers })
  }

  renew(bearer: Bearer): Promise<void> {
    return this.#step('renewBearer', bearer)
  }

  remove(bearer: Bearer): Promise<void> {
    return this.#step('removeBearer', bearer)
  }

  async #step(name: 'mergeBearer' | 'renewBearer' | 'removeBearer', bearer: Bearer, more?: object): Promise<void> {
    const plan = JSON.stringify({ prefix: this.link.client.prefix, ...plannedBearer(bearer), ...more })
    await this.link.step(name, () => ({ keys: [], words: [plan], durable: name === 'mergeBearer' }))
  }

  async *#pages(): AsyncGenerator<Bearer[]> {
    const key = `${this.link.client.prefix}bearers`
    for await (const words of this.link.pages((server, cursor) => server.zscan(key, cursor, 'COUNT', 500)))
      yield words.flatMap((name, at) => (at % 2 === 0 ? { name, until: Number(words[at + 1]) } : []))
  }
}
