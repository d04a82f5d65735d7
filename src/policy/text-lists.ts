// The lists of texts that `oneOf` and `notOneOf` hold, and the names by which an audit record speaks of them.
import { entry, unique } from '../core/collections.js'
import { sha256 } from '../core/text.js'
import type { Facts, InputValue } from './facts.js'
import { skillsNeeded } from './lookup.js'
import type { Policy } from './model.js'

export interface TextList {
  /** The same for the same texts, in any policy and any order. */
  readonly id: string
  readonly digests: ReadonlySet<string>
}

/** By input and by a list's id, whether the input was on the list. */
export type Listed = Readonly<Record<string, Readonly<Record<string, boolean>>>>

/** A record has this in place of a text that is its person's identifier. */
export const SUBJECT = 'person.sub'

const compiled = new WeakMap<readonly InputValue[], TextList>()

const listOf = (values: readonly InputValue[]) =>
  entry(compiled, values, () => {
    const digests = unique(values.filter((value) => typeof value === 'string')).sort()
    return { id: sha256(digests.join(' ')).slice(0, 16), digests: new Set(digests) }
  })

/** Each text input of a call, with each list that the policy tests it against. */
export function testedTexts(policy: Policy, { target, skill, inputs }: Facts) {
  const party = inputs && policy.parties.get(target)
  const rules = party ? skillsNeeded(party, skill).flatMap(({ requirements }) => requirements) : []
  return rules.flatMap(({ when }) =>
    when.flatMap(([input, { oneOf, notOneOf }]) => {
      const text = inputs?.[input]
      if (typeof text !== 'string') return []
      return [oneOf, notOneOf].flatMap((values) => (values ? { input, text, list: listOf(values) } : []))
    }),
  )
}
