import { usesMarks } from '../../chain/marks.js'
import { taskRecord } from '../../chain/tool-tasks.js'
import { type Body, sizeOf } from '../../core/body.js'
import { readingReply } from '../../core/json/read.js'
import { encodeJson } from '../../core/json/write.js'
import { isObject, type JsonObject, objectOr } from '../../core/json.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import { inTurns, type Sliced } from '../../core/turns.js'
import { protocolError } from '../answered.js'
import type { HttpReply } from '../http/channel.js'
import type { ReceivedEvent } from '../http/event-reader.js'
import { readInTurn } from '../http/reading.js'
import { pastLimit, relayedHeaders, unusableStatus } from '../http/replies.js'
import type { SseEvent } from '../http/sse.js'
import type { Wire } from '../http/wire.js'
import type { Exchange, Scope } from '../protocol.js'
import { answeredBy } from './answered.js'
import { isOpenEnded, isRequest, type McpCall } from './call.js'
import { filterMessage, makePrivate, type Usable, withoutToolMembers } from './filter.js'
import type { McpBinding } from './mcp-binding.js'
import { checkSettled } from './revisions.js'
import { type StreamPurpose, sealEventId } from './sealed.js'
import { TaskGuard } from './task-guard.js'
import { SERVER_VIEW } from './views.js'

export interface JudgedCall {
  readonly scope: Scope
  readonly wire: Wire
  readonly binding: McpBinding
  readonly call: McpCall
  /** Of the stream that the call resumes. */
  readonly resumed: StreamPurpose | undefined
}

const SLICE_BYTES = 64 * 1024
const RELAYED = ['mcp-session-id', 'mcp-protocol-version', 'retry-after', 'allow']

/** Text that is not one JSON-RPC message, but in which a more lenient client could find one. */
function* resemblesMessage(data: Buffer): Sliced<boolean> {
  if (!data.includes('{')) return false
  for (let at = 0; at < data.length; at += SLICE_BYTES) {
    if (at > 0) yield
    // Slices overlap, so that no word is cut in two.
    if (/jsonrpc|result|params|\\u/iu.test(data.toString('utf8', at, at + SLICE_BYTES + 32))) return true
  }
  return false
}

interface ServerMessage {
  readonly message: JsonObject
  readonly bytes: Buffer
}

/** A string says why this is no message. */
async function readServerMessage(wire: Wire, given: Buffer): Promise<ServerMessage | Refusal | string> {
  const json = await readInTurn(wire, given, readingReply(given, SERVER_VIEW))
  if (json instanceof Refusal) return pastLimit(json) ?? (given.length > 0 ? json.message : 'The body is empty.')
  const { value, bytes } = json
  return isObject(value) && value.jsonrpc === '2.0'
    ? { message: value, bytes }
    : 'The JSON is not a JSON-RPC 2.0 object.'
}

