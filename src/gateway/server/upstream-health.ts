import type { UpstreamStatus } from '../../console/api.js'
import type { Failure } from '../../console/recent-decisions.js'
import type { Upstream } from '../upstream/upstream.js'

/** The gateway probes nothing but cards, so this goes by whichever came last: an answer, a failure or a card. */
export function healthOf(
  upstream: Upstream,
  failure: Failure | undefined,
): Pick<UpstreamStatus, 'state' | 'error' | 'lastFailure'> {
  return {
    state: stateOf(upstream, failure?.moment ?? Number.NEGATIVE_INFINITY),
    error: upstream.card.error,
    lastFailure: failure && { at: failure.at, detail: failure.detail },
  }
}

function stateOf({ card, answeredAt }: Upstream, failedAt: number): UpstreamStatus['state'] {
  const cardAt = performance.now() - card.sinceAttemptMs
  if (card.error !== undefined) return answeredAt > Math.max(cardAt, failedAt) ? 'calls_only' : 'no_card'
  if (failedAt > answeredAt) return cardAt > failedAt ? 'card_only' : 'failed'
  return card.value || Number.isFinite(answeredAt) ? 'ok' : 'unknown'
}
