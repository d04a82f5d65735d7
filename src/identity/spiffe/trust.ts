import { setTimeout as sleep } from 'node:timers/promises'
import type { Config } from '../../config/schema.js'
import { type Current, keepFileLoaded, type ReloadWatcher } from '../../core/files/reloading.js'
import type { SigningKeys } from '../signing-keys.js'
import { type KeyPair, liveKeyPair } from './key-pair.js'
import { bundleOf, parseBundle, type TrustBundle, type TrustBundles } from './trust-bundle.js'
import { watchWorkloadApi } from './workload-api.js'
import { readJwtBundles, readX509State, type X509State } from './workload-messages.js'

const FIRST_SVID_TIMEOUT_MS = 60_000

/** Whom the gateway trusts and what it presents, from files and the Workload API, as both change. */
export class Trust {
  readonly bundles: { current: TrustBundles } = { current: new Map() }
  readonly #fileBundles = new Map<string, TrustBundle>()
  readonly #listeners = new Set<() => void>()
  #filePair: Current<KeyPair> | undefined
  #x509: X509State | undefined
  #jwtKeys = new Map<string, SigningKeys>()

  static async open(config: Config, watcher: ReloadWatcher): Promise<Trust> {
    const trust = new Trust()
    // Each domain reloads on its own, so that one broken file cannot hold back another's revocation.
    for (const [domain, { bundle: path }] of Object.entries(config.trustDomains)) {
      const install = (bundle: TrustBundle) => {
        trust.#fileBundles.set(domain, bundle)
        trust.#changed()
      }
      install((await keepFileLoaded(`bundle ${domain}`, path, parseBundle, watcher, install)).current)
    }
    if (config.tls) trust.#filePair = await liveKeyPair('certificate', config.tls, watcher, () => trust.#changed())
    if (config.workloadApi) await trust.#follow(config.workloadApi, config.jwtSvids !== undefined, watcher)
    return trust
  }

  /** For the listener. */
  get serverPair(): KeyPair | undefined {
    return this.#filePair?.current ?? this.#x509?.svid
  }

  /** For upstreams. */
  get clientPair(): KeyPair | undefined {
    return this.#x509?.svid ?? this.#filePair?.current
  }

  /** The trust domain of the SVID from the Workload API, while there is one. */
  get svidDomain(): string | undefined {
    return this.#x509?.trustDomain
  }

  /** Returns how to stop listening. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener)
    return () => this.#listeners.delete(listener)
  }

  async #follow({ socket, spiffeId }: NonNullable<Config['workloadApi']>, withJwt: boolean, watcher: ReloadWatcher) {
    const follow = (what: string, method: 'FetchX509SVID' | 'FetchJWTBundles', apply: (message?: Buffer) => void) =>
      new Promise<void>((resolve, reject) => {
        let lastError = 'it does not answer'
        const giveUp = () => reject(new Error(`the Workload API at ${socket} gave nothing usable: ${lastError}`))
        const handlers = {
          onMessage: (message: Buffer) => {
            apply(message)
            this.#changed()
            watcher.report(what)
            resolve()
          },
          onDenied: () => {
            apply()
            this.#changed()
          },
          onError(error: string) {
            lastError = error
            watcher.report(what, error)
          },
        }
        void watchWorkloadApi(socket, method, handlers, watcher.signal).then(giveUp)
        void sleep(FIRST_SVID_TIMEOUT_MS, undefined, { ref: false }).then(giveUp)
      })

    await follow('workload API', 'FetchX509SVID', (message) => {
      this.#x509 = message && readX509State(message, spiffeId)
      if (!message || this.#x509) return
      this.#changed()
      throw new Error(`it gives no SVID for ${spiffeId ?? 'this workload'}`)
    })
    if (!withJwt) return
    await follow('workload API JWT bundles', 'FetchJWTBundles', (message) => {
      this.#jwtKeys = message ? readJwtBundles(message) : new Map()
    })
  }

  #changed(): void {
    const streamed = [...(this.#x509?.authorities.keys() ?? []), ...this.#jwtKeys.keys()].map(
      (domain) => [domain, bundleOf(this.#x509?.authorities.get(domain) ?? [], this.#jwtKeys.get(domain))] as const,
    )
    this.bundles.current = new Map([...streamed, ...this.#fileBundles])
    for (const listener of this.#listeners) listener()
  }
}
