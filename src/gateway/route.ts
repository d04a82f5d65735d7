import { DIRECTORY_PATH } from '../config/routes.js'
import { Refusal } from '../core/refusal.js'
import { GrpcBinding, isGrpc } from '../protocols/a2a/bindings/grpc-binding.js'
import { JsonRpcBinding } from '../protocols/a2a/bindings/json-rpc-binding.js'
import { RestBinding } from '../protocols/a2a/bindings/rest-binding.js'
import { isRestPath } from '../protocols/a2a/bindings/rest-routes.js'
import { cardProtocol } from '../protocols/a2a/card-protocol.js'
import { a2aProtocol } from '../protocols/a2a/protocol.js'
import type { Wire } from '../protocols/http/wire.js'
import { mcpProtocol } from '../protocols/mcp/protocol.js'
import type { Protocol } from '../protocols/protocol.js'
import { approvalsProtocol, isApprovalsPath } from './approval-queue/protocol.js'
import type { Routed } from './request.js'
import type { Snapshot } from './snapshot.js'

const CARD_PATH = /^\/\.well-known\/agent(?:-card)?\.json$/
/** What a client asks for when it resolves the card's path against an agent's URL that has no final slash. */
const CARD_WITHOUT_NAME = /^\/agents\/[^/]+\/\.well-known\/agent(?:-card)?\.json$/
const LOST_NAME =
  "a card was asked for with half of an agent's name. Give the caller a URL that ends in /agents/TENANT/NAME/, with the last slash"

/** Picks the target and the protocol by the request's address. */
export function route(snapshot: Snapshot, wire: Wire): Routed {
  const { routes, config, policy, upstreams } = snapshot
  if (isGrpc(wire)) return { wire, snapshot, target: undefined, protocol: a2aProtocol(wire, new GrpcBinding(wire)) }
  if (config.approvals && isApprovalsPath(wire.path))
    return { wire, snapshot, target: undefined, protocol: approvalsProtocol(wire) }
  // Before the routes, since an upstream at `/` has every other path.
  if (DIRECTORY_PATH.test(wire.path) && (wire.method === 'GET' || wire.method === 'HEAD')) {
    return {
      wire,
      snapshot,
      target: undefined,
      protocol: { ...nothing(wire), operation: 'ListAgents', isDirectory: true },
    }
  }

  const { target, rest, protocol: named } = routes.find(wire.path)
  const to = (protocol: Protocol): Routed => ({ wire, snapshot, target, protocol })
  const party = policy.parties.get(target ?? '')
  if (serverNameAt(snapshot, wire.path) !== undefined) {
    return to(mcpProtocol(wire, new URL(`${config.publicUrl}${wire.path}?${wire.query}`)))
  }
  if (named ? named === 'mcp' : party?.kind === 'server') return to(nothing(wire))
  // An agent that has moved leaves an address like any unused one.
  const couldBeAgent = named === 'a2a' || target !== undefined
  if (couldBeAgent && (rest === '' || rest === '/')) return to(a2aProtocol(wire, new JsonRpcBinding(wire)))
  if (couldBeAgent && isRestPath(rest)) return to(a2aProtocol(wire, new RestBinding(wire, rest)))
  const hasPublicCard = party?.kind === 'agent' && party.public && upstreams.has(party.name)
  if (CARD_PATH.test(rest)) return to(cardProtocol(wire, hasPublicCard))
  return to(nothing(wire, CARD_WITHOUT_NAME.test(wire.path) ? LOST_NAME : undefined))
}

/** The name of the MCP server that would be at this path. A server that has moved leaves an address like any unused one. */
export function serverNameAt({ routes, policy }: Snapshot, path: string): string | undefined {
  const { target, rest, protocol } = routes.find(path)
  if (rest !== '' && rest !== '/') return undefined
  if (!protocol) return policy.parties.get(target ?? '')?.kind === 'server' ? target : undefined
  return protocol === 'mcp' ? path.split('/').slice(2, 4).join('/') : undefined
}

/** It refuses only after the caller is known, so a stranger gets the same answer as at a private agent's address. */
const nothing = (wire: Wire, detail = 'nothing is served at this path'): Protocol => ({
  binding: new JsonRpcBinding(wire),
  decode: () => new Refusal('not_found', { detail }),
})
