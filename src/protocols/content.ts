// What a call says, for the person who is asked to approve it.
import { edited, leaf, type Tree } from '../core/json/tree.js'
import type { Headers } from './http/channel.js'

export interface Content {
  /** All of the caller's that goes on in the body. */
  readonly message: Tree
  /** The same without what a resend changes: message and request ids, progress tokens and trace fields. Prose in them stays. */
  readonly substance: Tree
  /** Those of the caller's that the protocol passes on itself. */
  readonly headers: Headers
}

const TRACE_FIELDS = ['traceparent', 'tracestate', 'baggage']

/** The paths of the trace fields in the object at this path. */
export const traceFieldsIn = (...path: string[]) => TRACE_FIELDS.map((name) => [...path, name])

const ID = /^[\x21-\x7e]{0,128}$/
/** Baggage writes spaces and the letters of other scripts in this way. */
const ESCAPED_PROSE = /%(?:[0189a-f][0-9a-f]|20)/i
const MAX_LIST_LENGTH = 1024

/** Of a field that a resend may change, the members that do not look like ids. No approver would see a new one. */
export function proseIn(text: string): string | undefined {
  if (text.length > MAX_LIST_LENGTH) return text
  const members = text.split(',').map((member) => member.trim())
  // W3C Trace Context allows empty members in `tracestate`.
  const isList = members.length === 1 || members.every((member) => member === '' || member.includes('='))
  if (!isList) return text
  return members.filter((member) => !ID.test(member) || ESCAPED_PROSE.test(member)).join(',') || undefined
}

function proseInJson(json: string): Tree | undefined {
  const prose = proseIn(json.startsWith('"') ? JSON.parse(json) : json)
  return prose && leaf(prose)
}

export const contentOf = (
  message: Tree,
  incidental: readonly (readonly string[])[],
  headers: Headers = {},
): Content => ({
  message,
  substance: incidental.reduce((tree: Tree, path) => edited(tree, path, proseInJson), message),
  headers,
})
