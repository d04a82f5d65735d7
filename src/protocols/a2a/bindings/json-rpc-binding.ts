import { encodeJson } from '../../../core/json/write.js'
import { isObject, type JsonObject } from '../../../core/json.js'
import { malformed, Refusal } from '../../../core/refusal.js'
import { quote } from '../../../core/text.js'
import type { Channel, Tap } from '../../http/channel.js'
import { readJsonBody } from '../../http/hygiene.js'
import { otherMembers, type RpcId, readEnvelope, rpcId } from '../../http/json-rpc.js'
import type { Wire } from '../../http/wire.js'
import type { A2aBinding, Answer } from './binding.js'
import type { A2aRequest } from './call.js'
import { V03 } from './dialect-0.3.js'
import { V1 } from './dialect-1.0.js'
import { a2aCode, errorInfo, TASK_NOT_FOUND } from './errors.js'
import { type HttpAnswer, HttpBinding } from './http-binding.js'
import { isOperation, isStreaming, type Operation } from './operations.js'
import { requestedVersion, unsupportedVersion } from './version.js'

const LEGACY_NAMES: Partial<Record<Operation, string>> = {
  SendMessage: 'message/send',
  SendStreamingMessage: 'message/stream',
  GetTask: 'tasks/get',
  CancelTask: 'tasks/cancel',
  SubscribeToTask: 'tasks/resubscribe',
  CreateTaskPushNotificationConfig: 'tasks/pushNotificationConfig/set',
  GetTaskPushNotificationConfig: 'tasks/pushNotificationConfig/get',
  ListTaskPushNotificationConfigs: 'tasks/pushNotificationConfig/list',
  DeleteTaskPushNotificationConfig: 'tasks/pushNotificationConfig/delete',
  GetExtendedAgentCard: 'agent/getAuthenticatedExtendedCard',
}
const LEGACY_METHODS = new Map(Object.entries(LEGACY_NAMES).map(([operation, name]) => [name, operation as Operation]))

export class JsonRpcBinding extends HttpBinding implements A2aBinding<HttpAnswer> {
  readonly transport = 'JSONRPC'
  readonly dialect
  readonly label
  protected readonly contentType = 'application/json'
  protected readonly errorEvent
  readonly #version
  #id: RpcId | null = null
  #bodyRead = false

  constructor(wire: Wire) {
    super(wire)
    this.#version = requestedVersion(wire)
    this.dialect = this.#version === '0.3' ? V03 : V1
    this.label = `JSONRPC ${this.dialect.version}`
    // Python's 1.x client loses the type of a 0.3 error whose event has a name.
    this.errorEvent = this.#version === '0.3' ? undefined : 'error'
  }

  async decode(body: Buffer): Promise<A2aRequest | Refusal> {
    if (this.wire.method !== 'POST') return malformed('envelope', 'JSON-RPC calls use POST.')
    this.#bodyRead = true
    const json = await readJsonBody(this.wire, body, this.dialect.view)
    const envelope = json instanceof Refusal ? json : readEnvelope(json.value)
    if (envelope instanceof Refusal) return envelope
    this.#id = rpcId(envelope) ?? null

    const { jsonrpc, method, params } = envelope
    if (jsonrpc !== '2.0' || typeof method !== 'string' || this.#id === null) {
      return malformed('envelope', 'A call needs "jsonrpc": "2.0", a method and an id of at most 1,024 characters.')
    }
    this.operation = isOperation(method) ? method : LEGACY_METHODS.get(method)
    if ((envelope.result ?? envelope.error ?? null) !== null) {
      return malformed('envelope', 'A call cannot have a result or an error.')
    }
    if (!this.#version) return unsupportedVersion()
    const operation = this.#version === '0.3' ? LEGACY_METHODS.get(method) : isOperation(method) ? method : undefined
    if (!operation) {
      const hint = isOperation(method) ? ' For 1.0, send the header A2A-Version: 1.0.' : ''
      return malformed('method', `A2A ${this.#version} has no method ${quote(method)}.${hint}`)
    }
    const given = params ?? {}
    if (!isObject(given)) return malformed('params', 'params must be an object.')
    return { operation, params: given, envelope: otherMembers(envelope) }
  }

  /** Under 200, Go's client and the 0.3 clients read nothing else once they have asked for a stream. */
  protected override expectsEvents(status: number): boolean {
    return (
      super.expectsEvents(status) || (status === 200 && this.operation !== undefined && isStreaming(this.operation))
    )
  }

  async forward(channel: Channel, { operation, params, envelope }: A2aRequest, tap?: Tap) {
    const { origin, pathname, search } = channel.url
    const headers = {
      'content-type': 'application/json',
      accept: isStreaming(operation) ? 'text/event-stream' : 'application/json',
      'a2a-version': this.dialect.version,
    }
    const method = this.#version === '0.3' ? LEGACY_NAMES[operation] : operation
    // A call of the gateway's own has decoded nothing.
    if (this.#id === null) this.operation = operation
    const body = await encodeJson({ jsonrpc: '2.0', id: this.#id ?? 1, method, params, ...envelope })
    return await this.readReply(
      await channel.http(origin, { method: 'POST', path: pathname + search, headers, body }, tap),
    )
  }

  answer(result: JsonObject): HttpAnswer {
    return { failed: false, result, status: 200, body: { jsonrpc: '2.0', id: this.#id, result } }
  }

  protected classify(body: unknown): Answer | undefined {
    if (!isObject(body)) return undefined
    // Python's 0.3 server leaves out a result that is null.
    const isEmpty = this.operation === 'DeleteTaskPushNotificationConfig' && body.jsonrpc === '2.0' && !body.error
    if (!isObject(body.error)) return 'result' in body || isEmpty ? { failed: false, result: body.result } : undefined
    // A result beside an error would pass unchecked.
    if (body.result !== undefined && body.result !== null) return undefined
    const { code } = body.error
    return { failed: true, taskNotFound: code === TASK_NOT_FOUND, code, result: body.error }
  }

  protected errorBody(refusal: Refusal) {
    const error = { code: a2aCode(refusal), message: refusal.message, data: [errorInfo(refusal)] }
    return { jsonrpc: '2.0', id: this.#id, error }
  }

  /** Most clients read an error's code only under 200. A fault in the HTTP request itself keeps its status. */
  protected override errorStatus({ reason, fields, http }: Refusal): number {
    const isProtocolError = http === 400 && (this.#bodyRead || fields.malformation !== 'envelope')
    return reason === 'task_not_found' || isProtocolError ? 200 : http
  }
}
