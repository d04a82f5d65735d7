import type { Config } from '../config/schema.js'
import type { Log } from '../core/log.js'
import { damageIn } from './lmdb-file.js'
import { embeddedPath, type OpenOptions, type Store } from './store.js'

const REMEDY =
  'Move it away, restore an export with `hopward store import`, and revoke again what was revoked since. Without one ' +
  'the store starts empty: earlier tasks, contexts and sessions look missing, and all revocations are forgotten.'

/** Throws if the embedded store's file could not be opened. It only reads, so a gateway may be using the file. */
export function checkStoreFile(dataDir: string): void {
  const path = embeddedPath(dataDir)
  const damage = damageIn(path)
  if (damage) throw new Error(`${path} is damaged: ${damage}. ${REMEDY}`)
}

/** Loads only the client that is needed. */
export async function openStore(
  { store, dataDir, publicUrl }: Pick<Config, 'store' | 'dataDir' | 'publicUrl'>,
  log: Log,
  asked: Omit<OpenOptions, 'publicUrl'> = {},
): Promise<Store> {
  const options = { ...asked, publicUrl }
  if (store.url) return (await import('./redis.js')).RedisStore.open(store.url, store, log, options)
  checkStoreFile(dataDir)
  return new (await import('./embedded.js')).EmbeddedStore(dataDir, log, options)
}
