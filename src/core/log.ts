export type Level = 'info' | 'warn' | 'error'

export type Log = (level: Level, message: string, fields?: Record<string, unknown>) => void

/** JSON lines on standard error, which leaves standard output to the audit log. */
export const logToStderr: Log = (level, message, fields) => {
  process.stderr.write(`${JSON.stringify({ time: new Date().toISOString(), level, message, ...fields })}\n`)
}

const LEVELS: readonly unknown[] = ['info', 'warn', 'error'] satisfies Level[]
/** Searched for in the text, where a nested or repeated key shows too. */
const RECORD_FIELDS = /"decision"\s*:\s*"(allow|deny)|"kind"\s*:\s*"(outcome|checkpoint)"/i

/**
 * Whether a line is from the gateway's own log, which a container's output mixes with the audit log. A line that has
 * what makes an audit record is never one, so a forged record cannot hide behind a `level` and a `message`.
 */
export function isLogLine(line: string): boolean {
  if (!line.includes('"level"')) return false
  try {
    const value = JSON.parse(line.trim())
    if (!LEVELS.includes(value.level) || typeof value.message !== 'string') return false
    // Writing it again undoes any escapes.
    return !RECORD_FIELDS.test(line) && !RECORD_FIELDS.test(JSON.stringify(value))
  } catch {
    return false
  }
}
