import { LRUCache } from 'lru-cache'
import type { MeshConfig } from '../../config/schema.js'
import type { Workload } from '../../core/credentials.js'
import type { Current } from '../../core/files/reloading.js'
import { addressMatcher } from '../../core/net/address.js'
import { parseSpiffeId } from '../../core/spiffe-id.js'
import { errorMessage, quote } from '../../core/text.js'
import type { Presentation } from '../presentation.js'
import { leafId, verifyLeaf, verifySvid } from '../spiffe/svid.js'
import { PeerCertificate } from '../spiffe/tls-peer.js'
import type { TrustBundles } from '../spiffe/trust-bundle.js'
import { type Assertion, MESH_FORMATS, type MeshFormat } from './formats.js'

const CACHED_HEADER_CHARACTERS = 16 * 1024 * 1024

/** A workload; text that says why the header is no good; or why there is no identity. */
export type MeshIdentity = Workload | string | { readonly absence: string }

/** Takes the caller's identity from a proxy that has ended its mutual TLS. */
export class Mesh {
  readonly #format: MeshFormat
  readonly #isProxy: (address: string | undefined) => boolean
  readonly #parsed = new LRUCache<string, (now: number) => MeshIdentity>({
    maxSize: CACHED_HEADER_CHARACTERS,
    sizeCalculation: (_, key) => key.length + 256,
  })

  constructor(
    private readonly config: MeshConfig,
    private readonly bundles: Current<TrustBundles>,
    private readonly hasBundle: (trustDomain: string) => boolean,
  ) {
    this.#format = MESH_FORMATS[config.header]
    this.#isProxy = addressMatcher(config.from)
  }

  identity(request: Presentation, now: number): MeshIdentity {
    const { headers } = this.#format
    const [name] = headers
    const values = headers.map((header) => request.header(header))
    if (!values[0])
      return {
        absence: `there is no ${name} header: the caller showed the mesh no certificate, or the proxy does not set it`,
      }
    if (!this.#isProxy(request.peer)) return { absence: `${name} was ignored, as ${request.peer} is not in mesh.from` }
    // The chain is a list, and so may be split over several lines.
    const repeated = headers.find((header) => header !== 'client-cert-chain' && request.isRepeated(header))
    if (repeated) return `the ${repeated} header is repeated`

    const key = values.join('\n')
    const cached = this.#parsed.get(key)
    if (cached) return cached(now)
    try {
      const identity = this.accept(this.#format.read(values, this.config))
      this.#parsed.set(key, identity)
      return identity(now)
    } catch (error) {
      return `the ${name} header cannot be used: ${errorMessage(error)}`
    }
  }

  /** The check of what a proxy asserts, to be run on each request that carries it. */
  accept(assertion: Assertion | undefined): (now: number) => MeshIdentity {
    const onlyProxies = () => ({ absence: 'the mesh header names only proxies, and no caller behind them' })
    if (!assertion) return onlyProxies
    const { chain = [], thumbprint, id: written = '' } = assertion
    const [leaf] = chain
    const id = leaf ? leafId(leaf) : (parseSpiffeId(written) ?? `${quote(written)} is not a workload's SPIFFE ID`)
    if (typeof id === 'string') return () => id
    if (this.config.proxies.includes(id.id)) return onlyProxies
    if (!this.config.trustDomains.includes(id.trustDomain)) {
      return () => `the trust domain ${id.trustDomain} is not in mesh.trustDomains`
    }
    if (!leaf) return () => ({ spiffeId: id.id, thumbprint, holds: () => true })

    // A proxy pools its CAs, so where the domain has a source of bundles, the chain must lead there too.
    const peer = new PeerCertificate(leaf, this.bundles, (bundles, now) =>
      this.hasBundle(id.trustDomain) ? verifySvid(chain, bundles, now) : verifyLeaf(leaf, now),
    )
    return (now) => peer.workload(now)
  }
}
