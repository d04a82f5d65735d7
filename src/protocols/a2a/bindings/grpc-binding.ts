import type { OutgoingHttpHeaders } from 'node:http'
import { AgentCard } from '@a2a-js/sdk'
import { A2AService } from '@a2a-js/sdk/server/grpc'
import { type Body, piecesOf } from '../../../core/body.js'
import type { Tree } from '../../../core/json/tree.js'
import { writeJson } from '../../../core/json/write.js'
import { type JsonObject, objectOr, textOr } from '../../../core/json.js'
import { readingProtobuf } from '../../../core/protobuf/read.js'
import type { MessageType } from '../../../core/protobuf/schema.js'
import { treeOfProtobuf } from '../../../core/protobuf/tree.js'
import { encodeProtobuf } from '../../../core/protobuf/write.js'
import { malformed, Refusal, upstreamFailed } from '../../../core/refusal.js'
import { replyTally } from '../../../core/tally.js'
import { COSTS } from '../../../core/turns.js'
import type { EventSink } from '../../http/binding.js'
import type { Channel, GrpcReply, GrpcStatus, Tap } from '../../http/channel.js'
import { readInTurn, readRequest } from '../../http/reading.js'
import { pastLimit, relayedHeaders } from '../../http/replies.js'
import type { Wire } from '../../http/wire.js'
import type { A2aBinding, Answer, Reply } from './binding.js'
import type { A2aRequest } from './call.js'
import { V1 } from './dialect-1.0.js'
import { frame, parseTimeout, readOnlyFrame } from './grpc-frames.js'
import { METHODS, SERVICE_PATH } from './grpc-messages.js'
import { refusalStatus, statusTrailers } from './grpc-status.js'
import { isOperation, isStreaming, type Operation } from './operations.js'
import { requestedVersion, unsupportedVersion } from './version.js'

interface GrpcAnswer extends Answer {
  /** As the agent wrote it. */
  readonly bytes?: Buffer
  readonly status?: GrpcStatus
}

const OK = { code: 0, message: '' }
const NOT_FOUND = 5
const HEAD = { 'content-type': 'application/grpc+proto', 'grpc-accept-encoding': 'identity' }

export const isGrpc = (wire: Wire) =>
  wire.request.httpVersionMajor === 2 &&
  /^application\/grpc(?:\+proto)?\s*(?:;|$)/i.test(wire.header('content-type') ?? '')

export class GrpcBinding implements A2aBinding<GrpcAnswer> {
  readonly transport = 'GRPC'
  readonly dialect = V1
  readonly label = 'GRPC 1.0'
  readonly #arrivedAt = performance.now()
  deadline = Number.POSITIVE_INFINITY
  #operation: Operation = 'SendMessage'

  constructor(private readonly wire: Wire) {}

  async decode(body: Buffer): Promise<A2aRequest | Refusal> {
    const { method, path } = this.wire
    if (path.startsWith('/a2a.v1.') || requestedVersion(this.wire) !== '1.0') {
      return unsupportedVersion('The gateway speaks gRPC for A2A 1.0 only.')
    }
    const operation = path.slice(SERVICE_PATH.length)
    if (method !== 'POST' || !path.startsWith(SERVICE_PATH) || !isOperation(operation)) {
      return malformed('method', 'A2A 1.0 has no such method.')
    }
    this.#operation = operation
    const written = this.wire.header('grpc-timeout')
    const timeout = written === undefined ? Number.POSITIVE_INFINITY : parseTimeout(written)
    if (timeout === undefined) return malformed('envelope', 'grpc-timeout is not a duration.')
    this.deadline = this.#arrivedAt + timeout

    const message = readOnlyFrame(body)
    if (message instanceof Refusal) return message
    const params = await readRequest(this.wire, message, (tally) =>
      readingProtobuf(message, METHODS[operation].request, tally),
    )
    // A gRPC path cannot name an agent, so its card has clients echo the name as their `tenant`.
    return params instanceof Refusal ? params : { operation, params, addressee: textOr(params.tenant) ?? '' }
  }

