import { readFile } from 'node:fs/promises'
import { Agent } from 'undici'
import type { IssuerConfig } from '../config/schema.js'
import { objectOr, textOr } from '../core/json.js'
import type { Log } from '../core/log.js'
import { quote } from '../core/text.js'
import { keepFileLoaded, type ReloadWatcher } from '../files/reloading.js'
import { isProtected } from '../net/address.js'
import { fetchJson, HttpStatusError } from '../net/fetch-json.js'
import { Refresher, repeat } from '../net/refresher.js'
import { parseJwks, parseJwksFile, type SigningKeys } from './signing-keys.js'

/** Unknown key ids cause at most one fetch in this time. */
const COOLDOWN_MS = 5000

export interface IssuerKeys {
  /** Undefined when there are none, or none recent enough to trust. */
  current(now: number): SigningKeys | undefined
  refresh(): Promise<void>
  /** Why the latest fetch failed. */
  error(): string | undefined
  tokenUrl(): string | undefined
}

export async function openIssuerKeys(
  name: string,
  config: IssuerConfig,
  watcher: ReloadWatcher,
  log: Log,
): Promise<IssuerKeys> {
  if (config.jwksFile) return keysFromFile(name, config.jwksFile, config, watcher)

  const dispatcher = new Agent({ connect: { ca: config.ca ? await readFile(config.ca) : undefined } })
  watcher.signal.addEventListener('abort', () => void dispatcher.destroy())
  const remote = new Refresher(
    async () => {
      const { jwksUri, tokenUrl } = config.jwksUri ? { jwksUri: config.jwksUri } : await discover(dispatcher, config)
      return { keys: parseJwks(await fetchJson(dispatcher, new URL(jwksUri))), tokenUrl }
    },
    Math.min(COOLDOWN_MS, config.refreshKeys / 2),
    (error) => watcher.signal.aborted || log('error', "cannot fetch an issuer's keys", { issuer: name, error }),
  )
  void remote.refresh()
  repeat(Math.min(COOLDOWN_MS, config.refreshKeys), watcher.signal, () => {
    if (remote.error || Date.now() - remote.succeededAt >= config.refreshKeys) void remote.refresh()
  })
  return {
    current: (now) => (now - remote.succeededAt < config.maxKeyAge ? remote.value?.keys : undefined),
    refresh: () => remote.refresh(),
    error: () => remote.error,
    tokenUrl: () => config.tokenUrl ?? remote.value?.tokenUrl,
  }
}

async function keysFromFile(name: string, path: string, config: IssuerConfig, watcher: ReloadWatcher) {
  const keys = await keepFileLoaded(`issuer ${name}`, path, parseJwksFile, watcher)
  return {
    current: () => keys.current,
    refresh: () => Promise.resolve(),
    error: () => undefined,
    tokenUrl: () => config.tokenUrl,
  }
}

async function discover(dispatcher: Agent, config: IssuerConfig): Promise<{ jwksUri: string; tokenUrl?: string }> {
  const { origin, pathname } = new URL(config.issuer)
  const path = pathname.replace(/\/$/, '')
  const metadata = objectOr(
    await fetchJson(dispatcher, new URL(`${origin}${path}/.well-known/openid-configuration`)).catch((error) => {
      if (!(error instanceof HttpStatusError && error.status === 404)) throw error
      // RFC 8414, for servers that speak OAuth but not OpenID Connect.
      return fetchJson(dispatcher, new URL(`${origin}/.well-known/oauth-authorization-server${path}`))
    }),
  )
  if (metadata.issuer !== config.issuer) {
    throw new Error(`discovery names the issuer ${quote(String(metadata.issuer))}; write exactly that in gateway.yaml`)
  }
  const jwksUri = textOr(metadata.jwks_uri)
  if (!jwksUri) throw new Error('discovery names no jwks_uri')
  if (!config.unsafePlaintext && !isProtected(new URL(jwksUri))) throw new Error(`${quote(jwksUri)} is plain HTTP`)
  return { jwksUri, tokenUrl: textOr(metadata.token_endpoint) }
}
