import { type JsonObject, objectOr } from '../../core/json.js'
import { malformed, type Refusal } from '../../core/refusal.js'
import type { Headers } from '../http/channel.js'
import type { Wire } from '../http/wire.js'
import { REVISION_KEY } from './meta-keys.js'

const ENCODED = /^=\?base64\?(.*)\?=$/
const PLAIN = /^[!-~](?:[ -~]*[!-~])?$/
const NAME_FIELDS = new Map<unknown, string>([
  ['tools/call', 'name'],
  ['prompts/get', 'name'],
  ['resources/read', 'uri'],
  ['tasks/get', 'taskId'],
  ['tasks/update', 'taskId'],
  ['tasks/cancel', 'taskId'],
])

function decode(value: string | undefined): string | undefined {
  const encoded = ENCODED.exec(value ?? '')?.[1]
  return encoded === undefined ? value : Buffer.from(encoded, 'base64').toString()
}

const encode = (value: string) =>
  PLAIN.test(value) && !ENCODED.test(value) ? value : `=?base64?${Buffer.from(value).toString('base64')}?=`

function mirroredName({ method, params }: JsonObject): unknown {
  const field = NAME_FIELDS.get(method)
  return field && objectOr(params)[field]
}

/** Decisions rest on the body, but something behind the gateway may route on these headers. */
export function checkMirrors(wire: Wire, message: JsonObject): Refusal | undefined {
  const revision = objectOr(objectOr(message.params)._meta)[REVISION_KEY]
  const pairs: [string, string | undefined, unknown][] = [
    ['Mcp-Method', wire.header('mcp-method'), message.method],
    ['Mcp-Name', decode(wire.header('mcp-name')), mirroredName(message)],
    ['MCP-Protocol-Version', wire.header('mcp-protocol-version'), revision],
  ]
  const odd = pairs.find(([, header, body]) => header !== undefined && body !== undefined && header !== body)
  return odd && malformed('mirror', `The ${odd[0]} header contradicts the body.`)
}

/** Writes again, from the judged message, each mirror header that the caller sent. */
export function writeMirrors(wire: Wire, message: JsonObject, stateless: boolean, headers: Headers): void {
  const name = mirroredName(message)
  if (wire.header('mcp-method') && typeof message.method === 'string') headers['mcp-method'] = message.method
  if (wire.header('mcp-name') && typeof name === 'string') headers['mcp-name'] = encode(name)
  // Only servers of the stateless revision check these against the arguments.
  if (!stateless) return
  for (const header of Object.keys(wire.headers)) {
    if (header.startsWith('mcp-param-')) headers[header] = wire.header(header) ?? ''
  }
}
