import { splitName } from '../core/names.js'
import type { Policy, Rule } from '../policy/model.js'
import { patternsOf } from '../policy/patterns.js'

/** The items of each list whose like is not in the other. */
export function unmatched<T>(before: readonly T[], after: readonly T[], contentOf: (item: T) => string) {
  const without = (items: readonly T[], others: readonly T[]) => {
    const contents = new Set(others.map(contentOf))
    return items.filter((item) => !contents.has(contentOf(item)))
  }
  return { added: without(after, before), removed: without(before, after) }
}

/** Whom and what a rule matches. Sets go by their definitions. */
export const sidesOf = ({ from, to, people }: Rule) =>
  JSON.stringify([from.toSorted(), to.toSorted(), people.map(({ key }) => key).sort()])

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
