import { foldKey, isObject, isRaw, type JsonObject } from '../../core/json.js'
import { malformed, type Refusal } from '../../core/refusal.js'
import { quote } from '../../core/text.js'

const MAX_ID_BYTES = 1024
const MAX_REFERENCES = 256
const NONE: readonly never[] = []

/**
 * How a protocol field is checked. `id`, `ids` and `text` are fields that decisions rest on: they must have
 * their type, and null or empty means absent. `any` is the agent's to check.
 */
type Field = 'id' | 'ids' | 'text' | 'object' | 'any' | Shape | readonly [Shape]

/** Whether a member says only what the standard fields of its object say. */
export type Agrees = (value: unknown, object: JsonObject) => boolean

export interface Variants {
  /** Members that some agent honours here although the protocol does not have them. */
  readonly foreign?: readonly string[]
  /** Other names for fields, each with the field's own. */
  readonly aliases?: Readonly<Record<string, string>>
  /** Members that some clients add beside the standard ones. */
  readonly redundant?: Readonly<Record<string, Agrees>>
}

/** The fields of one protocol object. */
export class Shape {
  readonly #fields: ReadonlyMap<string, Field>
  readonly #aliases: ReadonlyMap<string, string>
  readonly #redundant: ReadonlyMap<string, Agrees>
  readonly #confusable: ReadonlySet<string>

  constructor(fields: Record<string, Field>, { foreign = [], aliases = {}, redundant = {} }: Variants = {}) {
    this.#fields = new Map(Object.entries(fields))
    this.#aliases = new Map(Object.entries(aliases))
    this.#redundant = new Map(Object.entries(redundant))
    this.#confusable = new Set([...Object.keys({ ...fields, ...aliases, ...redundant }), ...foreign].map(foldKey))
  }

  /** Whether `conform` would read or refuse a member of this name. */
  knows(key: string): boolean {
    return this.#confusable.has(foldKey(key))
  }

  /**
   * Leaves `value` so that every agent reads it as the gateway does. Aliases get the field's own name, and redundant
   * members go. Other spellings are refused, since agents disagree about them. Unknown members stay as they came.
   */
  conform(value: unknown, where: string): Refusal | undefined {
    if (!isObject(value)) return malformed('params', `${where} must be an object.`)
    const written = Object.keys(value)
    const isPlain = written.every((key) => this.#fields.has(key) && !this.#redundant.has(key))
    for (const [alias, key] of isPlain ? NONE : this.#aliases) {
      if (!Object.hasOwn(value, alias)) continue
      if (Object.hasOwn(value, key)) return malformed('params', `${where} has both ${key} and ${alias}. Send one.`)
      value[key] = value[alias]
      delete value[alias]
    }
    for (const key of isPlain ? written : Object.keys(value)) {
      const field = this.#fields.get(key)
      if (field === 'any' || this.#redundant.has(key)) continue
      if (field === undefined) {
        // An agent that copies `__proto__` inherits fields that nobody judged.
        if (!this.knows(key) && key !== '__proto__') continue
        return malformed('params', `${quote(key)} in ${where} is not how this protocol version spells the field.`)
      }
      if (value[key] === null || (value[key] === '' && (field === 'id' || field === 'text'))) {
        delete value[key]
        continue
      }
      const refusal = conformField(value, key, field, where)
      if (refusal) return refusal
    }
    for (const [key, agrees] of isPlain ? NONE : this.#redundant) {
      if (!Object.hasOwn(value, key)) continue
      if (value[key] !== null && value[key] !== '' && !agrees(value[key], value)) {
        return malformed(
          'params',
          `${where}.${key} is not in this protocol version, and differs from the fields that are.`,
        )
      }
      delete value[key]
    }
    return undefined
  }
}

/** For a call that the gateway answers itself, where nobody would act on such a member. */
export const unhonoured = (key: string, where: string) =>
  malformed('params', `The gateway answers this call, and cannot honour ${quote(key)} in ${where}.`)

export const isId = (value: unknown): value is string =>
  typeof value === 'string' &&
  value !== '' &&
  (value.length * 3 <= MAX_ID_BYTES || Buffer.byteLength(value) <= MAX_ID_BYTES) &&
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
      return isRaw(value, 'object') || isObject(value) ? undefined : mustBe('an object')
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
