import { readFile } from 'node:fs/promises'
import type { IssuerConfig } from '../../config/schema.js'
import { keepFileLoaded, type ReloadWatcher } from '../../core/files/reloading.js'
import type { Log } from '../../core/log.js'
import { isNotFound, type JsonRequest } from '../../core/net/fetch-json.js'
import { Refresher, repeat } from '../../core/net/refresher.js'
import { parseJwks, parseJwksFile, type SigningKeys } from '../signing-keys.js'
import { discover, discoveryBase, type Endpoints } from './discovery.js'

/** Bad signatures, and an issuer that is down, cause at most one fetch in this time. */
const COOLDOWN_MS = 5000
/** The same for unknown key ids, whose tokens wait for that fetch. */
const UNKNOWN_KEY_COOLDOWN_MS = 1000
/** How often it looks whether a fetch is due. */
const CHECK_MS = 1000
/** kube-apiserver serves only the first of these. */
const KEY_SET_TYPES = 'application/jwk-set+json, application/json'

/** One request, with the issuer's CA and through the proxy that applies. */
export type AskIssuer = (url: URL, request: JsonRequest) => Promise<unknown>

export interface IssuerKeys {
  /** Undefined when there are none, or none recent enough to trust. */
  current(): SigningKeys | undefined
  refresh(): Promise<void>
  /** Waits for keys that were fetched after `moment` on the monotonic clock. */
  refreshSince(moment: number): Promise<void>
  /** Why the latest fetch failed. */
  failure(): string | undefined
  /** The same, unless the issuer may well have no keys. */
  error(): string | undefined
  /** What discovery has found. */
  endpoints(): Endpoints
}

const fixed = (current: () => SigningKeys): IssuerKeys => ({
  current,
  refresh: () => Promise.resolve(),
  refreshSince: () => Promise.resolve(),
  failure: () => undefined,
  error: () => undefined,
  endpoints: () => ({}),
})

export async function openIssuerKeys(
  name: string,
  config: IssuerConfig,
  ask: AskIssuer,
  watcher: ReloadWatcher,
  log: Log,
): Promise<IssuerKeys> {
  if (config.jwksFile) {
    const keys = await keepFileLoaded(`issuer ${name}`, config.jwksFile, parseJwksFile, watcher)
    return fixed(() => keys.current)
  }
  const home = config.jwksUri ? new URL(config.jwksUri) : discoveryBase(config)
  if (!home) return fixed(() => new Map())

  const get = async (url: URL, accept = 'application/json') => {
    // Read each time, since it rotates. It goes only to an address that the configuration names.
    const bearer = config.tokenFile && url.origin === home.origin && (await readFile(config.tokenFile, 'utf8')).trim()
    return ask(url, { headers: { accept, ...(bearer && { authorization: `Bearer ${bearer}` }) } })
  }
  // With `introspection.url` an issuer needs neither discovery nor keys, until it has shown that it has them.
  let needsKeys = Boolean(config.jwksUri) || !config.introspection?.url
  const find = async (): Promise<Endpoints> =>
    config.jwksUri
      ? { jwksUri: config.jwksUri }
      : discover(get, home, config).catch((error) => {
          if (needsKeys || !isNotFound(error)) throw error
          return {}
        })
  const remote = new Refresher(
    async () => {
      const endpoints = await find()
      const { jwksUri } = endpoints
      if (!jwksUri && !config.introspection) throw new Error('discovery names no jwks_uri')
      if (jwksUri) needsKeys = true
      return { endpoints, keys: parseJwks(jwksUri ? await get(new URL(jwksUri), KEY_SET_TYPES) : { keys: [] }) }
    },
    Math.min(COOLDOWN_MS, config.refreshKeys / 2),
    (error) => {
      if (watcher.signal.aborted) return
      if (needsKeys) log('error', "cannot fetch an issuer's keys", { issuer: name, error })
      else log('info', 'discovery failed, so only opaque tokens of this issuer work', { issuer: name, error })
    },
  )
  const error = () => (needsKeys ? remote.error : undefined)
  void remote.refresh()
  const checkMs = Math.min(CHECK_MS, config.refreshKeys / 10)
  repeat(checkMs, watcher.signal, () => {
    // Early rather than late, or good keys could pass `maxKeyAge` before the next check.
    if (error() || remote.sinceAttemptMs + checkMs + remote.tookMs >= config.refreshKeys) void remote.refresh()
  })
  return {
    current: () => (remote.ageMs < config.maxKeyAge ? remote.value?.keys : undefined),
    refresh: () => remote.refresh(),
    refreshSince: (moment) => remote.refreshSince(moment, Math.min(UNKNOWN_KEY_COOLDOWN_MS, config.refreshKeys / 2)),
    failure: () => remote.error,
    error,
    endpoints: () => remote.value?.endpoints ?? {},
  }
}
