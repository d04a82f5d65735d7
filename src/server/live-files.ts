import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Config } from '../config/schema.js'
import { createKeyFile, parseKeyFile } from '../delegation/key-file.js'
import { KeySet } from '../delegation/key-set.js'
import { type Current, followFiles, keepFileLoaded, keepLoaded, type ReloadWatcher } from '../files/reloading.js'
import { compileOrThrow } from '../policy/compile.js'
import type { Policy } from '../policy/model.js'
import { readPolicyFiles } from '../policy/read.js'

export function livePolicy(path: string, watcher: ReloadWatcher, onChange: (policy: Policy) => void) {
  return keepLoaded({ what: 'policy', read: () => readPolicyFiles(path), build: compileOrThrow }, watcher, onChange)
}

/** A broken shadow is reported, but never keeps the gateway from starting. */
export function liveShadow(path: string, watcher: ReloadWatcher): Promise<Current<Policy | undefined>> {
  return followFiles({ what: 'shadow policy', read: () => readPolicyFiles(path), build: compileOrThrow }, watcher)
}

export async function liveKeys({ keys, dataDir }: Config, watcher: ReloadWatcher): Promise<Current<KeySet>> {
  const path = keys ?? join(dataDir, 'keys.json')
  if (!keys && !existsSync(path)) await createKeyFile(path)
  return keepFileLoaded('keys', path, (file) => new KeySet(parseKeyFile(file)), watcher)
}
