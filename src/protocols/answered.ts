import type { CallResult } from '../audit/audit-record.js'

/** What one of an upstream's answers says of the call, for its outcome record. */
export interface Answered {
  readonly result: Exclude<CallResult, 'failed' | 'caller_left' | 'still_working'>
  readonly state?: string | undefined
  readonly code?: number | undefined
  /** A stream has nothing more to tell after it. */
  readonly isFinal: boolean
}

const INTERRUPTED = ['input_required', 'auth_required']
const STATES = ['submitted', 'working', 'completed', 'failed', 'canceled', 'rejected', ...INTERRUPTED]

/** One spelling for A2A's and MCP's states. Any other is `unknown`, so that no upstream's text reaches the log. */
export function taskState(written: unknown): string {
  if (typeof written !== 'string' || written.length > 32) return 'unknown'
  const name = written.toLowerCase().replace('task_state_', '').replace('-', '_').replace('cancelled', 'canceled')
  return STATES.find((state) => state === name) ?? 'unknown'
}

/** The task waits for its caller. */
export const isInterrupted = (state: string | undefined) => state !== undefined && INTERRUPTED.includes(state)

export const protocolError = (code: unknown): Answered => ({
  result: 'protocol_error',
  code: typeof code === 'number' && Number.isSafeInteger(code) ? code : undefined,
  isFinal: true,
})
