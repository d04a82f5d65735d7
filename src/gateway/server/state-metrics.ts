import type { Services } from '../services.js'
import { driftOf } from './card-drift.js'
import type { Certificates } from './certificates.js'
import type { Reloads } from './reloads.js'
import type { Snapshots } from './snapshots.js'

/** Gauges that are read when they are scraped. */
export function registerStateMetrics(
  services: Services,
  snapshot: Snapshots,
  certificates: Certificates,
  reloads: Reloads,
): void {
  const { metrics, streams, lateReplies, audit, store } = services
  const single = (name: string, help: string, read: () => number) => metrics.gauge(name, help, [], () => [[{}, read()]])

  single('hopward_open_streams', 'Streams being relayed.', () => streams.all.size)
  single(
    'hopward_late_replies',
    'Sends that are still followed after their callers have gone.',
    () => lateReplies.all.size,
  )
  single('hopward_held_calls', 'Calls that are waiting for an approval.', () => services.approvals.held.size)
  single('hopward_restart_needed', '1 while an edit to gateway.yaml needs a restart.', () =>
    Math.min(reloads.restartNeeded.length, 1),
  )
  single('hopward_audit_failing', '1 while the audit log cannot be written.', () => (audit.error ? 1 : 0))
  single('hopward_store_up', '1 while the store answers.', () => (store.error ? 0 : 1))
  single('hopward_store_full', '1 while the store has no room for new tasks and sessions.', () => (store.full ? 1 : 0))
  metrics.counter(
    'hopward_store_losses_total',
    'Times that the store was found to have lost data.',
    () => store.identity.losses,
  )
  metrics.gauge('hopward_policy_info', 'The policy in force.', ['hash'], () => [
    [{ hash: snapshot.current.policy.hash }, 1],
  ])
  metrics.gauge('hopward_policy_last_good_info', 'The last policy that loaded whole.', ['hash'], () => {
    const { hash, fallback } = snapshot.current.policy
    return [[{ hash: fallback?.lastGood ?? hash }, 1]]
  })
  metrics.gauge('hopward_fallback_denies', 'Deny rules in policy files that do not load.', ['state'], () =>
    (['added', 'skipped'] as const).map((state) => [{ state }, snapshot.current.policy.fallback?.[state].length ?? 0]),
  )
  metrics.gauge('hopward_reload_failing', '1 while changed files are unusable and older ones hold.', ['what'], () =>
    [...reloads.errors].map(([what, error]) => [{ what }, error ? 1 : 0]),
  )
  metrics.gauge('hopward_issuer_up', '1 when the latest call to an issuer worked.', ['issuer'], () => {
    const { tokens } = snapshot.current.authenticator
    return tokens.issuers.map((one) => [{ issuer: one.name }, tokens.errorOf(one) ? 0 : 1])
  })
  metrics.gauge(
    'hopward_unanswered_calls',
    "Callers that have left unanswered since an upstream's last answer.",
    ['target'],
    () => [...snapshot.current.upstreams].map(([target, { unanswered }]) => [{ target }, unanswered.count]),
  )
  metrics.gauge('hopward_card_drift', "Skills on an agent's card that the policy lacks.", ['target'], () =>
    [...snapshot.current.upstreams.keys()].flatMap((target) => {
      const drift = driftOf(snapshot.current, target)
      return drift ? [[{ target }, drift.unlisted.length] as const] : []
    }),
  )
  metrics.gauge(
    'hopward_certificate_start_timestamp_seconds',
    'When a certificate in use became valid.',
    ['what'],
    () => certificates.all.map(({ what, from }) => [{ what }, from / 1000]),
  )
  metrics.gauge('hopward_certificate_expiry_timestamp_seconds', 'When a certificate in use expires.', ['what'], () =>
    certificates.all.map(({ what, to }) => [{ what }, to / 1000]),
  )
}
