import { unique } from '../core/collections.js'
import { quote, suggest } from '../core/text.js'
import { DEFAULT_WITHIN } from './marks.js'
import type { Merged, Written } from './merge.js'
import type { After, Party } from './model.js'

export const marksSetIn = (parties: ReadonlyMap<string, Party>): ReadonlySet<string> =>
  new Set([...parties.values()].flatMap(({ skills }) => [...skills.values()].flatMap(({ marks }) => marks)).sort())

export const longestWindow = (rules: readonly After[]) =>
  rules.reduce((longest, { within = 0 }) => Math.max(longest, within), DEFAULT_WITHIN)

/** Marks are declared nowhere, so the slip may as well be where the mark is set. */
export function unknownMark(marks: ReadonlySet<string>, mark: string) {
  const [choice, declare] = [suggest(mark, marks), 'list it under `marks` on a skill or tool']
  return [`nothing sets the mark ${quote(mark)}`, choice ? `${choice} (or ${declare})` : declare] as const
}

export type ReadAfter = (rule: Written<{ after?: string[] | undefined; within?: number | undefined }>) => After

/** A rule that waits for a mark that nothing sets would never hold. */
export function afterReader({ broken }: Merged, marks: ReadonlySet<string>): ReadAfter {
  // An agent with an error of its own may be what sets the mark.
  const areAllKnown = ![...broken].some((name) => name.includes('/'))
  return ({ value: { after = [], within }, file, path }) => {
    for (const [at, mark] of after.entries()) {
      if (areAllKnown && !marks.has(mark)) file.report([...path, 'after', at], ...unknownMark(marks, mark))
    }
    if (within !== undefined && after.length === 0) {
      file.report([...path, 'within'], 'within says how long marks count, and this rule names none', 'add `after`')
    }
    return { after: unique(after).sort(), within }
  }
}
