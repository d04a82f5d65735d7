import { SignJWT } from 'jose'
import { LRUCache } from 'lru-cache'
import { tenantOf } from '../core/names.js'
import type { KeySet } from './key-set.js'
import type { Person } from './person.js'
import { callersIn, type Ticket } from './ticket.js'

const LIFETIME_SECONDS = 120
const REUSE_MS = 60_000
/** About 50,000 tokens of the usual size: 10,000 people, each with several targets. */
const CACHED_BYTES = 64 * 1024 * 1024
/** A token says what its key does, in base64, and has a header and a signature besides. */
const bytesOf = (_: unknown, cacheKey: string) => 3 * cacheKey.length + 800

/** Signs `Hopward-Identity`. A token is reused while fresh, since a signature costs more than the rest of a call. */
export class IdentityTokens {
  readonly #fresh = new LRUCache<string, { signedAt: number; token: Promise<string> }>({
    maxSize: CACHED_BYTES,
    sizeCalculation: bytesOf,
  })

  constructor(private readonly issuer: string) {}

  for(keys: KeySet, audience: string, ticket: Ticket, person: Person | undefined, now: number): Promise<string> {
    const [callers, { serving }] = [callersIn(ticket), ticket]
    const { kid, privateKey } = keys.active(now)
    const people = person?.setsFor(tenantOf(audience))
    const whose = person ? `${person.key} ${people}` : ''
    const cacheKey = `${kid}\n${audience}\n${whose}\n${callers.join(' ')}\n${serving.join('\n')}`
    const cached = this.#fresh.get(cacheKey)
    // Its `iat` and `exp` are on the wall clock, so a step of that either way calls for a new one.
    if (cached && now >= cached.signedAt && now - cached.signedAt < REUSE_MS) return cached.token

    const iat = Math.floor(now / 1000)
    const token = new SignJWT({
      iss: this.issuer,
      aud: audience,
      sub: callers.at(-1),
      tenant: tenantOf(callers[0] ?? ''),
      chain: callers,
      skills: serving,
      person: person?.id,
      people,
      iat,
      exp: iat + LIFETIME_SECONDS,
    })
      .setProtectedHeader({ alg: 'ES256', typ: 'hopward-identity+jwt', kid })
      .sign(privateKey)
    this.#fresh.set(cacheKey, { signedAt: now, token })
    return token
  }
}
