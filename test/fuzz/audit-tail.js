import { closeSync, openSync, readFileSync } from 'node:fs'
import { onTestFinished, vi } from 'vitest'

/** Gives a function that waits for a reply's audit record. It reads each line once, as long runs write many. */
export function followAudit(world) {
  const file = openSync(world.path('audit.jsonl'))
  onTestFinished(() => closeSync(file))
  const records = new Map()
  let unfinished = ''

  function find(id) {
    const lines = (unfinished + readFileSync(file, 'utf8')).split('\n')
    unfinished = lines.pop()
    for (const record of lines.map((line) => JSON.parse(line))) records.set(record.id, record)
    return records.get(id)
  }

  return async ({ decision }) => {
    const record = await vi.waitUntil(() => find(decision), { timeout: 10_000, interval: 2 })
    // The reply may name a failure that followed the decision.
    const decided = record.after ? records.get(record.after) : record
    records.clear()
    return decided
  }
}
