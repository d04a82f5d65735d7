import { treeOfJson } from '../../core/json/tree.js'
import { writeJson } from '../../core/json/write.js'
import { type Content, contentOf, traceFieldsIn } from '../content.js'
import type { A2aBinding } from './bindings/binding.js'
import type { A2aRequest } from './bindings/call.js'

const INCIDENTAL = [
  ['params', 'message', 'messageId'],
  ['params', 'message', 'message_id'],
  ...traceFieldsIn('params', 'metadata'),
  ...traceFieldsIn('params', 'message', 'metadata'),
]

export async function a2aContent(binding: A2aBinding, { params, envelope }: A2aRequest): Promise<Content> {
  const shown = (await binding.treeOf?.(params)) ?? treeOfJson(writeJson(params))
  const others = Object.entries(envelope ?? {}).map(([name, value]) => [name, treeOfJson(writeJson(value))] as const)
  return contentOf(new Map([['params', shown], ...others]), INCIDENTAL)
}
