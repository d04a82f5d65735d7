import { decodeJwt } from 'jose'
import type { OAuthClientConfig } from '../../config/oauth-client-schema.js'
import { type JsonObject, objectOr, textOr } from '../../core/json.js'
import { isProtected } from '../../core/net/address.js'
import { HttpStatusError, type JsonRequest } from '../../core/net/fetch-json.js'
import { fetchMetadata } from './discovery.js'

export interface Grant {
  readonly token: string
  /** Undefined if the server does not say. */
  readonly seconds: number | undefined
}

type Method = 'client_secret_basic' | 'client_secret_post'

/** Nothing else of a refusal is repeated, since a server may echo what it was sent. */
const ADVICE = new Map([
  ['invalid_client', 'check clientId and clientSecret'],
  ['invalid_grant', 'check clientId and clientSecret'],
  ['invalid_scope', 'check scopes'],
  ['invalid_target', 'check resource and audience'],
  ['invalid_request', 'check scopes, resource and audience'],
  ['access_denied', 'check the client and its audience'],
  ['unauthorized_client', 'check the secret, and that the client may use the client-credentials grant'],
  ['unsupported_grant_type', 'allow the client-credentials grant'],
])

const codeOf = ({ body }: HttpStatusError) => textOr(objectOr(body).error) ?? ''

/** Servers disagree on the status and the code for a client that authenticates in the other way. */
const mayBeMethod = (error: unknown) =>
  error instanceof HttpStatusError &&
  [400, 401, 403].includes(error.status) &&
  !['invalid_scope', 'invalid_target'].includes(codeOf(error))

/** The client-credentials grant (RFC 6749, section 4.4). */
export class ClientCredentials {
  #discovered: URL | undefined
  /** A client is registered for one of these, and no metadata says which. The one that worked is kept. */
  #method: Method | undefined

  constructor(
    private readonly config: OAuthClientConfig,
    private readonly ask: (url: URL, request?: JsonRequest) => Promise<unknown>,
  ) {}

  async request(): Promise<Grant> {
    try {
      const { tokenUrl, issuer = '' } = this.config
      const url = tokenUrl ? new URL(tokenUrl) : (this.#discovered ?? (await this.#discover(issuer)))
      const answer = await this.#post(url, this.#method ?? 'client_secret_basic').catch((error: unknown) => {
        if (this.#method || !mayBeMethod(error)) throw error
        return this.#post(url, 'client_secret_post')
      })
      return readGrant(answer)
    } catch (error) {
      this.#discovered = undefined
      if (mayBeMethod(error)) this.#method = undefined
      if (!(error instanceof HttpStatusError)) throw error
      const advice = ADVICE.get(codeOf(error))
      throw new Error(advice ? `${error.message} ${codeOf(error)}: ${advice}` : error.message)
    }
  }

  async #discover(issuer: string): Promise<URL> {
    const metadata = await fetchMetadata(this.ask, new URL(issuer), issuer)
    const url = URL.parse(textOr(metadata.token_endpoint) ?? '')
    if (!url) throw new Error('discovery names no token_endpoint: set tokenUrl')
    if (!isProtected(url)) throw new Error('discovery names a token_endpoint that is plain HTTP beyond loopback')
    this.#discovered = url
    return url
  }

  async #post(url: URL, method: Method): Promise<JsonObject> {
    const { clientId, clientSecret, scopes, audience, resource } = this.config
    const form = new URLSearchParams({ grant_type: 'client_credentials' })
    if (scopes.length > 0) form.set('scope', scopes.join(' '))
    if (audience) form.set('audience', audience)
    for (const one of resource) form.append('resource', one)
    const headers: Record<string, string> = { 'content-type': 'application/x-www-form-urlencoded' }
    if (method === 'client_secret_basic') headers.authorization = basicAuthorization(clientId, clientSecret)
    else {
      form.set('client_id', clientId)
      form.set('client_secret', clientSecret)
    }
    const answer = await this.ask(url, { headers, body: form.toString(), readErrors: true })
    this.#method = method
    return objectOr(answer)
  }
}

/** RFC 6749 has both parts form-encoded before they are joined. */
export const basicAuthorization = (clientId: string, clientSecret: string) =>
  `Basic ${Buffer.from(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`).toString('base64')}`

function readGrant({ access_token: token, token_type: type, expires_in: expiresIn }: JsonObject): Grant {
  if (typeof token !== 'string' || !/^[!-~]+$/.test(token)) throw new Error('the answer has no usable access_token')
  if (!/^bearer$/i.test(textOr(type) ?? 'bearer')) throw new Error("the answer's token_type is not Bearer")
  // Some servers write the number as text.
  return { token, seconds: [Number(expiresIn), lifetimeOfJwt(token)].find((seconds) => seconds > 0) }
}

/** By the issuer's clock alone. Not a number if the token does not say. */
function lifetimeOfJwt(token: string): number {
  try {
    const { exp, iat } = decodeJwt(token)
    return Number(exp) - Number(iat)
  } catch {
    return Number.NaN
  }
}
