// `hopward/agent`: what an agent behind the gateway needs in order to trust a call and to delegate it.
import type { JSONWebKeySet } from 'jose'
import { type Identity, identityVerifier } from './identity.js'
import { type Incoming, readIncoming } from './incoming.js'
import { fetchWithHeaders, onwardHeaders } from './onward.js'

export { type Identity, IdentityError, type Person } from './identity.js'
export type { Incoming } from './incoming.js'

export interface GatewayOptions {
  /** The gateway's `publicUrl`. */
  publicUrl: string
  /** This agent's name in the policy: `tenant/agent`. */
  agent: string
  /** Reads the gateway's keys and makes onward calls. Give one that holds your CA and this agent's credentials. */
  fetch?: typeof fetch
  /** The public URLs of other gateways that share its key set, such as other agents' sidecars. */
  peers?: readonly string[]
  /** The gateway's public keys, in place of reading them from the gateway. */
  jwks?: JSONWebKeySet
  /** Accepts an `http:` public URL that is not on loopback. */
  unsafePlaintext?: boolean
}

export interface VerifiedCall extends Identity {
  /** The ticket, the trace and the parent task, to send with each call that this one causes. */
  onwardHeaders: Record<string, string>
  /** Adds `onwardHeaders` to requests for the gateway and its `peers`, and to no others. */
  fetch: typeof fetch
}

export interface TrustedGateway {
  /**
   * Rejects with an `IdentityError` unless the gateway sent this request to this agent.
   * `taskId` names the task being served; an SDK request context brings its own.
   */
  verify(incoming: Incoming, options?: { taskId?: string }): Promise<VerifiedCall>
}

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/

/**
 * Call once at start-up: the result caches the gateway's keys.
 *
 * ```ts
 * const gateway = trustGateway({ publicUrl: 'https://agents.example.com', agent: 'retail/orders' })
 * // In an executor:
 * const call = await gateway.verify(requestContext)
 * await inventory.sendMessage(request, { serviceParameters: call.onwardHeaders })
 * ```
 */
export function trustGateway(options: GatewayOptions): TrustedGateway {
  const { publicUrl, agent, jwks, fetch: send = fetch } = options
  // Without an audience, an identity made for any other agent would pass.
  if (!agent) throw new TypeError('agent must be this agent’s name in the policy, such as retail/orders')
  const origins = [
    originOf('publicUrl', publicUrl, options),
    ...(options.peers ?? []).map((peer) => originOf('each of peers', peer, options)),
  ]
  const verifyIdentity = identityVerifier({ publicUrl, agent, jwks, fetch: send })

  return {
    async verify(incoming, { taskId } = {}) {
      const request = readIncoming(incoming)
      const identity = await verifyIdentity(request.header('hopward-identity'))
      const headers = onwardHeaders(request.header, taskId ?? request.taskId)
      return { ...identity, onwardHeaders: headers, fetch: fetchWithHeaders(send, origins, headers) }
    },
  }
}

function originOf(option: string, url: string, { unsafePlaintext }: GatewayOptions): string {
  if (!URL.canParse(url)) throw new TypeError(`${option} must be a URL, not ${JSON.stringify(url)}`)
  const { protocol, hostname, origin } = new URL(url)
  if (protocol !== 'https:' && !(protocol === 'http:' && (LOOPBACK.test(hostname) || unsafePlaintext))) {
    throw new TypeError(`${option} must use https, unless it is on loopback or unsafePlaintext is set`)
  }
  return origin
}
