// A task's text inputs are stored sealed, since a plain digest gives a short text away to whoever tries them all.
import type { Current } from '../core/files/reloading.js'
import type { Facts, Inputs } from '../policy/facts.js'
import { mapTexts, withTexts } from '../policy/inputs.js'
import type { OwnerRecord } from '../store/store.js'
import type { KeySet } from './key-set.js'

const BINDING = 'input/1'

type Texts = Pick<OwnerRecord, 'inputs' | 'first'>

/** Format 1 stored digests as they are. */
const isPlain = (text: string) => text.startsWith('sha256:')

const open = (keys: KeySet, text: string) => (isPlain(text) ? text : keys.open<string>(BINDING, text))

function changeTexts({ inputs, first }: Texts, change: (text: string) => string | undefined): Texts {
  const call: Pick<Facts, 'first'> = withTexts({ first }, change)
  return {
    ...(inputs && { inputs: inputs.map((one: Inputs) => mapTexts(one, change)) }),
    ...(first && call),
  }
}

/** A text whose key has left the key set is left out, and so passes no check. */
export const openTexts = (keys: Current<KeySet>, record: Texts) =>
  changeTexts(record, (text) => open(keys.current, text))

/** Also moves texts to the active key, so that a task in use outlasts any number of rotations. */
export const sealTexts = (keys: Current<KeySet>, record: Texts) =>
  changeTexts(record, (text) => {
    const now = Date.now()
    if (text.startsWith(`${keys.current.active(now).kid}.`)) return text
    const digest = open(keys.current, text)
    return digest === undefined ? text : keys.current.seal(BINDING, digest, now)
  })
