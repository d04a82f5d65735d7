import type { Config } from '../config/schema.js'
import type { Log } from '../core/log.js'
import type { Store } from './store.js'

/** Loads only the client that is needed. */
export async function openStore({ store, dataDir }: Pick<Config, 'store' | 'dataDir'>, log: Log): Promise<Store> {
  if (store.url) return (await import('./redis.js')).RedisStore.open(store.url, store, log)
  return new (await import('./embedded.js')).EmbeddedStore(dataDir, log)
}
