// How each kind of engine is asked, and how its answer is read.
import type { EngineConfig } from '../../config/engine-schema.js'
import { readJson } from '../../core/json/read.js'
import { View } from '../../core/json/view.js'
import { isObject } from '../../core/json.js'
import { Refusal } from '../../core/refusal.js'

type Kind = EngineConfig['kind']

const DIALECTS = {
  opa: {
    wrap: (evaluation: object) => ({ input: evaluation }),
    answer: 'result',
    absent: 'the rule is undefined: check the url, and give the rule a default',
  },
  authzen: { wrap: (evaluation: object) => evaluation, answer: 'decision', absent: 'the reply has no decision' },
} satisfies Record<Kind, unknown>

export const requestBody = (kind: Kind, evaluation: object): object => DIALECTS[kind].wrap(evaluation)

/** Whether the engine lets the call go on. Throws unless the reply says so, or the opposite, beyond doubt. */
export async function readAnswer(kind: Kind, bytes: Buffer): Promise<boolean> {
  const { answer, absent } = DIALECTS[kind]
  const json = await readJson(bytes, new View({}, [answer]))
  if (json instanceof Refusal) throw new Error(`the reply cannot be read: ${json.message}`)
  if (!isObject(json.value)) throw new Error('the reply is not a JSON object')
  const value = json.value[answer]
  if (typeof value === 'boolean') return value
  throw new Error(value === undefined ? absent : `the ${answer} is neither true nor false`)
}
