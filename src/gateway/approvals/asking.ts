// What a call asks a person to approve, and how a resend of it is recognised.
import type { StoredContent } from '../../chain/approvals.js'
import { Owner } from '../../chain/owner.js'
import { personKey } from '../../chain/person.js'
import { dropHandles } from '../../core/baggage.js'
import { unique } from '../../core/collections.js'
import { canonical, indented } from '../../core/json/tree.js'
import { sha256 } from '../../core/text.js'
import { callersOf } from '../../policy/facts.js'
import { type Content, proseIn } from '../../protocols/content.js'
import { callersHeaders } from '../forward.js'
import { onwardQuery } from '../query.js'
import type { Judged } from '../request.js'
import type { Services } from '../services.js'
import { principalOf } from '../stages.js'
import { originTenant } from '../throttle.js'

const TRACE_HEADER =
  /^(?:traceparent|tracestate|baggage|b3|x-b3-.+|x-datadog-.+|(?:x-request|x-correlation|x-amzn-trace|uber-trace)-id|x-cloud-trace-context|sentry-trace)$/

export function askingOf({ keys }: Services, request: Judged, content: Content) {
  const { caller, ticket, person, known, call, decoded, upstream } = request
  const passed = Object.entries({ ...callersHeaders(request, ['tracestate']), ...content.headers })
  const headers = Object.fromEntries(passed.filter(([name]) => !Object.hasOwn(upstream.config.headers, name)).sort())
  dropHandles(headers)
  const query = onwardQuery(request)

  const principal = principalOf(caller)
  const owner = new Owner(principal, ticket).key
  const chain = callersOf(known)
  const { skill } = call.requests[0]
  const { target } = known
  const { operation } = decoded
  const path = [owner, person?.key, chain, 'links' in known.chain ? known.chain.links : [], target, skill, operation]
  const lasting = Object.entries(headers)
    .map(([name, value]) => [name, TRACE_HEADER.test(name) ? proseIn(value) : value])
    .filter(([, value]) => value !== undefined)
  // Keyed, so that whoever reads the store cannot test a guess at the content.
  const key = keys.current.digest(`approval ${JSON.stringify([path, lasting, query])} ${canonical(content.substance)}`)

  // A token's subject may be a person even where the policy does not take it for one.
  const subjects = [ticket?.origin ?? principal, principal].flatMap(({ issuer, subject }) =>
    issuer === undefined || subject === undefined ? [] : personKey(issuer, subject),
  )
  return {
    about: {
      key,
      owner,
      account: sha256(`${known.caller} ${originTenant(request)}`).slice(0, 22),
      chain,
      chainId: ticket?.chainId ?? call.task?.chainId,
      person: person?.id,
      askers: unique([...subjects, ...(person ? [person.key] : [])]),
      target,
      skill,
      operation,
    },
    shown: (): StoredContent => ({ content: indented(content.message), headers, query }),
  }
}

export type Asking = ReturnType<typeof askingOf>
