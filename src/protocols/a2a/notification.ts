import type { Body } from '../../core/body.js'
import { readingReply } from '../../core/json/read.js'
import { encodeJson } from '../../core/json/write.js'
import { isObject, type JsonObject } from '../../core/json.js'
import { malformed, Refusal } from '../../core/refusal.js'
import type { Sliced } from '../../core/turns.js'
import { isId } from '../http/shape.js'
import type { Subject } from './bindings/dialect.js'
import { V03 } from './bindings/dialect-0.3.js'
import { hasPayload, wrappedSubject } from './bindings/dialect-1.0.js'
import { respell, spellAsWritten } from './bindings/reply-spellings.js'
import { REPLY_VIEW } from './bindings/views.js'
import { taskIdOf } from './ownership.js'

/** What an agent posts to a webhook. */
export interface Notification {
  readonly subject: Subject
  readonly task: string
  /** As the agent wrote it, unless the subject was `edited`. */
  body(edited: boolean): Promise<Body> | Body
}

/** 1.0 posts a stream's event, and 0.3 the task itself. A server may post either, whatever the registration's version. */
function subjectOf(json: JsonObject): Subject | undefined {
  const bare = V03.subject(json) ?? (json.id === undefined ? undefined : ({ kind: 'task', object: json } as const))
  if (!hasPayload(json)) return bare
  return bare ? undefined : wrappedSubject(json)
}

export function* readingNotification(given: Buffer): Sliced<Notification | Refusal> {
  const json = yield* readingReply(given, REPLY_VIEW)
  if (json instanceof Refusal) return json
  const { value, bytes } = json
  const respellings = yield* respell(value, '0.3-proto')
  if (!respellings) return malformed('params', 'The notification spells a field in two ways, with different values.')
  const subject = isObject(value) ? subjectOf(value) : undefined
  const task = subject && taskIdOf(subject)
  if (!subject || !isId(task))
    return malformed('params', 'A notification is one task, or one event that names its task.')
  const body = (edited: boolean) => {
    if (!edited) return bytes
    spellAsWritten(respellings)
    return encodeJson(value)
  }
  return { subject, task, body }
}
