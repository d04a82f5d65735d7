import { stat } from 'node:fs/promises'
import { auditLines } from '../analysis/audit-reader.js'

const PROGRESS_MS = 1000

/** Hands over each line of the audit logs, and shows `progress` on standard error once a second. */
export async function readLogs(paths: readonly string[], add: (line: string) => void, progress: () => string) {
  let shownAt = performance.now()
  for (const path of paths) {
    const size = path === '-' ? 0 : (await stat(path)).size
    let read = 0
    const onBytes = (count: number) => {
      read += count
      if (performance.now() - shownAt < PROGRESS_MS) return
      shownAt = performance.now()
      const share = size > 0 ? ` (${Math.floor((100 * read) / size)}% of ${path})` : ''
      process.stderr.write(`${progress()}${share}${process.stderr.isTTY ? '\r' : '\n'}`)
    }
    for await (const line of auditLines(path, onBytes)) add(line)
  }
}
