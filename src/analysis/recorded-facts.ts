import type { Facts } from '../policy/facts.js'
import type { ReadRecord } from './audit-reader.js'

/** What `decide` was given. Undefined for a call that was refused before it. */
export function recordedFacts({
  time,
  caller,
  target,
  skill,
  facts,
}: Pick<ReadRecord, 'time' | 'caller' | 'target' | 'skill'> & {
  facts?: Omit<Facts, 'now' | 'caller' | 'target'> | undefined
}): Facts | undefined {
  return facts && caller !== null && target !== null
    ? { ...facts, now: Date.parse(time), caller, target, skill }
    : undefined
}
