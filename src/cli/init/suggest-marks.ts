// Marks that MCP tool annotations point to. A server's hints prove nothing, so they only ever become comments.
import { objectOr } from '../../core/json.js'
import type { Hints, Offer } from './found.js'

export interface Suggestion {
  readonly mark: 'untrusted' | 'confidential'
  readonly why: string
}

/** Undefined if the tool gives no hint of any kind. */
export function hintsOf(annotations: unknown): Hints | undefined {
  const { readOnlyHint, openWorldHint, destructiveHint, idempotentHint } = objectOr(annotations)
  const given = (hint: unknown) => (typeof hint === 'boolean' ? hint : undefined)
  if ([readOnlyHint, openWorldHint, destructiveHint, idempotentHint].every((hint) => given(hint) === undefined))
    return undefined
  return { readOnly: given(readOnlyHint), openWorld: given(openWorldHint) }
}

/** A server with no hints at all gets none, since the defaults would mark each of its tools alike. */
export const withSuggestions = (tools: readonly Offer[]) =>
  tools.some(({ hints }) => hints) ? tools.map((tool) => ({ ...tool, suggestion: suggestionFor(tool.hints) })) : tools

/** By MCP's defaults, a tool is open to the world and is not read-only. */
function suggestionFor({ readOnly, openWorld }: Hints = {}): Suggestion | undefined {
  if (openWorld === undefined)
    return { mark: 'untrusted', why: 'with no openWorldHint, it may deal with the open world' }
  if (openWorld) return { mark: 'untrusted', why: 'it says that it deals with the open world' }
  return readOnly ? { mark: 'confidential', why: 'it says that it reads from a closed system' } : undefined
}
