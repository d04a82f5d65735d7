import { createPrivateKey, X509Certificate } from 'node:crypto'
import { createSecureContext } from 'node:tls'
import { keepLoaded, type ReloadWatcher, readFiles } from '../../core/files/reloading.js'
import type { SourceFile } from '../../core/files/yaml-file.js'
import { errorMessage } from '../../core/text.js'

/** In PEM. */
export interface KeyPair {
  readonly cert: string
  readonly key: string
}

/** Throws unless the two belong together. */
export function checkKeyPair(pair: KeyPair): KeyPair {
  // OpenSSL itself lets a key of another type pass.
  if (!new X509Certificate(pair.cert).checkPrivateKey(createPrivateKey(pair.key))) throw new Error('they do not match')
  createSecureContext(pair)
  return pair
}

/** A writer replaces the two files one after the other, and the old pair serves until they match again. */
export function liveKeyPair(what: string, paths: KeyPair, watcher: ReloadWatcher, onChange: () => void) {
  const build = (files: SourceFile[]) => {
    const [cert = '', key = ''] = files.map(({ bytes }) => new TextDecoder().decode(bytes))
    try {
      return checkKeyPair({ cert, key })
    } catch (error) {
      throw new Error(`${paths.cert} and ${paths.key} are not a certificate and its key: ${errorMessage(error)}`)
    }
  }
  return keepLoaded({ what, read: () => readFiles([paths.cert, paths.key]), build }, watcher, onChange)
}
