import { endFlag } from '../../chain/state.js'
import { continuationFlags, type OwnedTask } from '../../chain/tasks.js'
import { workOf } from '../../chain/ticket.js'
import { unique } from '../../core/collections.js'
import { malformed, Refusal } from '../../core/refusal.js'
import type { AuthorizationRequest } from '../../policy/facts.js'
import { skillsNeeded } from '../../policy/lookup.js'
import type { Party } from '../../policy/model.js'
import type { Wire } from '../http/wire.js'
import { readInputs } from '../inputs.js'
import type { Call, Protocol, Scope } from '../protocol.js'
import type { A2aBinding } from './bindings/binding.js'
import { type A2aCall, readCall } from './bindings/call.js'
import { isStreaming, OPERATIONS } from './bindings/operations.js'
import { VERSION_PARAMETER, versionConflict } from './bindings/version.js'
import { a2aContent } from './content.js'
import { checkOffered, missingCapability, unlistedSkills } from './offer.js'
import { Ownership } from './ownership.js'
import { refuseWebhook } from './push-call.js'
import { type A2aReply, forwardCall, relayReply } from './relay.js'

/** A2A over any binding. */
export const a2aProtocol = (wire: Wire, binding: A2aBinding): Protocol => ({
  binding,
  readsBody: true,
  async decode(body) {
    const request = await binding.decode(body)
    if (request instanceof Refusal) return request
    const { operation, addressee } = request
    const call = versionConflict(wire) ?? readCall(binding.dialect, request, wire.header('hopward-skill'))
    if (call instanceof Refusal) return { operation, addressee, refusal: call }
    const gather = (scope: Scope) => gatherFacts(scope, wire, binding, call)
    const content = () => a2aContent(binding, call)
    const queryRead = [VERSION_PARAMETER, ...(request.queryRead ?? [])]
    return { operation, addressee, targetKind: 'agent', task: call.task, queryRead, content, gather }
  },
})

/** Finds who owns each task and context that the call names, and what it would have the agent do. */
async function gatherFacts(scope: Scope, wire: Wire, binding: A2aBinding, call: A2aCall): Promise<Call<A2aReply>> {
  const { target, ticket } = scope
  const { operation, references, webhook } = call
  const intent = OPERATIONS[operation]
  const ownership = new Ownership(scope)
  const task = call.task === undefined ? undefined : await ownership.task(call.task)
  // For the caller's own task, with no webhook to judge, the agent answers for itself.
  const missing = !task || webhook !== undefined ? await missingCapability(scope, operation) : undefined
  if (missing) return unsupportedCall(scope, binding, missing)
  const context = call.context === undefined ? undefined : await ownership.context(call.context, task)
  const referenced = references.length > 0 ? await Promise.all(references.map((id) => ownership.task(id))) : []

  const skill = task ? task.record.skill : call.skill
  const inputSets = (party: Party) => (intent === 'work' ? inputsOf(call, party, skill, task) : [])
  const [inputs, ...otherInputs] = await inputSets(target)
  const agentMayChoose = intent === 'card' || (intent === 'work' && (!target.bySkill || skill === undefined))
  const windsUp = intent === 'observe' || intent === 'cancel'
  const request: AuthorizationRequest = {
    intent,
    skill,
    inputs,
    webhook,
    bareFollowUp: (intent === 'work' && task && call.data.length === 0) || undefined,
    foreignTask: (call.task !== undefined && !task) || referenced.includes(undefined) || undefined,
    unrelatedTask: (windsUp && task && ticket && !(await ownership.tasks.isRelated(task, ticket))) || undefined,
    unlistedSkills: agentMayChoose ? await unlistedSkills(scope) : undefined,
  }

  const requests = [
    request,
    ...otherInputs.map((other) => ({ ...request, inputs: other })),
    // A referenced task is handed to the agent, so the caller must still be allowed its skill as well.
    ...unique(referenced.map((one) => one?.record.skill)).map(
      (other) => ({ intent: 'observe', skill: other }) as const,
    ),
  ] as const

  const judged = { scope, wire, binding, call, requests, ownership, task, context }
  return {
    requests,
    reread: async (party) => ({ skill, inputs: (await inputSets(party))[0] }),
    task,
    conversations:
      intent === 'work' ? ownership.conversations(referenced, task, context) : ownership.conversations([task]),
    followsTask: intent === 'work' || isStreaming(operation) || webhook !== undefined,
    writes: task && { raise: flagsFor(call, task, scope) },
    opensStream: isStreaming(operation),
    inputData: call.data[0],
    needsStore: intent === 'work' || intent === 'manage' || operation === 'ListTasks',
    objection: () =>
      (task && contradicts(call, context, task, target)) ?? refuseWebhook(judged) ?? checkOffered(scope, binding),
    forward: (channel, exchange) => forwardCall(judged, channel, exchange),
    relay: (reply, exchange) => relayReply(judged, reply, exchange),
  }
}

/** It goes nowhere, and tells only what the agent's card does, so it is judged as a request for that card. */
const unsupportedCall = (scope: Scope, binding: A2aBinding, refusal: Refusal): Call<A2aReply> => ({
  requests: [{ intent: 'card' }],
  async objection() {
    // The agent may have been upgraded since its card was read.
    void scope.upstream.card.refresh()
    return (await checkOffered(scope, binding)) ?? refusal
  },
  forward: async () => refusal,
  relay: () => refusal,
})

/** A cancel ends the task's tickets before the agent hears of it, and so whatever the agent answers. */
function flagsFor({ operation }: A2aCall, task: OwnedTask, { ticket }: Scope): string[] {
  if (operation === 'CancelTask') return task.work.map((id) => endFlag('canceled', id))
  return OPERATIONS[operation] === 'work' ? continuationFlags(task, ticket && workOf(ticket)) : []
}

async function inputsOf({ data }: A2aCall, target: Party, skill: string | undefined, task: OwnedTask | undefined) {
  if (task && data.length === 0) return task.inputs ?? []
  return [await readInputs(skillsNeeded(target, skill), data.length === 1 ? data[0] : undefined)]
}

function contradicts({ skill }: A2aCall, context: string | undefined, { record }: OwnedTask, target: Party) {
  // An unpinned task needs every skill, so naming one of them changes nothing.
  if (skill !== undefined && (record.skill === undefined ? !target.skills.has(skill) : skill !== record.skill)) {
    return malformed('params', 'A follow-up cannot name another skill than its task has.')
  }
  if (context !== undefined && record.context !== undefined && context !== record.context) {
    return malformed('params', 'A follow-up cannot name another context than its task has.')
  }
  return undefined
}
