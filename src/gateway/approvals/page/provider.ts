// OpenID Connect's code flow, with the company's provider.
import * as oauth from 'oauth4webapi'
import type { ApprovalsConfig } from '../../../config/approvals-schema.js'
import { isProtected } from '../../../core/net/address.js'
import { HttpStatusError } from '../../../core/net/fetch-json.js'
import { quote } from '../../../core/text.js'
import { fetchMetadata } from '../../../identity/oauth/discovery.js'
import type { Issuer } from '../../../identity/oauth/issuer.js'

/** What the browser keeps, sealed, while it is at the provider. */
export interface Attempt {
  readonly state: string
  readonly nonce: string
  readonly verifier: string
}

export interface SignedIn {
  readonly accessToken: string
  /** Only for showing. */
  readonly name: string
}

export const newAttempt = (): Attempt => ({
  state: oauth.generateRandomState(),
  nonce: oauth.generateRandomNonce(),
  verifier: oauth.generateRandomCodeVerifier(),
})

/** The OAuth error that the provider gave, if it gave one. */
export const providerError = (error: unknown) =>
  error instanceof oauth.AuthorizationResponseError || error instanceof oauth.ResponseBodyError
    ? [error.error, error.error_description].filter(Boolean).join(': ').slice(0, 300)
    : undefined

export class Provider {
  #discovering: Promise<oauth.AuthorizationServer> | undefined

  constructor(
    private readonly issuer: Issuer,
    private readonly config: ApprovalsConfig,
    private readonly redirectUri: string,
  ) {}

  /** `afresh` has the provider ask who it is, though it may remember. */
  async signInUrl({ state, nonce, verifier }: Attempt, afresh: boolean): Promise<string> {
    const { client, scopes, audience, resource } = this.config
    const url = this.#protectedUrl((await this.#discover()).authorization_endpoint, 'authorization_endpoint')
    const parameters = {
      response_type: 'code',
      client_id: client,
      redirect_uri: this.redirectUri,
      scope: [...new Set(['openid', ...scopes])].join(' '),
      code_challenge: await oauth.calculatePKCECodeChallenge(verifier),
      code_challenge_method: 'S256',
      state,
      nonce,
      audience,
      resource,
      prompt: afresh ? 'login' : undefined,
    }
    for (const [name, value] of Object.entries(parameters)) if (value) url.searchParams.set(name, value)
    return url.href
  }

  async finish({ state, nonce, verifier }: Attempt, query: URLSearchParams): Promise<SignedIn> {
    const { clientSecret, resource } = this.config
    const server = await this.#discover()
    const client = { client_id: this.config.client, [oauth.clockTolerance]: this.issuer.config.clockSkew / 1000 }
    const callback = oauth.validateAuthResponse(server, client, query, state)
    this.#protectedUrl(server.token_endpoint, 'token_endpoint')
    // Providers disagree on how Basic encodes a client's id, so the body is the safer place.
    const takesPost = server.token_endpoint_auth_methods_supported?.includes('client_secret_post')
    const withSecret = takesPost ? oauth.ClientSecretPost : oauth.ClientSecretBasic
    const response = await oauth.authorizationCodeGrantRequest(
      server,
      client,
      clientSecret === undefined ? oauth.None() : withSecret(clientSecret),
      callback,
      this.redirectUri,
      verifier,
      {
        additionalParameters: resource ? { resource } : {},
        // The gateway's own rule, which allows loopback, was applied above.
        [oauth.allowInsecureRequests]: true,
        [oauth.customFetch]: (url, { headers, body }) => this.#post(new URL(url), headers, String(body)),
      },
    )
    const tokens = await oauth.processAuthorizationCodeResponse(server, client, response, { expectedNonce: nonce })
    const { email, preferred_username, name, sub } = oauth.getValidatedIdTokenClaims(tokens) as oauth.IDToken
    return { accessToken: tokens.access_token, name: String(email ?? preferred_username ?? name ?? sub) }
  }

  /** Asked at each sign-in, so that nobody is sent to a provider that is down. Visitors share one request. */
  #discover(): Promise<oauth.AuthorizationServer> {
    // An issuer with several tenants signs approvers in at the first.
    const [iss = ''] = this.issuer.names.keys()
    this.#discovering ??= fetchMetadata((url) => this.issuer.ask(url, {}), this.#protectedUrl(iss, 'issuer'), iss)
      .then((metadata) => metadata as oauth.AuthorizationServer)
      .finally(() => {
        this.#discovering = undefined
      })
    return this.#discovering
  }

  #protectedUrl(text: string | undefined, what: string): URL {
    const url = URL.parse(text ?? '')
    if (url && /^https?:$/.test(url.protocol) && (this.issuer.config.unsafePlaintext || isProtected(url))) return url
    throw new Error(`the provider's ${what} is ${text ? `${quote(text)}, which is no HTTPS address` : 'missing'}`)
  }

  /** With the issuer's CA and proxy, and the usual bounds on time and size. */
  async #post(url: URL, headers: Record<string, string>, body: string): Promise<Response> {
    try {
      return Response.json(await this.issuer.ask(url, { headers, body, readErrors: true }))
    } catch (error) {
      if (!(error instanceof HttpStatusError && error.body && error.status < 500)) throw error
      return Response.json(error.body, { status: error.status })
    }
  }
}
