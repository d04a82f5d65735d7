import type { CallResult, OutcomeRecord } from '../audit/audit-record.js'
import type { Reason } from '../core/refusal.js'
import { type Answered, isInterrupted } from '../protocols/answered.js'

const OPERATIONS = new Set<string | null>(['SendMessage', 'SendStreamingMessage', 'tools/call'])

export const hasOutcome = (operation: string | null) => OPERATIONS.has(operation)

export type Ending = Pick<OutcomeRecord, 'result' | 'state' | 'code' | 'reason' | 'late'>

/** Follows one send or tool call, and reports its first ending. After that it reports only an answer that comes late. */
export class CallOutcome {
  #latest: Answered | undefined
  #isStream = false
  #isLeaving = false
  #isOver = false

  constructor(private readonly report: (ending: Ending) => void) {}

  answered(answer: Answered): void {
    const before = this.#latest
    // An artifact, or a remark on a task, leaves the task as it was.
    const keepsState = answer.result === 'message' || (answer.result === 'task' && answer.state === undefined)
    if (before?.result === 'task' && keepsState) return
    const { result, code, state = before?.state } = answer
    this.#latest = { result, state, code, isFinal: answer.isFinal }
    const isNews = result !== before?.result || state !== before.state
    if (this.#isOver && isNews) this.report({ result, state, code, late: true })
  }

  streamOpened(): void {
    this.#isStream = true
  }

  /** The reply, or the start of its stream, has been written. While it `isLeaving`, the gateway may yet cut it. */
  relayed(isLeaving = false): void {
    if (this.#isStream) return
    this.#isLeaving = isLeaving
    if (!isLeaving) this.#end(this.#latest?.result ?? 'protocol_error')
  }

  streamClosed(): void {
    const latest = this.#latest
    this.#end(latest && isInterrupted(latest.state) ? latest.result : (this.#streamed() ?? 'still_working'))
  }

  /** The response is over, for whatever reason. */
  callerLeft(): void {
    if (this.#isLeaving) this.relayed()
    else this.#end(this.#streamed() ?? 'caller_left')
  }

  failed(reason: Reason): void {
    this.#end('failed', reason)
  }

  /** Clients hang up on a stream's final event, without waiting for its end. */
  #streamed(): CallResult | undefined {
    return this.#isStream && this.#latest?.isFinal ? this.#latest.result : undefined
  }

  #end(result: CallResult, reason?: Reason): void {
    if (this.#isOver) return
    this.#isOver = true
    this.report({ result, state: this.#latest?.state, code: this.#latest?.code, reason })
  }
}
