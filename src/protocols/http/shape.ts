import { foldKey, isObject, type JsonObject } from '../../core/json.js'
import { malformed, type Refusal } from '../../core/refusal.js'
import { quote } from '../../core/text.js'

const MAX_ID_BYTES = 1024
const MAX_REFERENCES = 256

/**
 * How a protocol field is checked. `id`, `ids` and `text` are fields that decisions rest on: they must have
 * their type, and null or empty means absent. `any` is the agent's to check.
 */
type Field = 'id' | 'ids' | 'text' | 'object' | 'any' | Shape | readonly [Shape]

/** The fields of one protocol object. */
export class Shape {
  readonly #fields: ReadonlyMap<string, Field>
  readonly #confusable: ReadonlySet<string>

  /** `foreign` names fields that some agent honours here although the protocol does not have them. */
  constructor(fields: Record<string, Field>, foreign: readonly string[] = []) {
    this.#fields = new Map(Object.entries(fields))
    this.#confusable = new Set([...this.#fields.keys(), ...foreign].map(foldKey))
  }

  /**
   * Leaves in `value` only what the gateway understands. Unknown fields are dropped, as the protocol tells
   * agents to ignore them; other spellings of known ones are refused, since agents disagree about them.
   */
  conform(value: unknown, where: string): Refusal | undefined {
    if (!isObject(value)) return malformed('params', `${where} must be an object.`)
    for (const key of Object.keys(value)) {
      const field = this.#fields.get(key)
      if (field === undefined && this.#confusable.has(foldKey(key))) {
        return malformed('params', `${quote(key)} in ${where} is not how this protocol version spells the field.`)
      }
      if (field === 'any') continue
      if (field === undefined || value[key] === null || (value[key] === '' && (field === 'id' || field === 'text'))) {
        delete value[key]
        continue
      }
      const refusal = conformField(value, key, field, where)
      if (refusal) return refusal
    }
    return undefined
  }
}

export const isId = (value: unknown): value is string =>
  typeof value === 'string' &&
  value !== '' &&
  Buffer.byteLength(value) <= MAX_ID_BYTES &&
  !/[\p{Cc}\p{Cs}]/u.test(value)

function conformField(object: JsonObject, key: string, field: Exclude<Field, 'any'>, where: string) {
  const value = object[key]
  const mustBe = (what: string) => malformed('params', `${where}.${key} must be ${what}.`)
  switch (field) {
    case 'id':
      return isId(value) ? undefined : mustBe(`text of at most ${MAX_ID_BYTES} bytes, with no control characters`)
    case 'ids':
      if (Array.isArray(value) && value.length <= MAX_REFERENCES && value.every(isId)) return undefined
      return mustBe(`a list of at most ${MAX_REFERENCES} ids`)
    case 'text':
      return typeof value === 'string' ? undefined : mustBe('text')
    case 'object':
      return isObject(value) ? undefined : mustBe('an object')
  }
  const inner = `${where}.${key}`
  if (field instanceof Shape) return field.conform(value, inner)
  if (!Array.isArray(value)) return mustBe('a list')
  for (const item of value) {
    const refusal = field[0].conform(item, inner)
    if (refusal) return refusal
  }
  return undefined
}

/** Refuses other spellings of `keys` in an object whose remaining keys are the caller's own. */
export function refuseLookalikes(object: JsonObject, keys: readonly string[], where: string): Refusal | undefined {
  for (const key of Object.keys(object)) {
    if (keys.includes(key)) continue
    const folded = foldKey(key)
    const meant = keys.find((known) => known.toLowerCase().replaceAll('_', '') === folded)
    if (meant) return malformed('params', `${quote(key)} in ${where} must be spelt ${meant}.`)
  }
  return undefined
}
