import { X509Certificate } from 'node:crypto'
import type { DetailedPeerCertificate, TLSSocket } from 'node:tls'
import type { Workload } from '../../core/credentials.js'
import type { Current } from '../../core/files/reloading.js'
import { sha256 } from '../../core/text.js'
import { MAX_CHAIN_LENGTH, type Svid, verifySvid } from './svid.js'
import type { TrustBundles } from './trust-bundle.js'

type Verify = (bundles: TrustBundles, now: number) => Svid | string

/** A certificate that is checked once, and again whenever the bundles change or it runs out. */
export class PeerCertificate {
  readonly #thumbprint: string
  #checkedAgainst: TrustBundles | undefined
  #verdict: (Workload & Svid) | string = 'not checked'

  constructor(
    leaf: X509Certificate,
    private readonly bundles: Current<TrustBundles>,
    private readonly verify: Verify,
  ) {
    this.#thumbprint = sha256(leaf.raw)
  }

  /** Text says why it is no good. */
  workload(now: number): (Workload & Svid) | string {
    const { current } = this.bundles
    if (current !== this.#checkedAgainst || typeof this.#verdict === 'string' || now >= this.#verdict.expiresAt) {
      this.#checkedAgainst = current
      const svid = this.verify(current, now)
      const holds = (later: number) => typeof this.workload(later) !== 'string'
      this.#verdict = typeof svid === 'string' ? svid : { ...svid, thumbprint: this.#thumbprint, holds }
    }
    return this.#verdict
  }
}

/** Null when the client sent no certificate. */
export function tlsPeer(socket: TLSSocket, bundles: Current<TrustBundles>): PeerCertificate | null {
  const chain = presentedChain(socket.getPeerCertificate(true))
  const [leaf] = chain
  const handshakeError = socket.authorized ? undefined : `the TLS handshake found ${socket.authorizationError}`
  if (!leaf) return null
  return new PeerCertificate(leaf, bundles, (current, now) => {
    const verdict = verifySvid(chain, current, now)
    // OpenSSL also enforces path length, name constraints and key purposes.
    return typeof verdict === 'string' ? verdict : (handshakeError ?? verdict)
  })
}

/** Node links these by name only, so they are candidates for `verifySvid` and prove nothing. */
export function presentedChain(leaf: Partial<DetailedPeerCertificate> | null): X509Certificate[] {
  const chain: X509Certificate[] = []
  let link = leaf
  while (link?.raw && chain.length < MAX_CHAIN_LENGTH) {
    chain.push(new X509Certificate(link.raw))
    link = link.issuerCertificate === link ? null : (link.issuerCertificate ?? null)
  }
  return chain
}
