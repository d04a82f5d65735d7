// Clients take a reply's fields under their proto names, and Go's in any case, so the gateway reads those too.

import type { JsonForm } from '../../../core/a2a.js'
import { sameJson } from '../../../core/json/write.js'
import { isObject, type JsonObject } from '../../../core/json.js'
import { isSliceOver, type Sliced } from '../../../core/turns.js'
import { protoName } from './spellings.js'

/** The fields that lead to protocol objects. Metadata and parts are the agent's own, and are not entered. */
const HOLDERS = new Set('result task message statusUpdate artifactUpdate status history tasks configs'.split(' '))
const FIELDS = [...HOLDERS, ...'id kind taskId contextId referenceTaskIds nextPageToken totalSize'.split(' ')]
const BY_SPELLING = new Map(FIELDS.flatMap((field) => [field, protoName(field)].map((name) => [fold(name), field])))

/** Names that need no folding to tell that they are no other spelling. */
const STANDARD = new Set([...FIELDS, ...'jsonrpc state timestamp artifacts metadata messageId role parts'.split(' ')])

/** What the 0.3 proto calls `message` in a result and in a status. */
const PROTO_MESSAGES = ['msg', 'update']

function fold(name: string): string {
  return name.toUpperCase().toLowerCase()
}

const isAbsent = (value: unknown) => value === undefined || value === null || value === ''

/** A field that the agent wrote under another name. */
export interface Respelling {
  readonly object: JsonObject
  readonly written: string
  readonly field: string
  readonly hadBoth: boolean
}

/** Gives the fields that the gateway reads their standard names. Undefined if two spellings of one field differ. */
export function* respell(reply: unknown, form: JsonForm): Sliced<Respelling[] | undefined> {
  const changes: Respelling[] = []
  const found = [reply]
  for (let at = 0; at < found.length; at++) {
    if (isSliceOver(at)) yield
    const object = found[at]
    if (Array.isArray(object)) for (const item of object) found.push(item)
    if (!isObject(object)) continue
    for (const written of Object.keys(object)) {
      if (STANDARD.has(written)) continue
      const value = object[written]
      const isMessage = form === '0.3-proto' && PROTO_MESSAGES.includes(written) && isObject(value)
      const field = isMessage ? 'message' : BY_SPELLING.get(fold(written))
      if (field === undefined || isAbsent(value)) continue
      const hadBoth = !isAbsent(object[field])
      if (hadBoth && !sameJson(object[field], value)) return undefined
      changes.push({ object, written, field, hadBoth })
      object[field] = value
      delete object[written]
    }
    for (const key of Object.keys(object)) if (HOLDERS.has(key)) found.push(object[key])
  }
  return changes
}

/** Puts the agent's spellings back, with the values that the fields now have. */
export function spellAsWritten(changes: readonly Respelling[]): void {
  for (const { object, written, field, hadBoth } of changes.toReversed()) {
    object[written] = object[field]
    if (!hadBoth) delete object[field]
  }
}
