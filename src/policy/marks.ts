// Whether a rule with `after` holds for a call.
import type { Facts } from './facts.js'
import type { After, Party } from './model.js'

export const DEFAULT_WITHIN = 3_600_000

/**
 * How far back the marks of the origin's other chains count, or undefined if they do not. Each tool call of a first
 * caller is a chain of its own, so for those they always do.
 */
export const windowOf = ({ within }: After, { chain }: Pick<Facts, 'chain'>, target: Party) =>
  within ?? (chain.ticket === 'none' && target.kind === 'server' ? DEFAULT_WITHIN : undefined)

/** Whether the call's chain bears all the rule's marks. The call's own do not count, since it has not been made. */
export function isAfter(rule: After, facts: Facts, target: Party): boolean {
  if (rule.after.length === 0) return true
  if (facts.intent !== 'work') return false
  const { marks = [], recentMarks = {}, now } = facts
  const window = windowOf(rule, facts, target)
  const isRecent = (mark: string) =>
    window !== undefined && Object.hasOwn(recentMarks, mark) && Number(recentMarks[mark]) > now - window
  return rule.after.every((mark) => marks.includes(mark) || isRecent(mark))
}

export const markNames = (marks: readonly string[]) => marks.join(' and ')
