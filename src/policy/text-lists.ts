// The lists of texts that `oneOf` and `notOneOf` hold.
import { entry } from '../core/collections.js'
import type { Facts, InputValue } from './facts.js'
import { skillsNeeded } from './lookup.js'
import type { Policy } from './model.js'

/** Plain digests. */
export type TextList = ReadonlySet<string>

/** A record has this in place of a text that is its person's identifier. */
export const SUBJECT = 'person.sub'

const compiled = new WeakMap<readonly InputValue[], TextList>()

const listOf = (values: readonly InputValue[]) =>
  entry(compiled, values, () => new Set(values.filter((value) => typeof value === 'string')))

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