export async function relayReply(judged: JudgedCall, reply: HttpReply, exchange: Exchange) {
  const { scope, wire, binding, call } = judged
  const { status, body } = reply
  const headers = exchange.headers(relayedHeaders(reply.headers, RELAYED))
  const { purpose, clear } = clearing(judged, exchange)
  const unreadable = (why: string) =>
    upstreamFailed(`the server's answer (HTTP ${status}) is not one JSON-RPC message: ${why}`)

  /** Its stream has begun, so no status can reach the client, which waits for a message with its request's id. */
  const answerHeldCall = async (message: ServerMessage | string, status: number) => {
    if (typeof message === 'string') return unreadable(message)
    if ((message.message.id ?? null) === null) {
      return upstreamFailed(`the server answered a held call with HTTP ${status}, and no response to it`)
    }
    const data = await clear(message)
    if (data instanceof Refusal) return data
    const sink = binding.openStream(headers)
    await sink.write({ event: 'message', data })
    return void sink.end()
  }

  if (Buffer.isBuffer(body)) {
    const unusable = unusableStatus(status)
    if (unusable) return unusable
    const message = await readServerMessage(wire, body)
    if (message instanceof Refusal) return message
    if (wire.carriesEvents) return answerHeldCall(message, status)
    if (typeof message === 'string') {
      // Here the status alone is the answer: accepted, session ended, session unknown, no stream offered.
      const needsBody = status === 200 && (isRequest(call) || wire.method === 'GET')
      const statusSuffices = status === 404 ? binding.session : status < 500 && !needsBody
      if (!statusSuffices) return unreadable(message)
      exchange.noteAnswer(protocolError(status))
      return void wire.send(status, headers)
    }
    const text = await clear(message)
    if (text instanceof Refusal) return text
    return void wire.send(status, { ...headers, 'content-type': 'application/json' }, text)
  }

  const clearEvent = async ({ event = 'message', data }: ReceivedEvent) => {
    const message = await readServerMessage(wire, data)
    if (typeof message !== 'string') return message instanceof Refusal ? message : clear(message)
    if (!(await inTurns(resemblesMessage(data)))) return data
    // Clients wait only for events of the ordinary type, so losing one of another must not end the stream.
    return event === 'message' ? unreadable(message) : ''
  }
  const session = binding.session ?? headers['mcp-session-id']
  let cleared: SseEvent | undefined
  const vet = async (event: ReceivedEvent) => {
    const data = await clearEvent(event)
    if (data instanceof Refusal) return data
    const id = event.id && typeof session === 'string' ? sealEventId(scope, session, event.id, purpose) : undefined
    // Of an event whose data is withheld, the client still needs the id to resume from.
    const isSilent = sizeOf(data) === 0 && !id && event.retry === undefined && (event.data.length > 0 || !event.event)
    cleared = isSilent ? undefined : { ...event, id, data }
    return undefined
  }
  const write = () => {
    const event = cleared
    // A quiet stream must not keep its last event in memory.
    cleared = undefined
    return event && sink.write(event)
  }
  const sink = binding.openStream(headers)
  exchange.stream({
    source: { events: body, close: () => body.close() },
    sink: { ...sink, write },
    vet,
    isBlank: ({ data }) => sizeOf(data) === 0,
    onStop: isOpenEnded(call) ? 'at once' : 'let it finish',
  })
  return undefined
}

/** `clear` gives what to pass on for one of the server's messages, which is empty if it is withheld. */
function clearing({ scope, binding, call, resumed }: JudgedCall, exchange: Exchange) {
  const makesWork = call.intent === 'work' && !isOpenEnded(call)
  const newTask =
    resumed?.newTask ?? (makesWork ? taskRecord(scope.owner, exchange.ticket, scope.keys.current) : undefined)
  const isAboutTasks = call.takesTask || call.operation.startsWith('tasks/')
  const ofTool = call.operation === 'tools/call' || call.operation === 'tasks/result' || undefined
  const chainId = (makesWork || isAboutTasks) && usesMarks(scope.policy) ? exchange.ticket.chainId : undefined
  const purpose: StreamPurpose =
    resumed ?? (isAboutTasks ? { owner: scope.owner.key, newTask, ofTool, chainId } : { ofTool, chainId })
  const isSessionStream = call.operation === 'session/stream'
  const expectsTask = purpose.newTask !== undefined
  const follows = isOpenEnded(call) || call.operation === 'tasks/result'
  const { session } = binding
  const tasks = new TaskGuard({ scope, exchange, session, newTask, expectsTask, isSessionStream, follows })

  const usable = (): Usable => {
    const decision = exchange.decide({ intent: 'preview' })
    if (decision instanceof Refusal) return { server: scope.target, skills: new Set() }
    return { server: decision.target, skills: new Set(decision.skills) }
  }
  const clear = async ({ message, bytes }: ServerMessage): Promise<Body | Refusal> => {
    const bare = purpose.ofTool && withoutToolMembers(message, expectsTask)
    const unsettled = call.operation === 'initialize' ? checkSettled(message) : undefined
    const ofTasks = unsettled ?? (await tasks.vet(bare ?? message))
    if (ofTasks instanceof Refusal) return ofTasks
    if (ofTasks === 'withheld' && 'result' in message && !isSessionStream) {
      return upstreamFailed('the reply names a task that the caller may not read')
    }
    const verdicts = [ofTasks, bare ? makePrivate(objectOr(message.result)) : await filterMessage(message, usable)]
    const answered = call.operation === 'tools/call' && answeredBy(message, Boolean(bare))
    if (answered) exchange.noteAnswer(answered)
    return verdicts.includes('withheld') ? '' : verdicts.includes('edited') ? encodeJson(message) : bytes
  }
  return { purpose, clear }
}
