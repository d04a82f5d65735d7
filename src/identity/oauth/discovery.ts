import { type IssuerConfig, TENANT_PLACEHOLDER } from '../../config/schema.js'
import { type JsonObject, objectOr, textOr } from '../../core/json.js'
import { isProtected } from '../../core/net/address.js'
import { isNotFound } from '../../core/net/fetch-json.js'
import { quote } from '../../core/text.js'
import { profileOf } from './profiles.js'

export interface Endpoints {
  readonly jwksUri?: string | undefined
  readonly tokenUrl?: string | undefined
  readonly introspectionUrl?: string | undefined
}

/** Undefined when the issuer's name is no address that keys could safely come from. */
export function discoveryBase({ issuer, unsafePlaintext }: IssuerConfig): URL | undefined {
  const url = URL.parse(issuer.replace(TENANT_PLACEHOLDER, 'common'))
  return url && /^https?:$/.test(url.protocol) && (unsafePlaintext || isProtected(url)) ? url : undefined
}

type Get = (url: URL) => Promise<unknown>

export async function fetchMetadata(get: Get, { origin, pathname }: URL, issuer: string): Promise<JsonObject> {
  const path = pathname.replace(/\/$/, '')
  const metadata = objectOr(
    await get(new URL(`${origin}${path}/.well-known/openid-configuration`)).catch((error) => {
      if (!isNotFound(error)) throw error
      // RFC 8414, for servers that speak OAuth but not OpenID Connect.
      return get(new URL(`${origin}/.well-known/oauth-authorization-server${path}`))
    }),
  )
  if (typeof metadata.issuer !== 'string' || metadata.issuer === '') {
    throw new Error(
      'the discovery document has no "issuer" text, so it cannot be trusted; check the provider and its URL',
    )
  }
  if (metadata.issuer !== issuer) {
    throw new Error(`discovery names the issuer ${quote(metadata.issuer)}; write exactly that in gateway.yaml`)
  }
  return metadata
}

export async function discover(get: Get, base: URL, config: IssuerConfig): Promise<Endpoints> {
  const metadata = await fetchMetadata(get, base, config.issuer)
  const dialled = (value: unknown) => {
    const url = textOr(value)
    if (url && !config.unsafePlaintext && !isProtected(new URL(url))) throw new Error(`${quote(url)} is plain HTTP`)
    return url
  }
  const keysPath = config.tokenFile && profileOf(config).keysPath
  return {
    jwksUri: keysPath ? base.origin + keysPath : dialled(metadata.jwks_uri),
    introspectionUrl: config.introspection && (config.introspection.url ?? dialled(metadata.introspection_endpoint)),
    tokenUrl: textOr(metadata.token_endpoint),
  }
}
