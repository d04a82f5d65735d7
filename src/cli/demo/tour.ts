// Makes the calls of one step, and compares what happened with what the step expects.
import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { AuditRecord } from '../../audit/audit-record.js'
import { errorMessage } from '../../core/text.js'
import { approve } from './approve.js'
import { followAudit, outcomeOf } from './audit-trail.js'
import { Refused } from './caller.js'
import type { Deployment } from './deployment.js'
import type { Hold } from './holds.js'
import { MEMORY_STEPS } from './memory-steps.js'
import { PEOPLE_STEPS } from './people-steps.js'
import { type Command, revoke } from './revoke.js'
import { type Call, SHOP_STEPS, type Step } from './steps.js'

export const STEPS = [...SHOP_STEPS, ...PEOPLE_STEPS, ...MEMORY_STEPS]

const AUDIT_WAIT_MS = 2000

interface Seen {
  /** `allow`, the reason for a refusal, or `error`. */
  outcome: string
  answer?: string
  taskId?: string
  hold?: Hold
  command?: Command
  /** The id that a refusal came with. */
  decision?: string
}

export interface CallResult extends Seen {
  call: Call
  traceId: string
  decisions: AuditRecord[]
  asExpected: boolean
}

export async function runStep(deployment: Deployment, step: Step): Promise<CallResult[]> {
  const newDecisions = followAudit(deployment.files.audit)
  const results: CallResult[] = []
  for (const call of step.calls) {
    const earlier = earlierResult(call, results)
    // The trace tells this call's audit records from any other traffic's. A released agent goes on in its order's.
    const traceId = call.does.kind === 'release' && earlier ? earlier.traceId : randomBytes(16).toString('hex')
    const seen = await perform(deployment, call, traceId, earlier).catch(asSeen)

    const madeNoCall = call.does.kind === 'release' && !earlier?.hold
    const decisions: AuditRecord[] = []
    for (const deadline = performance.now() + AUDIT_WAIT_MS; performance.now() < deadline; await sleep(20)) {
      const isOfCall = (each: AuditRecord) => each.traceId === traceId && !isCardFetch(each)
      decisions.push(...newDecisions().filter((each) => isOfCall(each) || each.id === seen.decision))
      if (madeNoCall || decisions.length >= call.expect.length || decisions.some((each) => each.id === seen.decision))
        break
    }
    const asExpected =
      decisions.map(outcomeOf).join() === call.expect.join() &&
      seen.outcome === (call.expect.at(-1) ?? 'allow') &&
      seen.answer === call.answer
    results.push({ ...seen, call, traceId, decisions, asExpected })
  }
  return results
}

/** An agent looks for a card once, at whichever call comes first. */
const isCardFetch = ({ operation, reason }: AuditRecord) => operation === 'GetAgentCard' && !reason

/** The call that started the task that this one is about. */
const earlierResult = ({ does }: Call, results: readonly CallResult[]) =>
  'order' in does
    ? results.find(({ call }) => call.does.kind === 'hold' && call.does.order === does.order)
    : results.findLast((result) => result.taskId)

export const traceparentOf = (traceId: string) => `00-${traceId}-${randomBytes(8).toString('hex')}-01`

async function perform(deployment: Deployment, call: Call, traceId: string, earlier?: CallResult): Promise<Seen> {
  const { does } = call
  if (does.kind === 'release' || does.kind === 'revoke') {
    const chainId = earlier?.decisions[0]?.chainId
    if (!earlier?.hold || !chainId) throw new Error(`Order ${does.order} did not start`)
    return does.kind === 'release'
      ? { outcome: 'allow', answer: await earlier.hold.release() }
      : {
          outcome: 'allow',
          command: await revoke(
            deployment.files.config,
            call.person ? ['--person', call.person] : ['--chain', chainId],
          ),
        }
  }

  const caller = await deployment.callerFor(call)
  const headers = { traceparent: traceparentOf(traceId) }
  const taskId = earlier?.taskId ?? ''
  switch (does.kind) {
    case 'send': {
      const answered = caller.send(does.target, does.input, headers)
      if (does.approvers) await approve(deployment, does.approvers, headers.traceparent, answered)
      const task = await answered
      return { outcome: 'allow', answer: task.text, taskId: task.taskId }
    }
    case 'hold': {
      const hold = deployment.holds.create()
      return {
        outcome: 'allow',
        hold,
        taskId: await caller.start(does.target, { ...does.input, hold: hold.id }, headers),
      }
    }
    case 'cancel':
      return { outcome: 'allow', answer: await caller.cancel(does.agent, taskId, headers) }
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
