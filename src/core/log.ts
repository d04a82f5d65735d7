export type Level = 'info' | 'warn' | 'error'

export type Log = (level: Level, message: string, fields?: Record<string, unknown>) => void

/** JSON lines on standard error, which leaves standard output to the audit log. */
export function createLog(quiet = false): Log {
  return (level, message, fields) => {
    if (quiet && level === 'info') return
    process.stderr.write(`${JSON.stringify({ time: new Date().toISOString(), level, message, ...fields })}\n`)
  }
}
