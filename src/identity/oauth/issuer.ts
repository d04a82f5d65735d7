import { type IssuerConfig, TENANT_PLACEHOLDER } from '../../config/schema.js'
import { keepFileLoaded, type ReloadWatcher } from '../../core/files/reloading.js'
import type { SourceFile } from '../../core/files/yaml-file.js'
import type { Log } from '../../core/log.js'
import { ProxyRouter } from '../../core/net/proxy.js'
import { type AskIssuer, type IssuerKeys, openIssuerKeys } from './issuer-keys.js'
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
  // A replaced router needs no closing: its idle connections time out.
  const trusting = ({ bytes }: SourceFile) =>
    new ProxyRouter({ ca: [Buffer.from(bytes)], allowPartialTrustChain: true })
  const router = config.ca
    ? await keepFileLoaded(`ca of issuer ${name}`, config.ca, trusting, watcher)
    : { current: new ProxyRouter() }
  watcher.signal.addEventListener('abort', () => void router.current.destroy())
  const ask: AskIssuer = (url, request) => router.current.fetchJson(url, request)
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
