import { type Json, readingJson } from '../../core/json/read.js'
import type { View } from '../../core/json/view.js'
import { malformed, type Refusal } from '../../core/refusal.js'
import { readRequest } from './reading.js'
import type { Wire } from './wire.js'

const SINGLE_HEADER = /^(?:authorization|host|origin|dpop|x-api-key|content-type|a2a-version|hopward-.*|mcp-.*)$/i
const PLAIN_PATH = /^\/[\w\-.~:@!$&'()*+,=%/]*$/
// Dot segments, doubled slashes, and escapes of separators, controls or characters that need none.
const ODD_PATH =
  /\/\/|\/\.\.?(?:\/|$)|%(?![0-9a-f]{2})|%(?:[01].|2[5def]|3[0-9ab]|[46][1-9a-f]|[57][0-9a]|5[cf]|7[ef])/i

/** Refuses a request line or headers that two programs could read differently. */
export function checkHead({ path, query, request, headers }: Wire): Refusal | undefined {
  if (!PLAIN_PATH.test(path) || ODD_PATH.test(path) || query.includes('#')) {
    return malformed('envelope', 'The path has a dot segment, a doubled slash or a needless or unsafe escape.')
  }
  const repeated = repeatedHeader(request.rawHeaders, headers)
  if (repeated) return malformed('envelope', `The ${repeated} header is repeated.`)
  if (!/^(?:identity)?$/i.test(headers['content-encoding'] ?? '')) {
    return malformed('media_type', 'A compressed body is not accepted.')
  }
  if (!/^(?:chunked)?$/i.test(headers['transfer-encoding'] ?? '')) {
    return malformed('envelope', 'Only the chunked transfer encoding is accepted.')
  }
  return undefined
}

function repeatedHeader(raw: readonly string[], joined: object): string | undefined {
  if (raw.length === 2 * Object.keys(joined).length) return undefined
  const seen = new Set<string>()
  for (let at = 0; at < raw.length; at += 2) {
    const name = raw[at] ?? ''
    if (!SINGLE_HEADER.test(name)) continue
    if (seen.has(name.toLowerCase())) return name
    seen.add(name.toLowerCase())
  }
  return undefined
}

const JSON_TYPE = /^application\/(?:a2a\+)?json\s*(?:;|$)/i
const OTHER_CHARSET = /charset\s*=(?!\s*"?utf-?8"?\s*(?:;|$))/i

export const isJsonType = (type: string) => JSON_TYPE.test(type) && !OTHER_CHARSET.test(type)

export function readJsonBody(wire: Wire, body: Buffer, view: View): Promise<Json | Refusal> | Json | Refusal {
  if (!isJsonType(wire.header('content-type') ?? '')) {
    return malformed('media_type', 'The Content-Type must be application/json, in UTF-8.')
  }
  return readRequest(wire, body, (tally) => readingJson(body, view, tally))
}
