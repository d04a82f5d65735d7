import { type IssuerConfig, TENANT_PLACEHOLDER } from '../../config/schema.js'
import type { ReloadWatcher } from '../../core/files/reloading.js'
import type { Log } from '../../core/log.js'
import { type AskIssuer, type IssuerKeys, openIssuerKeys } from './issuer-keys.js'
import { openIssuerRouter } from './issuer-router.js'
import { type Profile, profileOf } from './profiles.js'

export interface Issuer {
  readonly name: string
  readonly config: IssuerConfig
  readonly profile: Profile
  /** Each `iss` that its tokens may have, with the tenant that it stands for in a multi-tenant issuer. */
  readonly names: ReadonlyMap<string, string | undefined>
  readonly keys: IssuerKeys
  readonly ask: AskIssuer
}

export async function openIssuer(
  name: string,
  config: IssuerConfig,
  watcher: ReloadWatcher,
  log: Log,
): Promise<Issuer> {
  const ask = await openIssuerRouter(`ca of issuer ${name}`, config.ca, watcher)
  const profile = profileOf(config)
  const spellings = [config.issuer, ...(profile.aliases?.(config.issuer) ?? [])]
  const tenants = config.tenants.length > 0 ? config.tenants : [undefined]
  const names = new Map(
    tenants.flatMap((tenant) =>
      spellings.map((iss) => [iss.replace(TENANT_PLACEHOLDER, tenant ?? ''), tenant] as const),
    ),
  )
  return {
    name,
    config,
    profile,
    names,
    ask,
    keys: await openIssuerKeys(name, config, ask, watcher, log),
  }
}
