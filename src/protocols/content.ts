// What a call says, for the person who is asked to approve it.
import { type Tree, without } from '../core/json/tree.js'
import type { Headers } from './http/channel.js'

export interface Content {
  /** All of the caller's that goes on in the body. */
  readonly message: Tree
  /** The same without what a resend changes: message and request ids, progress tokens and trace fields. */
  readonly substance: Tree
  /** Those of the caller's that the protocol passes on itself. */
  readonly headers: Headers
}

const TRACE_FIELDS = ['traceparent', 'tracestate', 'baggage']

/** The paths of the trace fields in the object at this path. */
export const traceFieldsIn = (...path: string[]) => TRACE_FIELDS.map((name) => [...path, name])

export const contentOf = (
  message: Tree,
  incidental: readonly (readonly string[])[],
  headers: Headers = {},
): Content => ({
  message,
  substance: incidental.reduce(without, message),
  headers,
})
