// What a chain keeps of its first call, for rules with `startedAt`. It travels in tickets and is stored with tasks.
import type { Allow } from '../policy/decide.js'
import type { FirstCall, InputValue } from '../policy/facts.js'
import { inputNamed } from '../policy/inputs.js'

/** A ticket is a header, and servers bound those. This is room for about forty texts. */
const MAX_INPUT_BYTES = 2048

/** Undefined for a call that no `startedAt` names. An input that does not fit is unknown, and so matches nothing. */
export function keptOfFirstCall({ facts, skills }: Allow): FirstCall | undefined {
  if (facts.intent !== 'work' || skills.every(({ firstInputs }) => !firstInputs)) return undefined
  const names = new Set(skills.flatMap(({ firstInputs = [] }) => firstInputs))
  const sized = [...names].flatMap((name) => {
    const value = inputNamed(facts.inputs, name)
    return value === undefined ? [] : { name, value, size: Buffer.byteLength(JSON.stringify([name, value])) }
  })
  const kept: [string, InputValue][] = []
  let room = MAX_INPUT_BYTES
  for (const { name, value, size } of sized.sort((a, b) => a.size - b.size)) {
    room -= size
    if (room >= 0) kept.push([name, value])
  }
  return { target: facts.target, skill: facts.skill, inputs: Object.fromEntries(kept) }
}
