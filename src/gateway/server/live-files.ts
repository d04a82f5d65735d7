import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { Worker } from 'node:worker_threads'
import { createKeyFile, parseKeyFile } from '../../chain/key-file.js'
import { KeySet } from '../../chain/key-set.js'
import { issuerUrls } from '../../config/issuer-urls.js'
import type { Config } from '../../config/schema.js'
import {
  type Current,
  followFiles,
  keepFileLoaded,
  keepLoaded,
  type ReloadWatcher,
} from '../../core/files/reloading.js'
import type { SourceFile } from '../../core/files/yaml-file.js'
import { LastGood } from '../../policy/fallback.js'
import { type Loaded, policyOrDenies } from '../../policy/load.js'
import type { Policy } from '../../policy/model.js'
import { readPolicyFiles } from '../../policy/read.js'
import type { ReadableDenies } from '../../policy/readable-denies.js'
import { vainBan } from './mismatches.js'

/** Below this, compiling takes less time than starting a thread. */
const INLINE_POLICY_BYTES = 16 * 1024

async function load(files: SourceFile[]): Promise<Loaded> {
  if (files.reduce((size, { bytes }) => size + bytes.length, 0) <= INLINE_POLICY_BYTES) return policyOrDenies(files)
  const [loaded] = await once(
    new Worker(new URL('./compile-worker.js', import.meta.url), { workerData: files }),
    'message',
  )
  return loaded
}

async function compile(files: SourceFile[]): Promise<Policy> {
  const loaded = await load(files)
  if ('error' in loaded) throw new Error(loaded.error)
  return loaded.policy
}

/**
 * A reload that fails still adds the deny rules that can be read, so that nobody's typo holds up an emergency.
 * A ban at an unknown issuer fails it too. `config` gives the configuration in force, whose issuers may change.
 */
export async function livePolicy(
  config: () => Config,
  watcher: ReloadWatcher,
  onChange: (policy: Policy) => void,
): Promise<Current<Policy>> {
  let lastGood: LastGood | undefined
  let fallback: Policy | undefined
  let isStale = () => false
  const issuers = () => new Map(Object.entries(config().issuers).map(([name, issuer]) => [name, issuerUrls(issuer)]))
  const fail = (error: string, readable: ReadableDenies) => {
    fallback = lastGood?.with(readable, issuers())
    if (fallback) onChange(fallback)
    return new Error(error)
  }
  const build = async (files: SourceFile[]) => {
    isStale = () => false
    const loaded = await load(files)
    if ('error' in loaded) throw fail(loaded.error, loaded.readable)
    const { policy, readable } = loaded
    if (readable) {
      const problem = vainBan(config(), policy)
      isStale = () => vainBan(config(), policy) !== problem
      if (problem) throw fail(problem, readable)
    }
    lastGood = new LastGood(policy, issuers())
    fallback = undefined
    return policy
  }
  const read = () => readPolicyFiles(config().policies)
  const good = await keepLoaded({ what: 'policy', read, build, isStale: () => isStale() }, watcher, onChange)
  return {
    get current() {
      return fallback ?? good.current
    },
  }
}

/** A broken shadow is reported, but never keeps the gateway from starting. */
export function liveShadow(
  path: string,
  watcher: ReloadWatcher,
  onChange: (policy: Policy) => void,
): Promise<Current<Policy | undefined>> {
  return followFiles({ what: 'shadow policy', read: () => readPolicyFiles(path), build: compile }, watcher, onChange)
}

export async function liveKeys({ keys, dataDir }: Config, watcher: ReloadWatcher): Promise<Current<KeySet>> {
  const path = keys ?? join(dataDir, 'keys.json')
  if (!keys && !existsSync(path)) await createKeyFile(path)
  return keepFileLoaded('keys', path, (file) => new KeySet(parseKeyFile(file)), watcher)
}
