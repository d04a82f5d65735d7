import { X509Certificate } from 'node:crypto'
import { checkServerIdentity, createSecureContext, type DetailedPeerCertificate, type PeerCertificate } from 'node:tls'
import type { UpstreamConfig } from '../../config/schema.js'
import { type Current, keepFileLoaded, type ReloadWatcher } from '../../core/files/reloading.js'
import { repeat } from '../../core/net/refresher.js'
import { parseSpiffeId } from '../../core/spiffe-id.js'
import { isSignedBy } from '../../identity/spiffe/certificate.js'
import { type KeyPair, liveKeyPair } from '../../identity/spiffe/key-pair.js'
import { verifySvid } from '../../identity/spiffe/svid.js'
import { presentedChain } from '../../identity/spiffe/tls-peer.js'
import type { Trust } from '../../identity/spiffe/trust.js'
import { parseBundle, type TrustBundle } from '../../identity/spiffe/trust-bundle.js'
import { Connections } from './connections.js'

const CHECK_MS = 500
/** Connections are replaced this long before a certificate on them expires. */
const RENEW_BEFORE_MS = 30_000

type TlsConfig = NonNullable<UpstreamConfig['tls']>

/** For connections that are made in an agent's name, and so never show the gateway's own certificate. */
export interface OnBehalf {
  /** What to present when the configuration names no files. */
  pair(): KeyPair | undefined
  /** The server is this gateway's listener, whose certificate is known. */
  readonly toSelf: boolean
}

/** A certificate of the agent's, for as long as something runs under it. */
interface Shown {
  readonly chain: readonly X509Certificate[]
  /** When it stops being good; 0 once it has. */
  goodUntil: number
  readonly uses: Map<() => void, Connections>
}

/** One upstream's TLS connections. New material starts new ones, and old ones finish their calls. */
export class TlsConnections {
  readonly #all = new Set<Connections>()
  readonly #shown = new Map<string, Shown>()
  #newest: Connections | undefined
  #ownPair: Current<KeyPair> | undefined
  #ca: Current<TrustBundle> | undefined

  private constructor(
    private readonly config: TlsConfig,
    private readonly trust: Trust,
    private readonly onBehalf: OnBehalf | undefined,
  ) {}

  static async open(name: string, config: TlsConfig, trust: Trust, watcher: ReloadWatcher, onBehalf?: OnBehalf) {
    const self = new TlsConnections(config, trust, onBehalf)
    const { ca, cert, key } = config
    const changed = () => self.#materialChanged()
    if (cert && key) self.#ownPair = await liveKeyPair(`certificate for ${name}`, { cert, key }, watcher, changed)
    if (ca) self.#ca = await keepFileLoaded(`ca of ${name}`, ca, parseBundle, watcher, changed)
    if (config.spiffeId || onBehalf) watcher.signal.addEventListener('abort', trust.onChange(changed))
    repeat(CHECK_MS, watcher.signal, () => self.#review())
    watcher.signal.addEventListener('abort', () => {
      for (const connections of self.#all) void connections.end('destroy')
    })
    return self
  }

  get current(): Connections {
    this.#newest ??= this.#begin()
    return this.#newest
  }

  /** The certificate and key that the configuration names. */
  get ownPair(): KeyPair | undefined {
    return this.#ownPair?.current
  }

  /** Resolves once the calls under way have finished. */
  async drain(): Promise<void> {
    this.#newest = undefined
    await Promise.all([...this.#all].map((connections) => connections.end('close')))
  }

  #begin(): Connections {
    const { spiffeId } = this.config
    const bundle = spiffeId
      ? this.trust.bundles.current.get(parseSpiffeId(spiffeId)?.trustDomain ?? '')
      : this.#ca?.current
    const { onBehalf, trust } = this
    const pair = this.#ownPair?.current ?? (onBehalf ? onBehalf.pair() : spiffeId ? trust.clientPair : undefined)
    const own = onBehalf?.toSelf ? new X509Certificate(trust.serverPair?.cert ?? '') : undefined
    // A pinned agent with no bundle gets an empty list: without one, Node trusts the system's CAs.
    const ca = bundle?.roots.map(String) ?? (spiffeId ? [] : undefined)
    const connections: Connections = new Connections({
      context: createSecureContext({ ...pair, ca, ...(own && { ca: String(own), allowPartialTrustChain: true }) }),
      verify: (host, certificate) => {
        if (own) return own.raw.equals(certificate.raw) ? undefined : new Error("it is not this gateway's certificate")
        if (!spiffeId) return checkServerIdentity(host, certificate)
        const verdict = this.#judge(chainOf(certificate))
        return typeof verdict === 'string' ? new Error(verdict) : undefined
      },
      watch: (certificate, cut) => this.#watch(certificate, cut, connections),
    })
    this.#all.add(connections)
    return connections
  }

  #watch(certificate: PeerCertificate, cut: () => void, connections: Connections): () => void {
    const { fingerprint256: key } = certificate
    const chain = this.#shown.get(key)?.chain ?? chainOf(certificate)
    const shown = this.#shown.get(key) ?? { chain, goodUntil: Number(this.#judge(chain)) || 0, uses: new Map() }
    this.#shown.set(key, shown)
    shown.uses.set(cut, connections)
    return () => {
      if (shown.uses.delete(cut) && shown.uses.size === 0) this.#shown.delete(key)
    }
  }

  /** When the chain stops being good, or why it is not. */
  #judge(chain: readonly X509Certificate[]): number | string {
    const { spiffeId } = this.config
    if (!spiffeId) {
      const rooted = this.#ca?.current.roots.some((root) => chain.some((link) => isSignedBy(link, root))) ?? true
      return rooted ? Math.min(...chain.map(({ validTo }) => Date.parse(validTo))) : 'its CA has been removed'
    }
    const svid = verifySvid(chain, this.trust.bundles.current, Date.now())
    if (typeof svid === 'string') return svid
    return svid.spiffeId === spiffeId ? svid.expiresAt : `the agent is ${svid.spiffeId}, not ${spiffeId}`
  }

  #materialChanged(): void {
    for (const shown of this.#shown.values()) shown.goodUntil = Number(this.#judge(shown.chain)) || 0
    this.#retire()
    this.#review()
  }

  #review(): void {
    const now = Date.now()
    for (const { goodUntil, uses } of this.#shown.values()) {
      if (goodUntil - now >= RENEW_BEFORE_MS) continue
      for (const [cut, connections] of uses) {
        if (connections === this.#newest) this.#retire()
        if (now >= goodUntil) cut()
      }
    }
  }

  #retire(): void {
    const connections = this.#newest
    this.#newest = undefined
    void connections?.end('close').then(() => this.#all.delete(connections))
  }
}

const chainOf = (certificate: PeerCertificate) => presentedChain(certificate as DetailedPeerCertificate)
