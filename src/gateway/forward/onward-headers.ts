import { sealTicket } from '../../chain/ticket.js'
import type { Admission } from '../admit/admit.js'
import type { Exchange } from '../exchange.js'
import type { Headers } from '../upstream/http-call.js'
import type { Upstream } from '../upstream/upstream.js'

const FORWARDED = ['a2a-extensions', 'x-a2a-extensions', 'accept-language', 'user-agent', 'x-request-id']

/** Built from an allow-list, so no credential and no `Hopward-*` header of the caller's can slip through. */
export async function onwardHeaders(
  { parts, wire, trace }: Exchange,
  { ticket, asker, permit }: Admission,
  upstream: Upstream,
): Promise<Headers> {
  const headers: Headers = {}
  const hopByHop = wire
    .header('connection')
    ?.toLowerCase()
    .split(',')
    .map((name) => name.trim())
  for (const names of [FORWARDED, upstream.config.forwardHeaders, trace.origin === 'caller' ? ['tracestate'] : []]) {
    for (const name of names) {
      const value = wire.header(name)
      if (value !== undefined && !hopByHop?.includes(name)) headers[name] = value
    }
  }
  Object.assign(headers, upstream.config.headers)

  const keys = parts.keys.current
  headers.traceparent = ticket.traceparent
  headers['hopward-identity'] = await parts.identityTokens.for(keys, upstream.name, ticket, asker.now)
  if (permit.target.kind === 'agent') headers['hopward-chain'] = sealTicket(keys, upstream.name, ticket, asker.now)
  return headers
}
