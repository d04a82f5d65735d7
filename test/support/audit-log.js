import { readFileSync } from 'node:fs'
import { vi } from 'vitest'

export function auditLog(file) {
  const text = () => readFileSync(file, 'utf8')
  const records = () =>
    text()
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))

  /** Waits for the record with this id, or for one that passes this test. */
  const find = (wanted) =>
    vi.waitUntil(() => records().find(typeof wanted === 'function' ? wanted : (record) => record.id === wanted), {
      timeout: 10_000,
      interval: 10,
    })

  return { text, records, find }
}
