// A query parameter may pick a project or a mode that no rule has judged. So it goes on only by the upstream's settings,
// and the call never runs without it.
import { isDeepStrictEqual } from 'node:util'
import { malformed, type Refusal } from '../core/refusal.js'
import { quote } from '../core/text.js'
import type { Gathered } from './request.js'
import type { Query, Upstream } from './upstream/upstream.js'

/** The parameters that the protocol has not read itself. The gateway answers for cards, so there they change nothing. */
export function onwardQuery({ wire, protocol, decoded }: Gathered): Query {
  if (wire.query === '' || !protocol.readsBody || 'refusal' in decoded) return []
  return [...new URLSearchParams(wire.query)].filter(([name]) => !decoded.queryRead?.includes(name))
}

export function refuseQuery(request: Gathered): Refusal | undefined {
  for (const [name, values] of groupValues(onwardQuery(request))) {
    const why = objection(request.upstream, name, values)
    if (why) return malformed('params', `The gateway does not pass on the query parameter ${quote(name)}: ${why}.`)
  }
  return undefined
}

function groupValues(query: Query): Map<string, Set<string>> {
  const groups = new Map<string, Set<string>>()
  for (const [name, value] of query) groups.set(name, (groups.get(name) ?? new Set<string>()).add(value))
  return groups
}

function objection({ url, restUrl, config }: Upstream, name: string, values: ReadonlySet<string>): string | undefined {
  const fixed = [url, restUrl].map((own) => new Set(own?.searchParams.getAll(name))).filter(({ size }) => size > 0)
  if (fixed.length > 0) {
    return fixed.some((own) => isDeepStrictEqual(own, values)) ? undefined : "the upstream's url gives it another value"
  }
  if (!config.forwardQuery.includes(name)) return "the upstream's forwardQuery lacks it"
  // Parsing has put this character in place of such bytes.
  return [...values].some((value) => value.includes('\uFFFD')) ? 'its value is not UTF-8' : undefined
}
