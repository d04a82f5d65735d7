import { existsSync } from 'node:fs'
import { loadConfig } from '../config/load.js'
import { openStore } from '../store/open.js'
import { embeddedPath, type OpenOptions, type Store } from '../store/store.js'

/** Opens the store that a configuration names, beside any gateway that is using it. `name` says which it is. */
export async function withStore<T>(
  configFile: string,
  { mustExist, ...options }: OpenOptions & { mustExist?: boolean },
  use: (store: Store, name: string) => Promise<T>,
): Promise<T> {
  const config = await loadConfig(configFile)
  const { url } = config.store
  // Opening would make an empty store, and a backup or a revocation there would look like a success.
  if (mustExist && !url && !existsSync(embeddedPath(config.dataDir))) {
    throw new Error(`there is no store in ${config.dataDir}`)
  }
  const store = await openStore(config, () => {}, { ...options, refuseLoss: true })
  try {
    return await use(store, url ? `the store at ${new URL(url).host}` : embeddedPath(config.dataDir))
  } finally {
    await store.close()
  }
}
