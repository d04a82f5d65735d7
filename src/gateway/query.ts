// A query parameter may pick a project or a mode that no rule has judged. So it goes on only by the upstream's settings,
// and the call never runs without it.
import { malformed, type Refusal } from '../core/refusal.js'
import { quote } from '../core/text.js'
import type { Gathered } from './request.js'
import type { Query } from './upstream/upstream.js'

/** The parameters that the protocol has not read itself. The gateway answers for cards, so there they change nothing. */
export function onwardQuery({ wire, protocol, decoded }: Gathered): Query {
  if (wire.query === '' || !protocol.readsBody || 'refusal' in decoded) return []
  return [...new URLSearchParams(wire.query)].filter(([name]) => !decoded.queryRead?.includes(name))
}

export function refuseQuery(request: Gathered): Refusal | undefined {
  const { url, restUrl, config } = request.upstream
  for (const [name, value] of onwardQuery(request)) {
    const fixed = [url, restUrl].flatMap((own) => own?.searchParams.getAll(name) ?? [])
    if (fixed.length > 0 ? fixed.includes(value) : config.forwardQuery.includes(name)) continue
    const why = fixed.length > 0 ? "the upstream's url gives it another value" : "the upstream's forwardQuery lacks it"
    return malformed('params', `The gateway does not pass on the query parameter ${quote(name)}: ${why}.`)
  }
  return undefined
}
