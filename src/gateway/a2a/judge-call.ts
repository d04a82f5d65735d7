import type { A2aCall } from '../../bindings/a2a/call.js'
import { OPERATIONS } from '../../bindings/a2a/operations.js'
import { malformed, Refusal } from '../../core/refusal.js'
import type { Permit } from '../../policy/decide.js'
import { pickInputs } from '../../policy/inputs.js'
import { skillsNeeded } from '../../policy/lookup.js'
import type { Party } from '../../policy/model.js'
import type { Holding } from '../../store/store.js'
import { judge } from '../admit.js'
import type { Asker } from '../asker.js'
import type { Exchange } from '../exchange.js'
import type { Ownership } from './ownership.js'

export interface Judged {
  readonly decision: Permit | Refusal
  /** The record of the task that the call acts on. */
  readonly holding: Holding | undefined
}

/** Gathers who owns each task that the call names, and decides. */
export async function judgeCall(
  exchange: Exchange,
  asker: Asker,
  target: Party,
  call: A2aCall,
  ownership: Ownership,
): Promise<Judged> {
  const holding = call.task === undefined ? undefined : await ownership.task(call.task)
  const referenced =
    call.references.length === 0 ? [] : await Promise.all(call.references.map((id) => ownership.task(id)))
  const foreignTask = (call.task !== undefined && !holding) || referenced.includes(undefined) || undefined

  const intent = OPERATIONS[call.operation]
  const skill = holding ? holding.skill : call.skill
  const keepsInputs = holding && call.data.length === 0
  const data = call.data.length === 1 ? call.data[0] : undefined
  const inputs =
    intent !== 'work' ? undefined : keepsInputs ? holding.inputs : pickInputs(skillsNeeded(target, skill), data)
  const ask = { intent, target: target.name, skill, inputs, webhook: call.webhook, foreignTask }

  // A referenced task is handed to the agent, so the caller must still be allowed its skill as well.
  const first = judge(exchange, asker, ask)
  if (first instanceof Refusal) return { decision: first, holding }
  for (const other of new Set(referenced.map((task) => task?.skill))) {
    const decision = judge(exchange, asker, { intent: 'observe', target: target.name, skill: other })
    if (decision instanceof Refusal) return { decision, holding }
  }
  exchange.notes.facts = first.facts

  // An unpinned task needs every skill, so naming one of them changes nothing.
  const strays = call.skill !== undefined && !first.skills.some(({ id }) => id === call.skill)
  if (strays || (call.skill !== undefined && skill !== undefined && call.skill !== skill)) {
    return { decision: malformed('params', 'A follow-up cannot name another skill than its task has.'), holding }
  }
  return { decision: first, holding }
}
