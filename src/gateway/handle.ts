import { Refusal } from '../core/refusal.js'
import { errorMessage } from '../core/text.js'
import type { A2aBinding } from '../protocols/a2a/binding.js'
import { GrpcBinding, isGrpc } from '../protocols/a2a/grpc/grpc-binding.js'
import { JsonRpcBinding } from '../protocols/a2a/json-rpc-binding.js'
import { RestBinding } from '../protocols/a2a/rest-binding.js'
import { isRestPath } from '../protocols/a2a/rest-routes.js'
import type { Binding } from '../protocols/http/binding.js'
import { checkHead } from '../protocols/http/hygiene.js'
import type { Wire } from '../protocols/http/wire.js'
import { McpBinding } from '../protocols/mcp/mcp-binding.js'
import { StoreError } from '../store/store.js'
import { serveCall } from './a2a/serve-call.js'
import { serveCard } from './a2a/serve-card.js'
import { Exchange } from './exchange.js'
import { serveMcp } from './mcp/serve-mcp.js'
import type { Parts } from './parts.js'
import { askerOf, authenticate } from './receive/asker.js'

const CARD_PATH = /^\/\.well-known\/agent(?:-card)?\.json$/

/** Takes one request from its first byte to its answer. Whatever goes wrong ends in a refusal. */
export async function handle(parts: Parts, wire: Wire): Promise<void> {
  const { target, binding, serve } = select(parts, wire)
  const exchange = new Exchange(parts, wire, binding)
  exchange.notes.target = target

  let refusal: Refusal | undefined
  try {
    refusal = checkHead(wire) ?? (await serve(exchange))
  } catch (error) {
    // The store logs its own outage, once.
    if (!(error instanceof StoreError)) {
      parts.log('error', 'a call could not be completed', { decision: exchange.id, error: errorMessage(error) })
    }
    refusal = new Refusal('unavailable', { detail: errorMessage(error) })
  }
  if (refusal && wire.response.headersSent) wire.response.destroy()
  else if (refusal) await exchange.refuse(refusal)
  const seconds = (performance.now() - exchange.startedAt) / 1000
  parts.metrics.duration.observe({ operation: exchange.notes.operation ?? 'unknown' }, seconds)
}

interface Selection {
  readonly target: string | undefined
  readonly binding: Binding
  serve(exchange: Exchange): Promise<Refusal | undefined> | Refusal
}

function select({ routes, config, policy }: Parts, wire: Wire): Selection {
  const a2a = (target: string | undefined, binding: A2aBinding): Selection => ({
    target,
    binding,
    serve: (exchange) => foreignOrigin(exchange) ?? serveCall(exchange, binding),
  })
  if (isGrpc(wire)) return a2a(undefined, new GrpcBinding(wire))
  const { target, rest, protocol } = routes.find(wire.path)
  const atEndpoint = target !== undefined && (rest === '' || rest === '/')
  if (protocol ? protocol === 'mcp' : policy.current.parties.get(target ?? '')?.kind === 'server') {
    if (!atEndpoint) return { target, binding: new JsonRpcBinding(wire), serve: serveNothing }
    const binding = new McpBinding(wire, new URL(config.publicUrl + wire.path.replace(/\/$/, '')))
    return { target, binding, serve: (exchange) => foreignOrigin(exchange) ?? serveMcp(exchange, binding) }
  }
  if (atEndpoint) return a2a(target, new JsonRpcBinding(wire))
  if (target !== undefined && isRestPath(rest)) return a2a(target, new RestBinding(wire, rest))
  return { target, binding: new JsonRpcBinding(wire), serve: CARD_PATH.test(rest) ? serveCard : serveNothing }
}

/** A stranger gets the same answer here as at a private agent's address. */
async function serveNothing(exchange: Exchange): Promise<Refusal> {
  const credentials = await authenticate(exchange)
  const asker = credentials instanceof Refusal ? credentials : askerOf(exchange, credentials)
  return asker instanceof Refusal ? asker : new Refusal('not_found', { detail: 'nothing is served at this path' })
}

/** A browser sends client certificates by itself, so another site's page could otherwise call with them. */
function foreignOrigin({ wire, parts: { config } }: Exchange): Refusal | undefined {
  const origin = wire.header('origin')
  if (origin === undefined || origin === config.publicUrl || config.allowedOrigins.includes(origin)) return undefined
  return new Refusal('not_allowed', { message: 'Calls from this web origin are not accepted.' })
}
