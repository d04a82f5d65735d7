import type { UpstreamStatus } from '../../console/api.js'
import type { Failure } from '../../console/recent-decisions.js'
import type { Upstream } from '../upstream/upstream.js'

/** The gateway probes nothing but cards, so this goes by whichever came last: an answer, a failure or a card. */
export function healthOf(
  upstream: Upstream,
  failure: Failure | undefined,
): Pick<UpstreamStatus, 'state' | 'error' | 'lastFailure' | 'unanswered'> {
  return {
    state: stateOf(upstream, failure?.moment ?? Number.NEGATIVE_INFINITY),
    error: upstream.card.error,
    unanswered: upstream.unanswered.count || undefined,
    lastFailure: failure && { at: failure.at, detail: failure.detail },
  }
}

function stateOf({ card, answeredAt, unanswered }: Upstream, failedAt: number): UpstreamStatus['state'] {
  const cardAt = performance.now() - card.sinceAttemptMs
  if (card.error !== undefined)
    return unanswered.count === 0 && answeredAt > Math.max(cardAt, failedAt) ? 'calls_only' : 'no_card'
  if (failedAt > answeredAt) return unanswered.count === 0 && cardAt > failedAt ? 'card_only' : 'failed'
  if (unanswered.count > 0) return 'callers_left'
  return card.value || Number.isFinite(answeredAt) ? 'ok' : 'unknown'
}
