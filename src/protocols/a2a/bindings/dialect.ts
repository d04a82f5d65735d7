import type { A2aVersion, JsonForm } from '../../../core/a2a.js'
import type { View } from '../../../core/json/view.js'
import type { JsonObject } from '../../../core/json.js'
import type { Refusal } from '../../../core/refusal.js'
import type { Shape } from '../../http/shape.js'
import type { Operation } from './operations.js'

/** What a message has in every JSON form. */
export const MESSAGE_FIELDS = {
  messageId: 'any',
  contextId: 'id',
  taskId: 'id',
  role: 'any',
  metadata: 'object',
  extensions: 'any',
  referenceTaskIds: 'ids',
} as const

/** A task, message or update in a reply. */
export interface Subject {
  readonly kind: 'task' | 'message' | 'update'
  readonly object: JsonObject
}

/** Where one JSON form of A2A keeps the fields that the gateway reads. */
export interface Dialect {
  readonly version: A2aVersion
  readonly form: JsonForm
  /** It opens all that the shapes enter. */
  readonly view: View
  readonly shapes: Partial<Record<Operation, Shape>>
  /** Settles what a shape cannot: fields that must agree with each other. */
  reconcile?(operation: Operation, params: JsonObject): Refusal | undefined
  /** The field that names the task, in every operation on one. */
  taskField(operation: Operation): string
  /** The push configuration in a send or in a request to create one. */
  pushConfig(operation: Operation, params: JsonObject): unknown
  parts(message: JsonObject): unknown
  /** The kinds of content in a part, which must be one. */
  contents(part: JsonObject): string[]
  data(part: JsonObject): unknown
  /** What a send's result or a stream's event is about; undefined when that is not exactly one thing. */
  subject(result: JsonObject): Subject | undefined
}
