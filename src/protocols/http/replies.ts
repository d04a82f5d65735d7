import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http'
import { Refusal, upstreamFailed } from '../../core/refusal.js'

/** Only named headers come back: the rest may be cookies, or name the agent's own host. */
export function relayedHeaders(from: IncomingHttpHeaders, names: readonly string[]): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = {}
  for (const name of names) if (from[name] !== undefined) headers[name] = from[name]
  return headers
}

/** Statuses that would mislead the caller if they were passed on. */
export function unusableStatus(status: number): Refusal | undefined {
  if (status === 413) return new Refusal('too_large', { message: 'The request is too large for the agent.' })
  if (status === 401 || status === 407) {
    return upstreamFailed(`the upstream refused the gateway with HTTP ${status}: check its oauth, headers and tls`)
  }
  return status >= 300 && status < 400
    ? upstreamFailed(`the upstream redirects (HTTP ${status}): check its url`)
    : undefined
}

/** For a reply that its reader has refused. Its limits count as a reply's size does. */
export const pastLimit = ({ reason, message }: Refusal) =>
  reason === 'too_large'
    ? new Refusal('upstream_failed', { detail: `in the reply: ${message}`, oversize: true })
    : undefined
