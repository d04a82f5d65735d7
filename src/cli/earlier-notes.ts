import { auditLines, parseRecord, type ReadRecord } from '../analysis/audit-reader.js'
import { earlierCalls } from '../analysis/earlier-calls.js'

/** A sentence for each earlier call that set one of this call's marks, or last added to one of its totals. */
export async function earlierNotes(record: ReadRecord, audit: string): Promise<string[]> {
  const calls = earlierCalls(record)
  const missing = new Set(calls.map(({ decision }) => decision))
  const found = new Map<string, ReadRecord>()
  // Standard input cannot be read a second time.
  for await (const line of missing.size > 0 && audit !== '-' ? auditLines(audit) : []) {
    const one = [...missing].some((id) => line.includes(id)) ? parseRecord(line) : undefined
    if (one && missing.delete(one.id)) found.set(one.id, one)
    if (missing.size === 0) break
  }
  return calls.map(({ decision, did }) => {
    const one = found.get(decision)
    if (!one) return `An earlier call ${did}: decision ${decision}.`
    const target = one.skill === undefined ? one.target : `${one.target}/${one.skill}`
    return `An earlier call ${did}: ${one.caller} → ${target} at ${one.time}, decision ${decision}.`
  })
}
