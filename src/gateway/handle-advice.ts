// What to change when a call from an outbound listener has lost its chain. The listener may be another gateway's.
import { Refusal } from '../core/refusal.js'
import type { Wire } from '../protocols/http/wire.js'

/** How the listener's search for a ticket went. It picks the advice, and no decision rests on it. */
export const SEARCH_HEADER = 'hopward-handle'

/** In place of a ticket, so that the call is refused even if its agent may start chains. */
export const NO_SUCH_TICKET = 'invalid'

export type Search = 'explicit' | 'found' | 'none' | 'unknown' | 'ambiguous' | 'stale'

const MEND =
  "Open the MCP session for each request or send the current baggage in each call's _meta, and carry the OpenTelemetry context with each queued job"

/** The usual message asks for a header, which an unchanged agent cannot send. */
const NO_BAGGAGE =
  "This agent may only call while it serves a call, and no baggage shows which. Run it with OpenTelemetry's instrumentation, and open MCP sessions for each request."

const INVALID: Record<string, string> = {
  unknown: `the baggage handle is unknown: it is another agent's, was unused for a day, was pushed out by limits.maxHandles, or came from a gateway with another store. Give each agent its own outbound entry, and replicas one store. If the agent kept an old context: ${MEND}`,
  ambiguous: 'the baggage holds several different handles. Send only the one of the request being served',
  stale: `the baggage header is stale: it is of another trace than the call's _meta.traceparent, as in an MCP session kept from an earlier request. ${MEND}`,
}

function detailFor(wire: Wire, search: string, { reason, fields: { detail } }: Refusal): string | undefined {
  if (search === 'none' && reason === 'chain_required') {
    return `${detail}. Its call reached the outbound listener with no baggage handle. Run the agent with OpenTelemetry's instrumentation and the baggage propagator. A work queue, or an MCP session opened at start-up, loses the context. ${MEND}`
  }
  if (search === 'found' && (reason === 'chain_ended' || reason === 'chain_invalid')) {
    return `${detail}. The ticket came from a baggage handle. If the call is for a later request, its context is stale, as in an MCP session or a worker kept from an earlier one. ${MEND}`
  }
  // Any caller can send the header, so it must not replace what is known of a ticket.
  const hasNone = wire.header('hopward-chain') === NO_SUCH_TICKET
  return hasNone && reason === 'chain_invalid' && Object.hasOwn(INVALID, search) ? INVALID[search] : undefined
}

export function withHandleAdvice(wire: Wire, refusal: Refusal): Refusal {
  const search = wire.header(SEARCH_HEADER)
  const detail = search && detailFor(wire, search, refusal)
  if (!detail) return refusal
  const told = refusal.reason === 'chain_required' && { message: NO_BAGGAGE }
  return new Refusal(refusal.reason, { ...told, ...refusal.fields, detail })
}
