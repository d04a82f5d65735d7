import { X509Certificate } from 'node:crypto'
import type { Trust } from '../../identity/spiffe/trust.js'
import type { Snapshots } from './snapshots.js'

const dates = (what: string, { validFrom, validTo }: X509Certificate) => ({
  what,
  from: Date.parse(validFrom),
  to: Date.parse(validTo),
})

const datesIn = (what: string, pem: string | undefined) => (pem ? [dates(what, new X509Certificate(pem))] : [])

/** The certificates in use. The metrics and the console show this one list. */
export class Certificates {
  readonly #added = new Map<string, () => string>()

  constructor(
    private readonly trust: Trust,
    private readonly snapshots: Snapshots,
  ) {}

  /** For a listener that loads its own. */
  add(what: string, currentPem: () => string): void {
    this.#added.set(what, currentPem)
  }

  /** Of each bundle, only the root that lasts longest. */
  get all(): { what: string; from: number; to: number }[] {
    const { serverPair, bundles } = this.trust
    const roots = [...bundles.current].flatMap(([domain, bundle]) =>
      bundle.roots
        .map((root) => dates(`bundle ${domain}`, root))
        .sort((a, b) => b.to - a.to)
        .slice(0, 1),
    )
    const outbound = [...this.snapshots.current.outbound.values()]
    return [
      ...datesIn('listener', serverPair?.cert),
      ...roots,
      ...outbound.flatMap(({ agent, own }) => datesIn(`outbound ${agent}`, own.certificate())),
      ...[...this.#added].flatMap(([what, currentPem]) => datesIn(what, currentPem())),
    ]
  }
}
