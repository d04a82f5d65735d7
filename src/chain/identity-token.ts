import { SignJWT } from 'jose'
import { LRUCache } from 'lru-cache'
import { tenantOf } from '../core/names.js'
import type { KeySet } from './key-set.js'
import { callersIn, type Ticket } from './ticket.js'

const LIFETIME_SECONDS = 120
const REUSE_MS = 60_000

/** Signs `Hopward-Identity`. A token is reused while fresh, since a signature costs more than the rest of a call. */
export class IdentityTokens {
  readonly #fresh = new LRUCache<string, { signedAt: number; token: Promise<string> }>({ max: 20_000 })

  constructor(private readonly issuer: string) {}

  for(keys: KeySet, audience: string, ticket: Ticket, now: number): Promise<string> {
    const [callers, { serving }] = [callersIn(ticket), ticket]
    const { kid, privateKey } = keys.active(now)
    const cacheKey = `${kid}\n${audience}\n${callers.join(' ')}\n${serving.join('\n')}`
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
      iat,
      exp: iat + LIFETIME_SECONDS,
    })
      .setProtectedHeader({ alg: 'ES256', typ: 'hopward-identity+jwt', kid })
      .sign(privateKey)
    this.#fresh.set(cacheKey, { signedAt: now, token })
    return token
  }
}
