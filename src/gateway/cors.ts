// What web pages may send and read.
import type { IncomingHttpHeaders } from 'node:http'
import type { Config } from '../config/schema.js'
import { matchOrigin } from '../config/web-origins.js'
import { Refusal } from '../core/refusal.js'
import { quote } from '../core/text.js'
import type { Caller } from '../policy/identify.js'
import type { Routed } from './request.js'

// By name, since `*` exposes nothing to a page that sends a client certificate.
const EXPOSED = [
  'Hopward-Decision',
  'Hopward-Reason',
  'Hopward-Approval',
  'WWW-Authenticate',
  'Retry-After',
  'Allow',
  'ETag',
  'A2A-Version',
  'A2A-Extensions',
  'X-A2A-Extensions',
  'Mcp-Session-Id',
  'Mcp-Protocol-Version',
].join(', ')

const PREFLIGHT_SECONDS = 600

const grant = (origin: string) => ({
  'access-control-allow-origin': origin,
  'access-control-allow-credentials': 'true',
})

/** For any response. Each one varies, so that no cache gives a page the copy that was made for another caller. */
export function corsHeaders({ allowedOrigins }: Config, { origin }: IncomingHttpHeaders): Record<string, string> {
  if (allowedOrigins.length === 0) return {}
  if (origin === undefined || !matchOrigin(allowedOrigins, origin)) return { vary: 'Origin' }
  return { vary: 'Origin', ...grant(origin), 'access-control-expose-headers': EXPOSED }
}

/**
 * The answer to an allowed origin's preflight. It ignores the address, and so says nothing of what is there.
 * It grants whatever is asked, since the request that follows is judged like any other.
 */
export function preflightHeaders({ allowedOrigins }: Config, headers: IncomingHttpHeaders) {
  const { origin, 'access-control-request-method': method, 'access-control-request-headers': names } = headers
  if (origin === undefined || !method || !matchOrigin(allowedOrigins, origin)) return undefined
  const privateNetwork = headers['access-control-request-private-network'] === 'true'
  return {
    ...grant(origin),
    'access-control-allow-methods': method,
    ...(names && { 'access-control-allow-headers': names }),
    ...(privateNetwork && { 'access-control-allow-private-network': 'true' }),
    'access-control-max-age': String(PREFLIGHT_SECONDS),
    vary: 'Origin, Access-Control-Request-Method, Access-Control-Request-Headers, Access-Control-Request-Private-Network',
  }
}

/** A browser sends client certificates by itself, so another site's page could otherwise call with them. */
export function foreignOrigin({ wire, protocol, snapshot: { config } }: Routed, caller?: Caller): Refusal | undefined {
  const origin = wire.header('origin')
  if (origin === undefined || origin === config.publicUrl) return undefined
  if (protocol.isPublic && wire.method !== 'OPTIONS') return undefined
  const match = matchOrigin(config.allowedOrigins, origin)
  if (!match) {
    return new Refusal('not_allowed', {
      message: 'Calls from this web origin are not accepted.',
      detail: `the origin ${quote(origin)} is not under allowedOrigins`,
    })
  }
  if (match === 'exact' || !caller) return undefined
  const { oauth, apiKey, basic } = caller.agent.identity
  if (oauth || apiKey || basic) return undefined
  return new Refusal('not_allowed', {
    message: 'Calls from this web origin need an access token, an API key or a password.',
    detail: `${caller.agent.name} has only a SPIFFE ID, and ${quote(origin)} matches only a pattern: list the origin itself under allowedOrigins`,
  })
}
