import type { Config } from '../config/schema.js'
import type { Log } from '../core/log.js'
import type { OpenOptions, Store } from './store.js'

/** Loads only the client that is needed. */
export async function openStore(
  { store, dataDir }: Pick<Config, 'store' | 'dataDir'>,
  log: Log,
  options: OpenOptions = {},
): Promise<Store> {
  if (store.url) return (await import('./redis.js')).RedisStore.open(store.url, store, log, options)
  return new (await import('./embedded.js')).EmbeddedStore(dataDir, log, options)
}
