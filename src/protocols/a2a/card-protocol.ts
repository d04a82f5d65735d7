import { malformed } from '../../core/refusal.js'
import { publishCard } from '../cards/publish.js'
import type { SignedCard } from '../cards/signatures.js'
import type { Wire } from '../http/wire.js'
import type { Call, Protocol, Scope } from '../protocol.js'
import { JsonRpcBinding } from './bindings/json-rpc-binding.js'
import { requestedVersion } from './bindings/version.js'
import { unlistedSkills } from './offer.js'

const PUBLIC_CACHING = 'public, max-age=60'
const operation = 'GetAgentCard'

/** The well-known address: the public card where there is one, and otherwise the caller's own. */
export function cardProtocol(wire: Wire, hasPublicCard: boolean): Protocol {
  // A ticket is checked wherever it is sent, so a request with one needs a caller.
  const isPublic = hasPublicCard && wire.header('hopward-chain') === undefined
  return {
    binding: new JsonRpcBinding(wire),
    operation,
    isPublic,
    decode: () =>
      wire.method === 'GET' || wire.method === 'HEAD'
        ? { operation, targetKind: 'agent', gather: (scope) => cardCall(wire, scope, isPublic) }
        : malformed('envelope', 'Cards are read with GET.'),
  }
}

async function cardCall(wire: Wire, scope: Scope, anonymously: boolean): Promise<Call<SignedCard>> {
  const isPublic = scope.target.public
  const own = anonymously ? [] : [{ intent: 'card', unlistedSkills: await unlistedSkills(scope) } as const]
  return {
    requests: isPublic ? [{ intent: 'discover' }, ...own] : [own[0] ?? { intent: 'discover' }],
    forward: (_, { allow }) => publishCard(scope, allow, requestedVersion(wire) === '0.3' ? '0.3' : '1.0'),
    relay({ card, etag }, exchange) {
      const caching = isPublic && { 'cache-control': PUBLIC_CACHING }
      const headers = exchange.headers({ etag, vary: 'A2A-Version', ...caching })
      if (wire.header('if-none-match')?.includes(etag.slice(2))) wire.send(304, headers)
      else wire.send(200, { ...headers, 'content-type': 'application/json' }, JSON.stringify(card))
      return undefined
    },
  }
}
