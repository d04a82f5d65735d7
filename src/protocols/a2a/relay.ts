import { isObject } from '../../core/json.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import { publishCard } from '../cards/publish.js'
import type { Channel } from '../http/channel.js'
import type { Exchange } from '../protocol.js'
import type { Answer, Reply } from './bindings/binding.js'
import { stampCall } from './bindings/call.js'
import type { Subject } from './bindings/dialect.js'
import { isStreaming } from './bindings/operations.js'
import { taskOfName } from './bindings/spellings.js'
import type { JudgedCall } from './judged-call.js'
import { listTasks } from './list-tasks.js'
import { taskIdOf } from './ownership.js'
import { PendingSend } from './pending-send.js'
import { PushCall } from './push-call.js'
import { itemsInReply } from './push-configs.js'

export interface A2aReply extends Reply<Answer> {
  /** Clears one answer for the caller. Absent for one that the gateway has made itself. */
  vet?(answer: Answer): Promise<Refusal | undefined> | Refusal | undefined
}

export async function forwardCall(
  judged: JudgedCall,
  channel: Channel,
  exchange: Exchange,
): Promise<A2aReply | Refusal> {
  const { scope, binding, call, ownership, task, context } = judged
  const { allow, ticket, decisionId, traceId, parentTask } = exchange
  const { intent, skill, inputs } = allow.facts
  if (intent === 'card') {
    const namesVersion = Boolean(judged.wire.header('a2a-version'))
    const signed = await publishCard(scope, allow, binding.dialect.form, namesVersion)
    return signed instanceof Refusal ? signed : { headers: {}, content: binding.answer(signed.card) }
  }

  stampCall(binding.dialect, call, {
    tenant: scope.upstream.config.tenant,
    context,
    skill: skill ?? call.skill,
    hopward: { chainId: ticket.chainId, decisionId, traceId, parentTaskId: parentTask },
  })
  if (intent === 'list') {
    const content = await listTasks({ binding, channel, ownership, scope, exchange }, call.params)
    return content instanceof Refusal ? content : { headers: {}, content }
  }
  // Stored first: if the reply is lost, the agent may be working on the new inputs all the same.
  if (task && intent === 'work') await ownership.tasks.addInputs(task, inputs)
  // For a send that has joined the task since its record was read.
  if (task && intent === 'cancel') await ownership.tasks.end(task, 'canceled')

  const push = intent === 'manage' || call.webhook !== undefined ? new PushCall(judged) : undefined
  const unusable = push && (await push.prepare(exchange))
  if (unusable) return unusable

  const send = intent === 'work' ? new PendingSend(judged, channel, exchange, push) : undefined
  const reply = await binding.forward(channel, call, send?.tap)
  if (reply instanceof Refusal) return reply
  const { headers, content, release } = reply
  if (push && task && intent === 'manage')
    return {
      headers,
      content,
      release,
      vet: (answer) => vetPushConfigs(answer, task.id) ?? push.answered(answer, task.id),
    }
  return { headers, content, release, vet: (answer) => vet(judged, answer, exchange, send) }
}

export async function relayReply({ binding, call }: JudgedCall, reply: A2aReply, exchange: Exchange) {
  const { content, headers, vet = () => undefined } = reply
  if (!('events' in content))
    return (await vet(content)) ?? void (await binding.reply(content, exchange.headers(headers)))
  if (!isStreaming(call.operation)) {
    content.close()
    return upstreamFailed('the agent answered a plain call with a stream')
  }
  const sink = binding.openStream(exchange.headers(headers))
  exchange.stream({ source: content, sink, vet, onStop: 'after first event' })
  return undefined
}

async function vet(judged: JudgedCall, answer: Answer, exchange: Exchange, send: PendingSend | undefined) {
  const { ownership } = judged
  if (answer.failed) return void (await send?.failed(answer.code))
  const subject = subjectOf(judged, answer.result)
  if (!subject) return upstreamFailed('the reply is not one task, message or update')
  const refusal = await (send ? send.release(subject) : ownership.release(subject))
  answer.edited = ownership.edited
  const id = taskIdOf(subject)
  if (!refusal && !send && typeof id === 'string') exchange.noteTask(id)
  return refusal
}

function vetPushConfigs({ failed, result }: Answer, task: string): Refusal | undefined {
  const configs = failed ? [] : itemsInReply(result)
  const stray = configs.some(({ taskId, name }) => (taskId || taskOfName(name) || task) !== task)
  return stray ? upstreamFailed("the reply holds another task's push configuration") : undefined
}

function subjectOf({ binding, call: { operation } }: JudgedCall, result: unknown): Subject | undefined {
  if (!isObject(result)) return undefined
  const isBareTask = operation === 'GetTask' || operation === 'CancelTask'
  return isBareTask ? { kind: 'task', object: result } : binding.dialect.subject(result)
}
