import { readJson } from '../core/json/read.js'
import { View } from '../core/json/view.js'
import { isRaw } from '../core/json.js'
import { openStruct } from '../core/protobuf/read.js'
import { RawMessage } from '../core/protobuf/schema.js'
import { Refusal } from '../core/refusal.js'
import type { Inputs } from '../policy/facts.js'
import { pickInputs } from '../policy/inputs.js'
import type { Skill } from '../policy/model.js'

/** Opens a caller's data for the inputs that these skills declare, and only if they declare any. */
export async function readInputs(skills: readonly Skill[], data: unknown): Promise<Inputs | undefined> {
  const names = skills.flatMap(({ inputs }) => inputs.map(([name]) => name))
  if (names.length === 0) return undefined
  if (data instanceof RawMessage) return pickInputs(skills, await openStruct(data, new View({}, names)))
  if (!isRaw(data, 'object')) return pickInputs(skills, data)
  const json = await readJson(data.bytes, new View({}, names))
  return pickInputs(skills, json instanceof Refusal ? undefined : json.value)
}
