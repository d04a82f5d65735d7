import { X509Certificate } from 'node:crypto'
import type { Trust } from '../../identity/spiffe/trust.js'
import type { Parts } from '../parts.js'
import type { Reloads } from './reloads.js'

/** The listener's certificate, and the root of each bundle that lasts longest. */
export function certificatesInUse({ serverPair, bundles }: Trust): { what: string; from: number; to: number }[] {
  const dates = (what: string, { validFrom, validTo }: X509Certificate) => ({
    what,
    from: Date.parse(validFrom),
    to: Date.parse(validTo),
  })
  const roots = [...bundles.current].flatMap(([domain, bundle]) =>
    bundle.roots
      .map((root) => dates(`bundle ${domain}`, root))
      .sort((a, b) => b.to - a.to)
      .slice(0, 1),
  )
  return serverPair ? [dates('listener', new X509Certificate(serverPair.cert)), ...roots] : roots
}

/** Gauges that are read when they are scraped. */
export function registerStateMetrics(parts: Parts, trust: Trust, reloads: Reloads): void {
  const { metrics, policy, streams, cards, audit, store } = parts
  const { tokens } = parts.authenticator
  const single = (name: string, help: string, read: () => number) => metrics.gauge(name, help, [], () => [[{}, read()]])

  single('hopward_open_streams', 'Streams being relayed.', () => streams.all.size)
  single('hopward_audit_failing', '1 while the audit log cannot be written.', () => (audit.error ? 1 : 0))
  single('hopward_store_up', '1 while the store answers.', () => (store.error ? 0 : 1))
  metrics.gauge('hopward_policy_info', 'The policy in force.', ['hash'], () => [[{ hash: policy.current.hash }, 1]])
  metrics.gauge('hopward_reload_failing', '1 while changed files are unusable and older ones hold.', ['what'], () =>
    [...reloads.errors].map(([what, error]) => [{ what }, error ? 1 : 0]),
  )
  metrics.gauge('hopward_issuer_up', '1 when the latest call to an issuer worked.', ['issuer'], () =>
    tokens.issuers.map((one) => [{ issuer: one.name }, tokens.errorOf(one) ? 0 : 1]),
  )
  metrics.gauge('hopward_card_drift', "Skills on an agent's card that the policy lacks.", ['target'], () =>
    [...cards.drift()].map(([target, { unlisted }]) => [{ target }, unlisted.length]),
  )
  metrics.gauge(
    'hopward_certificate_start_timestamp_seconds',
    'When a certificate in use became valid.',
    ['what'],
    () => certificatesInUse(trust).map(({ what, from }) => [{ what }, from / 1000]),
  )
  metrics.gauge('hopward_certificate_expiry_timestamp_seconds', 'When a certificate in use expires.', ['what'], () =>
    certificatesInUse(trust).map(({ what, to }) => [{ what }, to / 1000]),
  )
}
