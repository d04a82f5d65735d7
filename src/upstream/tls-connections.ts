import type { X509Certificate } from 'node:crypto'
import { checkServerIdentity, createSecureContext, type DetailedPeerCertificate, type PeerCertificate } from 'node:tls'
import type { UpstreamConfig } from '../config/schema.js'
import { parseSpiffeId } from '../core/spiffe-id.js'
import { type Current, keepFileLoaded, type ReloadWatcher } from '../files/reloading.js'
import { type KeyPair, liveKeyPair } from '../identity/spiffe/key-pair.js'
import { verifySvid } from '../identity/spiffe/svid.js'
import { presentedChain } from '../identity/spiffe/tls-peer.js'
import type { Trust } from '../identity/spiffe/trust.js'
import { parseBundle, type TrustBundle } from '../identity/spiffe/trust-bundle.js'
import { repeat } from '../net/refresher.js'
import { Connections } from './connections.js'

const CHECK_MS = 500
/** Connections are replaced this long before a certificate on them expires. */
const RENEW_BEFORE_MS = 30_000

type TlsConfig = NonNullable<UpstreamConfig['tls']>

/** Connections made with one set of TLS material, and the certificates that the agent has shown on them. */
interface Generation {
  readonly connections: Connections
  readonly chains: Map<string, X509Certificate[]>
}

/** One upstream's TLS connections. New material starts new ones, and old ones finish their calls. */
export class TlsConnections {
  readonly #generations = new Set<Generation>()
  #newest: Generation | undefined
  #ownPair: Current<KeyPair> | undefined
  #ca: Current<TrustBundle> | undefined

  private constructor(
    private readonly config: TlsConfig,
    private readonly trust: Trust,
    private readonly maxReplyBytes: number,
  ) {}

  static async open(name: string, config: TlsConfig, trust: Trust, maxReplyBytes: number, watcher: ReloadWatcher) {
    const self = new TlsConnections(config, trust, maxReplyBytes)
    const { ca, cert, key } = config
    const changed = () => self.#review(true)
    if (cert && key) self.#ownPair = await liveKeyPair(`certificate for ${name}`, { cert, key }, watcher, changed)
    if (ca) self.#ca = await keepFileLoaded(`ca of ${name}`, ca, parseBundle, watcher, () => self.#destroyUnrooted())
    if (config.spiffeId) trust.onChange(changed)
    repeat(CHECK_MS, watcher.signal, () => self.#review(false))
    watcher.signal.addEventListener('abort', () => {
      for (const generation of self.#generations) self.#end(generation, 'destroy')
    })
    return self
  }

  get current(): Connections {
    this.#newest ??= this.#begin()
    return this.#newest.connections
  }

  #begin(): Generation {
    const { spiffeId } = this.config
    const bundle = spiffeId
      ? this.trust.bundles.current.get(parseSpiffeId(spiffeId)?.trustDomain ?? '')
      : this.#ca?.current
    const pair = this.#ownPair?.current ?? (spiffeId ? this.trust.clientPair : undefined)
    // A pinned agent with no bundle gets an empty list: without one, Node trusts the system's CAs.
    const ca = bundle?.roots.map(String) ?? (spiffeId ? [] : undefined)
    const chains = new Map<string, X509Certificate[]>()
    const verify = (host: string, certificate: PeerCertificate) => {
      const chain = presentedChain(certificate as DetailedPeerCertificate)
      const fault = spiffeId ? this.#fault(chain, Date.now()) : undefined
      const error = spiffeId ? fault && new Error(fault) : checkServerIdentity(host, certificate)
      if (!error) chains.set(certificate.fingerprint256, chain)
      return error || undefined
    }
    const connections = new Connections(this.maxReplyBytes, { context: createSecureContext({ ...pair, ca }), verify })
    const generation = { connections, chains }
    this.#generations.add(generation)
    return generation
  }

  #fault(chain: readonly X509Certificate[], now: number): string | undefined {
    const svid = verifySvid(chain, this.trust.bundles.current, now)
    if (typeof svid === 'string') return svid
    return svid.spiffeId === this.config.spiffeId
      ? undefined
      : `the agent is ${svid.spiffeId}, not ${this.config.spiffeId}`
  }

  #review(materialChanged: boolean): void {
    const now = Date.now()
    for (const generation of this.#generations) {
      const chains = [...generation.chains.values()]
      const expiresAt = Math.min(...chains.map(([leaf]) => Date.parse(leaf?.validTo ?? '')))
      const distrusted = materialChanged && this.config.spiffeId && chains.some((chain) => this.#fault(chain, now))
      if (now >= expiresAt || distrusted) this.#end(generation, 'destroy')
      else if (generation === this.#newest && (materialChanged || expiresAt - now < RENEW_BEFORE_MS))
        this.#end(generation, 'close')
    }
  }

  #destroyUnrooted(): void {
    const roots = this.#ca?.current.roots ?? []
    for (const generation of this.#generations) {
      const rooted = [...generation.chains.values()].every((chain) =>
        roots.some((root) => chain.at(-1)?.raw.equals(root.raw)),
      )
      if (!rooted) this.#end(generation, 'destroy')
    }
    this.#review(true)
  }

  #end(generation: Generation, how: 'close' | 'destroy'): void {
    if (generation === this.#newest) this.#newest = undefined
    void generation.connections.end(how).then(() => this.#generations.delete(generation))
  }
}
