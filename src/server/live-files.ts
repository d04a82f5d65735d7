import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Config } from '../config/schema.js'
import { ProblemsError } from '../core/problem.js'
import { createKeyFile, parseKeyFile } from '../delegation/key-file.js'
import { KeySet } from '../delegation/key-set.js'
import { type Current, keepFileLoaded, keepLoaded, type ReloadWatcher } from '../files/reloading.js'
import { compilePolicy } from '../policy/compile.js'
import type { Policy } from '../policy/model.js'
import { readPolicyFiles } from '../policy/read.js'

export function livePolicy(path: string, watcher: ReloadWatcher, onChange: (policy: Policy) => void) {
  const build = (files: Parameters<typeof compilePolicy>[0]) => {
    const { policy, problems } = compilePolicy(files)
    if (!policy) throw new ProblemsError(problems)
    return policy
  }
  return keepLoaded({ what: 'policy', read: () => readPolicyFiles(path), build }, watcher, onChange)
}

export async function liveKeys({ keys, dataDir }: Config, watcher: ReloadWatcher): Promise<Current<KeySet>> {
  const path = keys ?? join(dataDir, 'keys.json')
  if (!keys && !existsSync(path)) await createKeyFile(path)
  return keepFileLoaded('keys', path, (file) => new KeySet(parseKeyFile(file)), watcher)
}
