import { arrayOr, isObject, objectOr, textOr } from '../../core/json.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import type { A2aBinding, Answer } from '../../protocols/a2a/binding.js'
import { type A2aCall, readCall, stampCall } from '../../protocols/a2a/call.js'
import type { Dialect, Subject } from '../../protocols/a2a/dialect.js'
import { taskOfName } from '../../protocols/a2a/dialect-0.3-proto.js'
import { isStreaming, OPERATIONS } from '../../protocols/a2a/operations.js'
import { admit, findDestination } from '../admit/admit.js'
import type { Exchange } from '../exchange.js'
import { onwardHeaders } from '../forward/onward-headers.js'
import { receive } from '../receive/asker.js'
import { relayStream } from '../relay/relay-stream.js'
import { judgeCall } from './judge-call.js'
import { listTasks } from './list-tasks.js'
import { checkOffered } from './offer.js'
import { Ownership } from './ownership.js'
import { callerAudience, cardFor } from './serve-card.js'

/** authenticate → decode → gather facts → decide → audit → forward → relay */
export async function serveCall(exchange: Exchange, binding: A2aBinding): Promise<Refusal | undefined> {
  const { parts, wire, notes } = exchange
  const received = await receive(exchange)
  if (received instanceof Refusal) return received
  const { asker } = received

  const request = binding.decode(received.body)
  if (request instanceof Refusal) return request
  notes.operation = request.operation
  if (request.addressee !== undefined) notes.target = parts.routes.addressed(request.addressee)
  const call = readCall(binding.dialect, request, wire.header('hopward-skill'))
  if (call instanceof Refusal) return call
  notes.task = call.task

  const destination = findDestination(exchange, 'agent')
  if (destination instanceof Refusal) return destination
  const { party, upstream } = destination
  const ownership = new Ownership(parts.store, party.name, asker.owner)
  const { decision, holding, context } = await judgeCall(exchange, asker, party, call, ownership)
  // Only a caller that is allowed learns what the agent speaks.
  const unoffered = decision instanceof Refusal ? undefined : await checkOffered(parts.cards, upstream, binding)
  if (unoffered) return unoffered
  const admission = await admit(exchange, asker, decision, {
    stream: isStreaming(call.operation),
    store: OPERATIONS[call.operation] === 'work' || call.operation === 'ListTasks',
  })
  if (admission instanceof Refusal) return admission
  const { permit, ticket } = admission

  if (call.operation === 'GetExtendedAgentCard') {
    const signed = await cardFor(parts, destination, callerAudience(admission), binding.dialect.form)
    return signed instanceof Refusal ? signed : void binding.reply(binding.answer(signed.card), exchange.headers())
  }

  const { skill, inputs, intent } = permit.facts
  stampCall(binding.dialect, call, {
    tenant: upstream.config.tenant,
    context,
    skill: skill ?? call.skill,
    hopward: { chainId: ticket.chainId, traceId: exchange.trace.traceId, parentTaskId: notes.parentTask },
  })
  const headers = await onwardHeaders(exchange, admission, upstream)
  if (call.operation === 'ListTasks') return listTasks({ exchange, binding, upstream, headers, asker, ownership }, call)

  // Stored first: if the reply is lost, the agent may be working on the new inputs all the same.
  if (call.task && holding && inputs) await ownership.addInputs(call.task, holding, inputs)
  const reply = await binding.forward(upstream, call, headers)
  if (reply instanceof Refusal) return reply

  const pin = intent === 'work' ? { skill, inputs: inputs && [inputs] } : undefined
  const vet = async (answer: Answer) => {
    if (answer.failed) return undefined
    if (intent === 'manage') return vetPushConfigs(answer.result, call.task)
    const subject = subjectOf(binding.dialect, call, answer.result)
    if (!subject) return upstreamFailed('the reply is not one task, message or update')
    const refusal = await ownership.release(subject, pin)
    answer.edited = ownership.edited
    if (!refusal) exchange.noteTask(textOr(subject.kind === 'task' ? subject.object.id : subject.object.taskId))
    return refusal
  }

  const { content } = reply
  if (!('events' in content))
    return (await vet(content)) ?? void binding.reply(content, exchange.headers(reply.headers))
  if (!isStreaming(call.operation)) {
    content.close()
    return upstreamFailed('the agent answered a plain call with a stream')
  }
  relayStream(exchange, admission, {
    source: content,
    sink: binding.openStream(exchange.headers(reply.headers)),
    vet,
    onStop: 'after first event',
  })
  return undefined
}

function vetPushConfigs(result: unknown, task: string | undefined): Refusal | undefined {
  const configs = [result, ...arrayOr(result), ...arrayOr(objectOr(result).configs)].filter(isObject)
  const stray = configs.some(({ taskId, name }) => (taskId || taskOfName(name) || task) !== task)
  return stray ? upstreamFailed("the reply holds another task's push configuration") : undefined
}

function subjectOf(dialect: Dialect, { operation }: A2aCall, result: unknown): Subject | undefined {
  if (!isObject(result)) return undefined
  const isBareTask = OPERATIONS[operation] === 'observe' && !isStreaming(operation)
  return isBareTask ? { kind: 'task', object: result } : dialect.subject(result)
}
