// Comparing the `after` and `within` of two rules.
import { describeDuration } from '../core/text.js'
import { DEFAULT_WITHIN, markNames } from '../policy/marks.js'
import type { After } from '../policy/model.js'

/** Whether `wide` holds in every state of a chain and its origin in which `narrow` does. */
export function holdsAsSoon(wide: After, narrow: After): boolean {
  if (wide.after.length === 0) return true
  // A rule that states no `within` looks back for a first caller's own tool calls, and for no others.
  const looksAsFar = [DEFAULT_WITHIN, 0].every((unstated) => (wide.within ?? unstated) >= (narrow.within ?? unstated))
  return looksAsFar && wide.after.every((mark) => narrow.after.includes(mark))
}

/** Such as `after confidential and untrusted within 1h`. Empty for a rule that holds from the start. */
export const formatAfter = ({ after, within }: After) =>
  after.length === 0
    ? ''
    : `after ${markNames(after)}${within === undefined ? '' : ` within ${describeDuration(within)}`}`
