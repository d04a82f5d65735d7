import { stat } from 'node:fs/promises'
import { auditLines } from '../analysis/audit-reader.js'
import { isLogLine } from '../core/log.js'

const PROGRESS_MS = 1000

/** Hands over the logs' lines, without the gateway's own messages. Shows `progress` on standard error once a second. */
export async function readLogs(paths: readonly string[], add: (line: string) => void, progress: () => string) {
  let shownAt = performance.now()
  const seen = { logLines: false, others: false }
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
    for await (const line of auditLines(path, onBytes)) {
      const isLog = isLogLine(line)
      seen[isLog ? 'logLines' : 'others'] = true
      if (!isLog) add(line)
    }
  }
  if (seen.logLines && !seen.others)
    throw new Error(`no line of ${paths.join(', ')} is an audit record of a call: these are the gateway's own messages`)
}
