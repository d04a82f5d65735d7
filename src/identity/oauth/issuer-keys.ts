import { readFile } from 'node:fs/promises'
import type { Agent } from 'undici'
import { type IssuerConfig, TENANT_PLACEHOLDER } from '../../config/schema.js'
import { type Current, keepFileLoaded, type ReloadWatcher } from '../../core/files/reloading.js'
import { objectOr, textOr } from '../../core/json.js'
import type { Log } from '../../core/log.js'
import { isProtected } from '../../core/net/address.js'
import { fetchJson, HttpStatusError } from '../../core/net/fetch-json.js'
import { Refresher, repeat } from '../../core/net/refresher.js'
import { quote } from '../../core/text.js'
import { parseJwks, parseJwksFile, type SigningKeys } from '../signing-keys.js'

/** Unknown key ids cause at most one fetch in this time. */
const COOLDOWN_MS = 5000

interface Endpoints {
  readonly jwksUri?: string | undefined
  readonly tokenUrl?: string | undefined
  readonly introspectionUrl?: string | undefined
}

export interface IssuerKeys {
  /** Undefined when there are none, or none recent enough to trust. */
  current(now: number): SigningKeys | undefined
  refresh(): Promise<void>
  /** Why the latest fetch failed. */
  error(): string | undefined
  /** What discovery has found. */
  endpoints(): Endpoints
}

const fixed = (current: () => SigningKeys): IssuerKeys => ({
  current,
  refresh: () => Promise.resolve(),
  error: () => undefined,
  endpoints: () => ({}),
})

export async function openIssuerKeys(
  name: string,
  config: IssuerConfig,
  dispatcher: Current<Agent>,
  watcher: ReloadWatcher,
  log: Log,
): Promise<IssuerKeys> {
  if (config.jwksFile) {
    const keys = await keepFileLoaded(`issuer ${name}`, config.jwksFile, parseJwksFile, watcher)
    return fixed(() => keys.current)
  }
  if (config.introspection?.url && !config.jwksUri) return fixed(() => new Map())

  const get = async (url: string) => {
    const bearer = config.tokenFile && (await readFile(config.tokenFile, 'utf8')).trim()
    return fetchJson(dispatcher.current, new URL(url), { headers: bearer ? { authorization: `Bearer ${bearer}` } : {} })
  }
  const remote = new Refresher(
    async () => {
      const endpoints: Endpoints = config.jwksUri ? { jwksUri: config.jwksUri } : await discover(get, config)
      if (!endpoints.jwksUri && !config.introspection) throw new Error('discovery names no jwks_uri')
      return { endpoints, keys: parseJwks(endpoints.jwksUri ? await get(endpoints.jwksUri) : { keys: [] }) }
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
    endpoints: () => remote.value?.endpoints ?? {},
  }
}

async function discover(get: (url: string) => Promise<unknown>, config: IssuerConfig): Promise<Endpoints> {
  const { origin, pathname } = new URL(config.issuer.replace(TENANT_PLACEHOLDER, 'common'))
  const path = pathname.replace(/\/$/, '')
  const metadata = objectOr(
    await get(`${origin}${path}/.well-known/openid-configuration`).catch((error) => {
      if (!(error instanceof HttpStatusError && error.status === 404)) throw error
      // RFC 8414, for servers that speak OAuth but not OpenID Connect.
      return get(`${origin}/.well-known/oauth-authorization-server${path}`)
    }),
  )
  if (metadata.issuer !== config.issuer) {
    throw new Error(`discovery names the issuer ${quote(String(metadata.issuer))}; write exactly that in gateway.yaml`)
  }
  const dialled = (value: unknown) => {
    const url = textOr(value)
    if (url && !config.unsafePlaintext && !isProtected(new URL(url))) throw new Error(`${quote(url)} is plain HTTP`)
    return url
  }
  return {
    jwksUri: dialled(metadata.jwks_uri),
    introspectionUrl: config.introspection && dialled(metadata.introspection_endpoint),
    tokenUrl: textOr(metadata.token_endpoint),
  }
}
