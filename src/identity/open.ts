import type { Config } from '../config/schema.js'
import type { ReloadWatcher } from '../core/files/reloading.js'
import type { Log } from '../core/log.js'
import { BearerTokens } from './bearer-tokens.js'
import { openIssuer } from './oauth/issuer.js'
import { Trust } from './spiffe/trust.js'

/** The sources of identity that the configuration names, kept fresh until the watcher's signal aborts. */
export async function openIdentity(config: Config, watcher: ReloadWatcher, log: Log) {
  const trust = await Trust.open(config, watcher)
  const issuers = await Promise.all(
    Object.entries(config.issuers).map(([name, issuer]) => openIssuer(name, issuer, watcher, log)),
  )
  return { trust, tokens: new BearerTokens(config, issuers, trust.bundles) }
}
