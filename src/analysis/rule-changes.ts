import { splitName } from '../core/names.js'
import type { Policy, Rule, Total } from '../policy/model.js'
import { patternsOf } from '../policy/patterns.js'
import { holdsAsSoon } from './after.js'
import { holdsForAllOf } from './people-sets.js'

/** The items of each list whose like is not in the other. */
export function unmatched<T>(before: readonly T[], after: readonly T[], contentOf: (item: T) => string) {
  const without = (items: readonly T[], others: readonly T[]) => {
    const contents = new Set(others.map(contentOf))
    return items.filter((item) => !contents.has(contentOf(item)))
  }
  return { added: without(after, before), removed: without(before, after) }
}

/** Whom and what a rule matches, and after which marks. Sets go by their definitions. */
export const sidesOf = ({ from, to, people, after, within }: Rule) =>
  JSON.stringify([from.toSorted(), to.toSorted(), people.map(({ key }) => key).sort(), after.toSorted(), within])

const contentOf = (rule: Rule) =>
  JSON.stringify([rule.kind, rule.crossTenant, rule.for.toSorted(), rule.until]) + sidesOf(rule)

export interface RuleChanges {
  readonly added: readonly Rule[]
  readonly removed: readonly Rule[]
}

/** A rule's name, place and reason make no difference to what it does. */
export const changedRules = (before: Policy, after: Policy) => unmatched(before.rules, after.rules, contentOf)

/** Every pattern that matches all that this one does. */
export const widerPatterns = (pattern: string) =>
  pattern === '*' ? ['*'] : [pattern, ...patternsOf(splitName(pattern).agent)]

export const covers = (patterns: readonly string[], pattern: string) =>
  widerPatterns(pattern).some((wider) => patterns.includes(wider))

export const coversAll = (patterns: readonly string[], others: readonly string[]) =>
  others.every((pattern) => covers(patterns, pattern))

/** Whether these bans together refuse all that `ban` does. */
export function isKeptBy(bans: readonly Rule[], ban: Rule): boolean {
  const asWide = bans.filter(
    (one) => one.until >= ban.until && holdsForAllOf(one.people, ban.people) && holdsAsSoon(one, ban),
  )
  return ban.from.every((from) =>
    ban.to.every((to) => asWide.some((one) => covers(one.from, from) && covers(one.to, to))),
  )
}

type Started = Pick<Total, 'startedAt'>

/** An empty `startedAt` takes a chain wherever it started. */
export const startsAsNarrowly = (is: Started, was: Started) =>
  was.startedAt.length === 0 || (is.startedAt.length > 0 && coversAll(was.startedAt, is.startedAt))