  async forward(channel: Channel, { operation, params }: A2aRequest, tap?: Tap): Promise<Reply<GrpcAnswer> | Refusal> {
    const headers = { 'a2a-version': '1.0' }
    const { request, reply: type } = METHODS[operation]
    const streaming = isStreaming(operation)
    const message = frame(await encodeProtobuf(params, request))
    const call = { path: SERVICE_PATH + operation, headers, message, streaming }
    const deadline = channel.attended ? this.deadline : Number.POSITIVE_INFINITY
    const reply = await channel.grpc({ ...call, deadline }, tap)
    if (reply instanceof Refusal) return reply
    const relayed = relayedHeaders(reply.headers, ['a2a-extensions'])
    const events = answers(this.wire, reply, type)
    if (streaming) return { headers: relayed, content: { events, close: reply.cancel } }

    let content: GrpcAnswer | undefined
    for await (const answer of events) {
      if (answer instanceof Refusal) {
        reply.cancel()
        return answer
      }
      content = answer
    }
    if (!content) return upstreamFailed('the agent answered with no message')
    return { headers: relayed, content, release: reply.cancel }
  }

  async treeOf(params: JsonObject): Promise<Tree> {
    const { request } = METHODS[this.#operation]
    const pieces = piecesOf(await encodeProtobuf(params, request))
    return treeOfProtobuf(Buffer.concat(pieces.map((piece) => Buffer.from(piece))), request)
  }

  answer(result: JsonObject): GrpcAnswer {
    if (this.#operation !== 'GetExtendedAgentCard') return { failed: false, result }
    const card = AgentCard.fromJSON(JSON.parse(writeJson(result)))
    return { failed: false, result, bytes: A2AService.getExtendedAgentCard.responseSerialize(card) }
  }

  async reply(answer: GrpcAnswer, headers: OutgoingHttpHeaders): Promise<void> {
    const message = answer.status ? undefined : await this.#frame(answer)
    this.#begin(headers)
    this.#finish(answer.status ?? OK, {}, message)
  }

  openStream(headers: OutgoingHttpHeaders): EventSink<GrpcAnswer> {
    this.#begin(headers)
    return {
      write: async (answer) =>
        answer.status ? this.#finish(answer.status) : this.wire.write(await this.#frame(answer)),
      // HTTP/2 pings do this job, and are the connection's business.
      keepAlive() {},
      end: () => this.#finish(OK),
      fail: (refusal, id) =>
        this.#finish(refusalStatus(refusal), { 'hopward-reason': refusal.reason, 'hopward-decision': id }),
    }
  }

  refuse(refusal: Refusal, _decisionId: string, headers: OutgoingHttpHeaders): void {
    this.#begin(headers)
    // Clients attach only trailers to an error.
    this.#finish(refusalStatus(refusal), headers)
  }

  async #frame({ bytes, edited, result }: GrpcAnswer): Promise<Body> {
    return frame(bytes && !edited ? [bytes] : await encodeProtobuf(objectOr(result), METHODS[this.#operation].reply))
  }

  #begin(headers: OutgoingHttpHeaders): void {
    if (!this.wire.gone) this.wire.response.writeHead(200, { ...headers, ...HEAD })
  }

  #finish(status: GrpcStatus, trailers: OutgoingHttpHeaders = {}, last?: Body): void {
    if (this.wire.ended) return
    this.wire.response.addTrailers({ ...trailers, ...statusTrailers(status) })
    this.wire.end(last)
  }
}

async function answerOf(
  wire: Wire,
  item: Buffer | GrpcStatus | Refusal,
  type: MessageType,
): Promise<GrpcAnswer | Refusal> {
  if (item instanceof Refusal) return item
  if (!Buffer.isBuffer(item))
    return { failed: true, taskNotFound: item.code === NOT_FOUND, code: item.code, result: undefined, status: item }
  await wire.turns.take(COSTS.event + item.length * COSTS.byte)
  const result = await readInTurn(wire, item, readingProtobuf(item, type, replyTally(item.length)))
  if (result instanceof Refusal) return pastLimit(result) ?? upstreamFailed(result.message)
  return { failed: false, result, bytes: item }
}

/** Not a generator, which would keep the last message alive while it waits for the next. */
const answers = (wire: Wire, { items }: GrpcReply, type: MessageType): AsyncIterable<GrpcAnswer | Refusal> => ({
  [Symbol.asyncIterator]() {
    const source = items[Symbol.asyncIterator]()
    return {
      async next() {
        const item = await source.next()
        return item.done ? item : { value: await answerOf(wire, item.value, type) }
      },
    }
  },
})
