// Makes the calls of one step, and compares what happened with what the step expects.
import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { AuditRecord } from '../../audit/audit-record.js'
import { errorMessage } from '../../core/text.js'
import { followAudit, outcomeOf } from './audit-trail.js'
import { type Caller, Refused } from './caller.js'
import type { Deployment } from './deployment.js'
import type { Call, Step } from './steps.js'

const AUDIT_WAIT_MS = 2000

interface Seen {
  /** `allow`, the reason for a refusal, or `error`. */
  outcome: string
  answer?: string
  taskId?: string
  /** The id that a refusal came with. */
  decision?: string
}

export interface CallResult extends Seen {
  call: Call
  decisions: AuditRecord[]
  asExpected: boolean
}

export async function runStep(deployment: Deployment, step: Step): Promise<CallResult[]> {
  const newDecisions = followAudit(deployment.files.audit)
  const results: CallResult[] = []
  for (const call of step.calls) {
    // The trace tells this call's audit records from any other traffic's.
    const traceId = randomBytes(16).toString('hex')
    const taskId = results.findLast((result) => result.taskId)?.taskId ?? ''
    const caller = deployment.callerFor(call.as, call.scopes)
    const seen = await caller.then((ready) => perform(ready, call, traceId, taskId)).catch(asSeen)

    const decisions: AuditRecord[] = []
    for (const deadline = Date.now() + AUDIT_WAIT_MS; Date.now() < deadline; await sleep(20)) {
      decisions.push(...newDecisions().filter((each) => each.traceId === traceId || each.id === seen.decision))
      if (decisions.length >= call.expect.length || decisions.some((each) => each.id === seen.decision)) break
    }
    const asExpected =
      decisions.map(outcomeOf).join() === call.expect.join() &&
      seen.outcome === call.expect.at(-1) &&
      seen.answer === call.answer
    results.push({ ...seen, call, decisions, asExpected })
  }
  return results
}

export const traceparentOf = (traceId: string) => `00-${traceId}-${randomBytes(8).toString('hex')}-01`

export async function perform(caller: Caller, call: Call, traceId: string, taskId: string): Promise<Seen> {
  const headers = { traceparent: traceparentOf(traceId) }
  const { does } = call
  switch (does.kind) {
    case 'send': {
      const task = await caller.send(does.target, does.input, headers)
      return { outcome: 'allow', answer: task.text, taskId: task.taskId }
    }
    case 'getTask':
      return { outcome: 'allow', answer: (await caller.getTask(does.agent, taskId, headers)).text }
    case 'card':
      return { outcome: 'allow', answer: (await caller.skills(does.agent, headers)).join(', ') }
  }
}

function asSeen(error: Error): Seen {
  return error instanceof Refused
    ? { outcome: error.reason, decision: error.decision }
    : { outcome: 'error', answer: errorMessage(error) }
}
