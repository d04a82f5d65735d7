import type { OutgoingHttpHeaders } from 'node:http'
import { type JsonObject, textOr } from '../../../core/json.js'
import { malformed, Refusal, upstreamFailed } from '../../../core/refusal.js'
import type { EventSink } from '../../http/binding.js'
import type { Channel, GrpcReply, GrpcStatus, Tap } from '../../http/channel.js'
import { relayedHeaders } from '../../http/replies.js'
import type { Wire } from '../../http/wire.js'
import type { A2aBinding, Answer, Reply } from './binding.js'
import type { A2aRequest } from './call.js'
import { V1 } from './dialect-1.0.js'
import { CODECS, type Codec, SERVICE_PATH } from './grpc-codecs.js'
import { frame, parseTimeout, readOnlyFrame } from './grpc-frames.js'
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
  readonly #arrivedAt = Date.now()
  #deadline = Number.POSITIVE_INFINITY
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
    this.#deadline = this.#arrivedAt + timeout

    const message = readOnlyFrame(body)
    if (message instanceof Refusal) return message
    const params = await decodeWith(CODECS[operation].request, message)
    // A gRPC path cannot name an agent, so its card has clients echo the name as their `tenant`.
    return params instanceof Refusal ? params : { operation, params, addressee: textOr(params.tenant) ?? '' }
  }

  async forward(channel: Channel, { operation, params }: A2aRequest, tap?: Tap): Promise<Reply<GrpcAnswer> | Refusal> {
    const headers = { 'a2a-version': '1.0' }
    const { request, reply: codec } = CODECS[operation]
    const streaming = isStreaming(operation)
    const call = { path: SERVICE_PATH + operation, headers, message: request.encode(params), streaming }
    const deadline = channel.attended ? this.#deadline : Number.POSITIVE_INFINITY
    const reply = await channel.grpc({ ...call, deadline }, tap)
    if (reply instanceof Refusal) return reply
    const relayed = relayedHeaders(reply.headers, ['a2a-extensions'])
    const events = answers(reply, codec)
    if (streaming) return { headers: relayed, content: { events, close: reply.cancel } }

    let content: GrpcAnswer | undefined
    for await (const answer of events) {
      if (answer instanceof Refusal || (content && !answer.failed)) {
        reply.cancel()
        return answer instanceof Refusal ? answer : upstreamFailed('the agent answered a plain call with a stream')
      }
      content = answer
    }
    return content ? { headers: relayed, content } : upstreamFailed('the agent answered with no message')
  }

  answer(result: JsonObject): GrpcAnswer {
    return { failed: false, result }
  }

  reply(answer: GrpcAnswer, headers: OutgoingHttpHeaders): void {
    const message = answer.status ? undefined : this.#frame(answer)
    this.#begin(headers)
    this.#finish(answer.status ?? OK, {}, message)
  }

  openStream(headers: OutgoingHttpHeaders): EventSink<GrpcAnswer> {
    this.#begin(headers)
    return {
      write: (answer) => (answer.status ? void this.#finish(answer.status) : this.wire.write(this.#frame(answer))),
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

  #frame({ bytes, edited, result }: GrpcAnswer): Buffer {
    return frame(bytes && !edited ? bytes : CODECS[this.#operation].reply.encode(result))
  }

  #begin(headers: OutgoingHttpHeaders): void {
    if (!this.wire.gone) this.wire.response.writeHead(200, { ...headers, ...HEAD })
  }

  #finish(status: GrpcStatus, trailers: OutgoingHttpHeaders = {}, last?: Buffer): void {
    if (this.wire.gone || this.wire.response.writableEnded) return
    this.wire.response.addTrailers({ ...trailers, ...statusTrailers(status) })
    this.wire.end(last)
  }
}

async function decodeWith(codec: Codec, bytes: Buffer): Promise<JsonObject | Refusal> {
  try {
    return await codec.decode(bytes)
  } catch {
    return malformed('syntax', 'The message is not valid protobuf.')
  }
}

async function* answers({ items }: GrpcReply, codec: Codec): AsyncGenerator<GrpcAnswer | Refusal> {
  for await (const item of items) {
    if (Buffer.isBuffer(item)) {
      const result = await decodeWith(codec, item)
      yield result instanceof Refusal ? upstreamFailed(result.message) : { failed: false, result, bytes: item }
    } else if (item instanceof Refusal) yield item
    else yield { failed: true, taskNotFound: item.code === NOT_FOUND, result: undefined, status: item }
  }
}
