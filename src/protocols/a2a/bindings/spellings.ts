// The other ways in which real clients write A2A's fields.
import { sameJson } from '../../../core/json/write.js'
import { foldKey, type JsonObject, objectOr } from '../../../core/json.js'
import { type Agrees, Shape, type Variants } from '../../http/shape.js'

export const protoName = (field: string) => field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)

/** A shape that takes proto field names too. ProtoJSON allows them, and Python honours them in every JSON form. */
export function a2aShape(fields: ConstructorParameters<typeof Shape>[0], variants: Variants = {}): Shape {
  const { aliases = {}, redundant = {} } = variants
  const protoNames = Object.keys(fields)
    .map((field) => [protoName(field), field])
    .filter(([name, field]) => name !== field)
  return new Shape(fields, {
    ...variants,
    aliases: { ...Object.fromEntries(protoNames), ...aliases },
    redundant: {
      ...redundant,
      ...Object.fromEntries(Object.entries(redundant).map(([key, is]) => [protoName(key), is])),
    },
  })
}

/** For a member that repeats the field at this path. */
export const sameAs =
  (...path: string[]): Agrees =>
  (value, object) =>
    sameJson(
      value,
      path.reduce<unknown>((inner, key) => objectOr(inner)[key], object),
    )

export const taskOfName = (name: unknown) =>
  typeof name === 'string' ? /^tasks\/([^/]+)(?:\/pushNotificationConfigs(?:\/[^/]*)?)?$/.exec(name)?.[1] : undefined

/** Wherever some version of A2A names the task, for an operation that has it in `field`. */
export function taskRepeats(field: 'id' | 'taskId', ...others: ('id' | 'taskId')[]): Record<string, Agrees> {
  const namesIt: Agrees = (name, object) => {
    if (object[field] === undefined || taskOfName(name) !== object[field]) return false
    const config = String(name).split('/')[3]
    const { id, configId, pushNotificationConfigId, pushNotificationConfig } = object
    const ids = [field === 'taskId' && id, configId, pushNotificationConfigId, objectOr(pushNotificationConfig).id]
    return !config || ids.includes(config)
  }
  return { name: namesIt, parent: namesIt, ...Object.fromEntries(others.map((other) => [other, sameAs(field)])) }
}

/** Ids beside a send's message, where A2A 0.1 had them and hand-written agents still look. */
export const SEND_REPEATS = {
  id: sameAs('message', 'taskId'),
  taskId: sameAs('message', 'taskId'),
  contextId: sameAs('message', 'contextId'),
  sessionId: sameAs('message', 'contextId'),
}

export const WEBHOOK_FIELDS = ['taskPushNotificationConfig', 'pushNotificationConfig', 'pushNotification']

/** What agents might take from beside a send's message, where nothing is judged. */
export const SEND_FOREIGN = [...WEBHOOK_FIELDS, 'skillId', 'referenceTaskIds']

/** What agents might take from beside `params`. */
export const ENVELOPE_FOREIGN = new Set(
  [...SEND_FOREIGN, 'tenant', 'taskId', 'contextId', 'sessionId', 'message', 'configuration'].map(foldKey),
)

/** The other versions' names for a send's webhook. */
export const webhookRepeats = (field: string, names = WEBHOOK_FIELDS) =>
  Object.fromEntries(names.filter((name) => name !== field).map((name) => [name, sameAs(field)]))

export const presentFields = (object: JsonObject, fields: readonly string[]) =>
  fields.filter((field) => object[field] !== undefined && object[field] !== null)

const namesContent: Agrees = (hint, part) =>
  typeof hint === 'string' &&
  (hint === 'file' ? ['file', 'raw', 'url'] : [hint]).some((field) => isContent(part, field))

const isContent = (part: JsonObject, field: string) =>
  ['text', 'data', 'file', 'raw', 'url'].includes(field) && field in part

/** ProtoJSON has no `kind`, but clients that grew up with 0.3 write it. */
export const PART_HINTS = { kind: namesContent, type: namesContent }
export const MESSAGE_HINTS = { kind: (kind: unknown) => kind === 'message' }
