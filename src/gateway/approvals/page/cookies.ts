import { parse, serialize } from 'hono/utils/cookie'
import type { Wire } from '../../../protocols/http/wire.js'

/** The page's cookies, for one request. The gateway forwards no cookie to an agent, and relays none from one. */
export class Cookies {
  /** For the response's `Set-Cookie`. */
  readonly changes: string[] = []
  readonly #received: Record<string, string>
  readonly #secure: boolean
  readonly #prefix: string

  constructor(wire: Wire, publicUrl: string) {
    this.#received = parse(wire.header('cookie') ?? '')
    this.#secure = publicUrl.startsWith('https:')
    // With this prefix, no other host of the company's domain can plant one.
    this.#prefix = `${this.#secure ? '__Host-' : ''}hopward-`
  }

  get(name: string): string | undefined {
    return this.#received[this.#prefix + name]
  }

  /** Oldest first, as browsers send them. */
  namesFrom(start: string): string[] {
    return Object.keys(this.#received)
      .filter((name) => name.startsWith(this.#prefix + start) && /^[\w-]+$/.test(name))
      .map((name) => name.slice(this.#prefix.length))
  }

  set(name: string, value: string, lifeMs: number): void {
    // Lax, because the provider's redirect and a notification's link both come from another site.
    const options = { path: '/', httpOnly: true, secure: this.#secure, sameSite: 'Lax', maxAge: lifeMs / 1000 } as const
    this.changes.push(serialize(this.#prefix + name, value, options))
  }

  remove(name: string): void {
    if (this.get(name) !== undefined) this.set(name, '', 0)
  }
}
