import { X509Certificate } from 'node:crypto'
import type { DetailedPeerCertificate, TLSSocket } from 'node:tls'
import type { Workload } from '../core/credentials.js'
import type { Current } from '../files/reloading.js'
import { MAX_CHAIN_LENGTH, type Svid, verifySvid } from './svid.js'
import type { TrustBundles } from './trust-bundle.js'

/** The certificate on one connection. It is checked again whenever the bundles change or it runs out. */
export class TlsPeer {
  readonly #chain: X509Certificate[]
  readonly #handshakeError: string | undefined
  #checkedAgainst: TrustBundles | undefined
  #verdict: Svid | string = 'not checked'

  constructor(
    socket: TLSSocket,
    private readonly bundles: Current<TrustBundles>,
  ) {
    this.#chain = presentedChain(socket.getPeerCertificate(true))
    this.#handshakeError = socket.authorized ? undefined : `the TLS handshake found ${socket.authorizationError}`
  }

  /** Undefined when there is no certificate; text when it is no good. */
  workload(now: number): Workload | string | undefined {
    if (this.#chain.length === 0) return undefined
    const svid = this.#verify(now)
    if (typeof svid === 'string') return svid
    return { spiffeId: svid.spiffeId, holds: (later) => typeof this.#verify(later) !== 'string' }
  }

  #verify(now: number): Svid | string {
    const { current } = this.bundles
    if (current !== this.#checkedAgainst || (typeof this.#verdict !== 'string' && now >= this.#verdict.expiresAt)) {
      this.#checkedAgainst = current
      const verdict = verifySvid(this.#chain, current, now)
      // OpenSSL also enforces path length, name constraints and key purposes.
      this.#verdict = typeof verdict === 'string' ? verdict : (this.#handshakeError ?? verdict)
    }
    return this.#verdict
  }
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
