import { readFile } from 'node:fs/promises'
import { Agent } from 'undici'
import { type IssuerConfig, TENANT_PLACEHOLDER } from '../../config/schema.js'
import type { Log } from '../../core/log.js'
import type { ReloadWatcher } from '../../files/reloading.js'
import { type IssuerKeys, openIssuerKeys } from './issuer-keys.js'
import { type Profile, profileOf } from './profiles.js'

export interface Issuer {
  readonly name: string
  readonly config: IssuerConfig
  readonly profile: Profile
  /** Each `iss` that its tokens may have, with the tenant that it stands for in a multi-tenant issuer. */
  readonly names: ReadonlyMap<string, string | undefined>
  readonly keys: IssuerKeys
  readonly dispatcher: Agent
}

export async function openIssuer(
  name: string,
  config: IssuerConfig,
  watcher: ReloadWatcher,
  log: Log,
): Promise<Issuer> {
  const dispatcher = new Agent({ connect: { ca: config.ca ? await readFile(config.ca) : undefined } })
  watcher.signal.addEventListener('abort', () => void dispatcher.destroy())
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
    dispatcher,
    keys: await openIssuerKeys(name, config, dispatcher, watcher, log),
  }
}
