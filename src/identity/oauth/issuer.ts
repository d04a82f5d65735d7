import { Agent } from 'undici'
import { type IssuerConfig, TENANT_PLACEHOLDER } from '../../config/schema.js'
import { type Current, keepFileLoaded, type ReloadWatcher } from '../../core/files/reloading.js'
import type { SourceFile } from '../../core/files/yaml-file.js'
import type { Log } from '../../core/log.js'
import { type IssuerKeys, openIssuerKeys } from './issuer-keys.js'
import { type Profile, profileOf } from './profiles.js'

export interface Issuer {
  readonly name: string
  readonly config: IssuerConfig
  readonly profile: Profile
  /** Each `iss` that its tokens may have, with the tenant that it stands for in a multi-tenant issuer. */
  readonly names: ReadonlyMap<string, string | undefined>
  readonly keys: IssuerKeys
  readonly dispatcher: Current<Agent>
}

export async function openIssuer(
  name: string,
  config: IssuerConfig,
  watcher: ReloadWatcher,
  log: Log,
): Promise<Issuer> {
  // A replaced dispatcher needs no closing: its idle connections time out.
  const trusting = ({ bytes }: SourceFile) => new Agent({ connect: { ca: [Buffer.from(bytes)] } })
  const dispatcher = config.ca
    ? await keepFileLoaded(`ca of issuer ${name}`, config.ca, trusting, watcher)
    : { current: new Agent() }
  watcher.signal.addEventListener('abort', () => void dispatcher.current.destroy())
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
