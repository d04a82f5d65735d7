import type { Facts } from '../policy/facts.js'

/** By mark and by total's id, the decision of the call that set it or last added to it. */
export type Earlier = Readonly<Record<'marks' | 'totals', Readonly<Record<string, string>>>>

export interface EarlierCall {
  readonly decision: string
  /** What it did, such as `set the mark untrusted`. */
  readonly did: string
}

/** The calls that left the state in which a recorded call was judged. */
export function earlierCalls(record: { earlier?: Earlier | undefined; facts?: Pick<Facts, 'spent'> | undefined }) {
  const { marks = {}, totals = {} } = record.earlier ?? {}
  const calls: EarlierCall[] = Object.entries(marks).map(([mark, decision]) => ({
    decision,
    did: `set the mark ${mark}`,
  }))
  for (const [id, decision] of Object.entries(totals))
    calls.push({ decision, did: `brought ${id} to ${record.facts?.spent?.[id] ?? 0}` })
  return calls
}
