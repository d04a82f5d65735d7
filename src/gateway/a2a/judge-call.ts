import { unique } from '../../core/collections.js'
import { malformed, Refusal } from '../../core/refusal.js'
import { pickInputs } from '../../policy/inputs.js'
import { skillsNeeded } from '../../policy/lookup.js'
import type { Party } from '../../policy/model.js'
import type { A2aCall } from '../../protocols/a2a/call.js'
import { OPERATIONS } from '../../protocols/a2a/operations.js'
import type { Holding } from '../../store/store.js'
import { type Ask, judge, type Permits } from '../admit/admit.js'
import type { Exchange } from '../exchange.js'
import type { Asker } from '../receive/asker.js'
import type { Ownership } from './ownership.js'

export interface Judged {
  readonly decision: Permits | Refusal
  /** The record of the task that the call acts on. */
  readonly holding: Holding | undefined
  /** The agent's name for the context that the call names. */
  readonly context: string | undefined
}

/** Gathers who owns each task and context that the call names, and decides. */
export async function judgeCall(
  exchange: Exchange,
  asker: Asker,
  target: Party,
  call: A2aCall,
  ownership: Ownership,
): Promise<Judged> {
  const holding = call.task === undefined ? undefined : await ownership.task(call.task)
  const context = call.context === undefined ? undefined : await ownership.context(call.context)
  const referenced =
    call.references.length > 0 ? await Promise.all(call.references.map((id) => ownership.task(id))) : []
  const foreignTask = (call.task !== undefined && !holding) || referenced.includes(undefined) || undefined

  const intent = OPERATIONS[call.operation]
  const skill = holding ? holding.skill : call.skill
  const [inputs, ...otherInputs] = intent === 'work' ? inputsOf(call, target, skill, holding) : []
  const reread = (other: Party) => ({ skill, inputs: inputsOf(call, other, skill, holding)[0] })
  const ask: Ask = { intent, target: target.name, skill, inputs, webhook: call.webhook, foreignTask, reread }
  const decision = judge(exchange, asker, ask, [
    ...otherInputs.map((other) => ({ ...ask, inputs: other })),
    // A referenced task is handed to the agent, so the caller must still be allowed its skill as well.
    ...unique(referenced.map((task) => task?.skill)).map(
      (other): Ask => ({ intent: 'observe', target: target.name, skill: other }),
    ),
  ])
  const contradiction =
    holding && !(decision instanceof Refusal) ? contradicts(call, context, holding, target) : undefined
  return { decision: contradiction ?? decision, holding, context }
}

function inputsOf({ data }: A2aCall, target: Party, skill: string | undefined, holding: Holding | undefined) {
  if (holding && data.length === 0) return holding.inputs ?? []
  return [pickInputs(skillsNeeded(target, skill), data.length === 1 ? data[0] : undefined)]
}

function contradicts(
  { skill }: A2aCall,
  context: string | undefined,
  task: Holding,
  target: Party,
): Refusal | undefined {
  // An unpinned task needs every skill, so naming one of them changes nothing.
  if (skill !== undefined && (task.skill === undefined ? !target.skills.has(skill) : skill !== task.skill)) {
    return malformed('params', 'A follow-up cannot name another skill than its task has.')
  }
  if (context !== undefined && task.context !== undefined && context !== task.context) {
    return malformed('params', 'A follow-up cannot name another context than its task has.')
  }
  return undefined
}
