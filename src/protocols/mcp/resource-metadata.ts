import type { Routes } from '../../config/routes.js'
import type { Config } from '../../config/schema.js'
import { unique } from '../../core/collections.js'

export const METADATA_PATH = '/.well-known/oauth-protected-resource'

export const metadataUrl = ({ origin, pathname }: URL) => `${origin}${METADATA_PATH}${pathname === '/' ? '' : pathname}`

/** RFC 9728. It is public, so it is the same for every name, whether or not such a server exists. */
export function resourceMetadata(config: Config, routes: Routes, path: string) {
  const { target, rest, protocol } = routes.find(path)
  if (path !== '' && (target === undefined || protocol === 'a2a' || (rest !== '' && rest !== '/'))) return undefined
  return {
    resource: config.publicUrl + path.replace(/\/$/, ''),
    authorization_servers: unique(Object.values(config.issuers).map(({ issuer }) => issuer)),
    bearer_methods_supported: ['header'],
  }
}
