// Which headers cross the outbound listener.
import type { IncomingHttpHeaders } from 'node:http'
import { MESH_FORMATS } from '../../identity/mesh/formats.js'

const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-connection', 'te', 'trailer', 'transfer-encoding', 'upgrade']

/** Beside the entry's, any of these would make the caller ambiguous, or let the agent choose who it is. */
export const CREDENTIALS = [
  'authorization',
  'proxy-authorization',
  'dpop',
  'x-api-key',
  ...Object.values(MESH_FORMATS).flatMap(({ headers }) => headers),
]

const NOT_SENT = new Set([
  ...HOP_BY_HOP,
  ...CREDENTIALS,
  'host',
  'expect',
  'http2-settings',
  // Cards must come back readable.
  'accept-encoding',
  // It may hold the entry's secret.
  'referer',
  // `findTicket` gives what takes their place.
  'baggage',
  'hopward-chain',
])

/** The last two name addresses that the agent cannot use. */
const NOT_RETURNED = new Set([...HOP_BY_HOP, 'www-authenticate', 'alt-svc'])

function without(names: ReadonlySet<string>, headers: IncomingHttpHeaders) {
  const named = String(headers.connection ?? '')
    .toLowerCase()
    .split(/\s*,\s*/)
  const kept: Record<string, string> = {}
  for (const [name, value] of Object.entries(headers)) {
    if (value !== undefined && !names.has(name) && !named.includes(name)) kept[name] = [value].flat().join(', ')
  }
  return kept
}

export const onwardHeaders = (headers: IncomingHttpHeaders) => without(NOT_SENT, headers)

export const returnedHeaders = (headers: IncomingHttpHeaders) => without(NOT_RETURNED, headers)
