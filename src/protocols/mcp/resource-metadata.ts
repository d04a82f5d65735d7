// RFC 9728. A client checks that `resource` is the very URL that it called, so slash and query are kept.
import type { TokenAdvice } from './token-advice.js'

export const METADATA_PATH = '/.well-known/oauth-protected-resource'

/** A request's path and query, as they were sent. */
export interface Address {
  readonly path: string
  readonly query: string
}

const search = (query: string) => (query === '' ? '' : `?${query}`)

/** It is safe inside a quoted string. */
export const metadataUrl = (publicUrl: string, { path, query }: Address) =>
  publicUrl + METADATA_PATH + `${path === '/' ? '' : path}${search(query)}`.replace(/[^!-~]|["\\]/g, encodeURIComponent)

/** The address that a request for metadata asks about. */
export function resourceAddress(target: string): Address | undefined {
  if (!target.startsWith(METADATA_PATH)) return undefined
  const [path = '', ...query] = target.slice(METADATA_PATH.length).split('?')
  return { path, query: query.join('?') }
}

export const resourceMetadata = (publicUrl: string, { path, query }: Address, { issuers, scopes }: TokenAdvice) => ({
  resource: publicUrl + (path === '' && query !== '' ? '/' : path) + search(query),
  ...(issuers.length > 0 && { authorization_servers: issuers }),
  ...(scopes.length > 0 && { scopes_supported: scopes }),
  bearer_methods_supported: ['header'],
})
