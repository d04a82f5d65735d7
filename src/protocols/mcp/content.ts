import { treeOfJson } from '../../core/json/tree.js'
import { writeJson } from '../../core/json/write.js'
import { type Content, contentOf, traceFieldsIn } from '../content.js'
import type { Headers } from '../http/channel.js'
import type { Wire } from '../http/wire.js'
import type { McpCall } from './call.js'
import { writeMirrors } from './mirror-headers.js'

const INCIDENTAL = [['id'], ['params', '_meta', 'progressToken'], ...traceFieldsIn('params', '_meta')]

export function mcpContent(wire: Wire, { message = {} }: McpCall, stateless: boolean): Content {
  const headers: Headers = {}
  writeMirrors(wire, message, stateless, headers)
  return contentOf(treeOfJson(writeJson(message)), INCIDENTAL, headers)
}
