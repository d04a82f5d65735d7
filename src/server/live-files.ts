import { createPrivateKey, X509Certificate } from 'node:crypto'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { createSecureContext } from 'node:tls'
import type { Config } from '../config/schema.js'
import { ProblemsError } from '../core/problem.js'
import { errorMessage } from '../core/text.js'
import { createKeyFile, parseKeyFile } from '../delegation/key-file.js'
import { KeySet } from '../delegation/key-set.js'
import { type Current, keepFileLoaded, keepLoaded, type ReloadWatcher, readFiles } from '../files/reloading.js'
import { parseBundle, type TrustBundle, type TrustBundles } from '../identity/trust-bundle.js'
import { compilePolicy } from '../policy/compile.js'
import type { Policy } from '../policy/model.js'
import { readPolicyFiles } from '../policy/read.js'

export interface KeyPair {
  readonly cert: Buffer
  readonly key: Buffer
}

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

export function liveKeyPair(paths: { cert: string; key: string }, watcher: ReloadWatcher, onChange: () => void) {
  const build = (files: Awaited<ReturnType<typeof readFiles>>): KeyPair => {
    const [cert = Buffer.alloc(0), key = Buffer.alloc(0)] = files.map(({ bytes }) => Buffer.from(bytes))
    try {
      // OpenSSL itself lets a key of another type pass.
      if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))) throw new Error('they do not match')
      createSecureContext({ cert, key })
    } catch (error) {
      throw new Error(`${paths.cert} and ${paths.key} are not a certificate and its key: ${errorMessage(error)}`)
    }
    return { cert, key }
  }
  return keepLoaded({ what: 'certificate', read: () => readFiles([paths.cert, paths.key]), build }, watcher, onChange)
}

/** Each domain reloads on its own, so that one broken file cannot hold back another's revocation. */
export async function liveBundles({ trustDomains }: Config, watcher: ReloadWatcher, onChange: () => void) {
  const bundles: { current: TrustBundles } = { current: new Map() }
  for (const [domain, { bundle: path }] of Object.entries(trustDomains)) {
    const install = (bundle: TrustBundle) => {
      bundles.current = new Map(bundles.current).set(domain, bundle)
      onChange()
    }
    install((await keepFileLoaded(`bundle ${domain}`, path, parseBundle, watcher, install)).current)
  }
  return bundles
}
