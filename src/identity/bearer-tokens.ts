import { decodeJwt } from 'jose'
import { LRUCache } from 'lru-cache'
import type { Config } from '../config/schema.js'
import { type AccessToken, SECRET_PREFIX, type Workload } from '../core/credentials.js'
import type { Current } from '../core/files/reloading.js'
import { Refusal } from '../core/refusal.js'
import { errorMessage } from '../core/text.js'
import { Introspection } from './oauth/introspection.js'
import type { Issuer } from './oauth/issuer.js'
import { explainJoseError, verifyAccessJwt } from './oauth/jwt.js'
import { invalidToken } from './oauth/token-claims.js'
import type { Presentation } from './presentation.js'
import { verifyJwtSvid } from './spiffe/jwt-svid.js'
import type { TrustBundles } from './spiffe/trust-bundle.js'

const CACHED_TOKEN_CHARACTERS = 32 * 1024 * 1024
const JWT = /^ey[\w-]*\.[\w-]+\.[\w-]*=*$/

/** Verifies access tokens and JWT-SVIDs. It remembers what a token says, never what its holder may do. */
export class BearerTokens {
  readonly #introspections: readonly Introspection[]
  readonly #verified = new LRUCache<string, AccessToken | Workload>({
    maxSize: CACHED_TOKEN_CHARACTERS,
    sizeCalculation: (_, text) => text.length,
  })

  constructor(
    private readonly config: Config,
    readonly issuers: readonly Issuer[],
    private readonly bundles: Current<TrustBundles>,
  ) {
    this.#introspections = issuers
      .flatMap((one) =>
        one.config.introspection ? new Introspection(one, one.config.introspection, config.publicUrl) : [],
      )
      .sort((a, b) => b.config.tokenPrefix.length - a.config.tokenPrefix.length)
  }

  /** `request` and `spiffeId` say whose turn it takes, if the issuer has to be asked. */
  async verify(
    text: string,
    now: number,
    request?: Presentation,
    spiffeId?: string,
  ): Promise<AccessToken | Workload | Refusal> {
    const cached = this.#verified.get(text)
    if (cached?.holds(now)) return cached
    if (text.startsWith(SECRET_PREFIX))
      return invalidToken('this is an API key or a password: send it in X-API-Key or as Basic')
    if (!JWT.test(text)) {
      // Only one issuer is asked: any other would be handed a token that is not its own.
      const introspection = this.#introspections.find(({ config }) => text.startsWith(config.tokenPrefix))
      return (
        introspection?.verify(text, now, request && { request, spiffeId }) ??
        invalidToken('the token is not a JWT, and no issuer has introspection for it')
      )
    }
    const proof = await this.#verifyJwt(text, now).catch((error) =>
      invalidToken(explainJoseError(error) ?? errorMessage(error)),
    )
    if (!(proof instanceof Refusal)) this.#verified.set(text, proof)
    return proof
  }

  /** Why the issuer cannot be asked at present. */
  errorOf(issuer: Issuer): string | undefined {
    return issuer.keys.error() ?? this.#introspections.find((one) => one.issuer === issuer)?.error
  }

  async #verifyJwt(text: string, now: number): Promise<AccessToken | Workload | Refusal> {
    const { iss = '', sub } = decodeJwt(text)
    const { jwtSvids, publicUrl } = this.config
    const isSvid = String(sub).startsWith('spiffe://') && !this.issuers.some(({ names }) => names.has(iss))
    if (!isSvid) return verifyAccessJwt(this.issuers, text, publicUrl, now)
    if (!jwtSvids) return invalidToken('the token is a JWT-SVID: add jwtSvids to gateway.yaml to accept those')
    const audiences = jwtSvids.audience.length > 0 ? jwtSvids.audience : [publicUrl]
    const workload = await verifyJwtSvid(text, audiences, this.bundles, now)
    return typeof workload === 'string' ? invalidToken(workload) : workload
  }
}
