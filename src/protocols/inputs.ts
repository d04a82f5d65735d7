import { createHash } from 'node:crypto'
import { unique } from '../core/collections.js'
import { readJson } from '../core/json/read.js'
import { piecesOfText } from '../core/json/text.js'
import { View } from '../core/json/view.js'
import { isObject, isRaw, type JsonObject, type RawJson } from '../core/json.js'
import { findingText, openStruct } from '../core/protobuf/read.js'
import { RawMessage } from '../core/protobuf/schema.js'
import { Refusal } from '../core/refusal.js'
import { inTurns, type Sliced } from '../core/turns.js'
import type { Inputs } from '../policy/facts.js'
import { startsOf, valueAt } from '../policy/input-paths.js'
import { ESCAPED, escapeText, HashedText, hasLoneSurrogate, pickInputs } from '../policy/inputs.js'
import type { Skill } from '../policy/model.js'
import { slicesOf } from './http/slices.js'

/** Opens a caller's data for the inputs that these skills declare, and only if they declare any. */
export async function readInputs(skills: readonly Skill[], data: unknown): Promise<Inputs | undefined> {
  const names = skills.flatMap(({ inputs }) => inputs.map(([name]) => name))
  if (names.length === 0) return undefined
  return pickInputs(skills, await openAlong(data, names, hashingLongTexts))
}

/** What `readInputs` read of the same data, with each text and number as the caller wrote it. */
export async function readInputValues(skills: readonly Skill[], data: unknown, inputs: Inputs): Promise<JsonObject> {
  const names = skills.flatMap((skill) => skill.inputs.map(([name]) => name))
  const opened = await openAlong(data, names, decodingLongTexts)
  return Object.fromEntries(Object.keys(inputs).map((name) => [name, valueAt(opened, name, names)]))
}

type LongTexts = (data: JsonObject, names: readonly string[]) => Sliced<JsonObject>

/** Opens one level at a time, and only the objects on these paths. */
async function openAlong(
  data: unknown,
  names: readonly string[],
  longTexts: LongTexts,
): Promise<JsonObject | undefined> {
  const nested = names.filter((name) => name.includes('.'))
  const opened = await open(data, nested.length > 0 ? names.flatMap(startsOf) : names)
  if (!isObject(opened)) return undefined
  let result = await inTurns(longTexts(opened, names))
  for (const key of unique(nested.map((name) => name.slice(0, name.indexOf('.'))))) {
    if (!Object.hasOwn(opened, key) || names.includes(key)) continue
    const inner = nested.flatMap((name) => (name.startsWith(`${key}.`) ? name.slice(key.length + 1) : []))
    result = { ...result, [key]: await openAlong(opened[key], inner, longTexts) }
  }
  return result
}

async function open(data: unknown, names: readonly string[]): Promise<unknown> {
  if (data instanceof RawMessage) return openStruct(data, new View({}, names))
  if (!isRaw(data, 'object')) return data
  const json = await readJson(data.bytes, new View({}, names))
  return json instanceof Refusal ? undefined : json.value
}

function* hashingLongTexts(data: JsonObject, names: readonly string[]): Sliced<JsonObject> {
  let result = data
  for (const name of names) {
    const value = result[name]
    const bytes = value instanceof RawMessage && (yield* findingText(value))
    const hash = bytes ? yield* hashingBytes(bytes) : isRaw(value, 'text') && (yield* hashingText(value))
    if (hash) result = { ...result, [name]: new HashedText(hash) }
  }
  return result
}

function* hashingBytes(bytes: Buffer): Sliced<string> {
  const hash = createHash('sha256')
  for (const piece of slicesOf(bytes)) yield void hash.update(piece)
  return hash.digest('base64url')
}

function* hashingText(text: RawJson, escapes = false): Sliced<string> {
  const hash = createHash('sha256')
  for (const piece of piecesOfText(text)) {
    if (!escapes && hasLoneSurrogate(piece)) return ESCAPED + (yield* hashingText(text, true))
    yield void hash.update(escapes ? escapeText(piece) : piece)
  }
  return hash.digest('base64url')
}

/** A long text in JSON can be written out as it came. */
function* decodingLongTexts(data: JsonObject, names: readonly string[]): Sliced<JsonObject> {
  let result = data
  for (const name of names) {
    const value = result[name]
    const bytes = value instanceof RawMessage && (yield* findingText(value))
    if (bytes) result = { ...result, [name]: bytes.toString() }
  }
  return result
}
