import type { OutgoingHttpHeaders } from 'node:http'
import { isObject, type JsonObject, writeJson } from '../../../core/json.js'
import { malformed, Refusal } from '../../../core/refusal.js'
import { quote } from '../../../core/text.js'
import type { Channel, Tap } from '../../http/channel.js'
import { readJsonBody } from '../../http/hygiene.js'
import { type RpcId, readEnvelope, rpcId } from '../../http/json-rpc.js'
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
  readonly #version
  #id: RpcId | null = null
  #operation: Operation | undefined

  constructor(wire: Wire) {
    super(wire)
    this.#version = requestedVersion(wire)
    this.dialect = this.#version === '0.3' ? V03 : V1
    this.label = `JSONRPC ${this.dialect.version}`
  }

  decode(body: Buffer): A2aRequest | Refusal {
    if (this.wire.method !== 'POST') return malformed('envelope', 'JSON-RPC calls use POST.')
    const json = readJsonBody(this.wire, body)
    const envelope = json instanceof Refusal ? json : readEnvelope(json.value)
    if (envelope instanceof Refusal) return envelope
    this.#id = rpcId(envelope) ?? null

    const { jsonrpc, method, params } = envelope
    if (jsonrpc !== '2.0' || typeof method !== 'string' || this.#id === null) {
      return malformed('envelope', 'A call needs "jsonrpc": "2.0", a method and an id of at most 1,024 characters.')
    }
    if (!this.#version) return unsupportedVersion()
    const operation = this.#version === '0.3' ? LEGACY_METHODS.get(method) : isOperation(method) ? method : undefined
    if (!operation) {
      const hint = isOperation(method) ? ' For 1.0, send the header A2A-Version: 1.0.' : ''
      return malformed('method', `A2A ${this.#version} has no method ${quote(method)}.${hint}`)
    }
    this.#operation = operation
    if (params === undefined || params === null) return { operation, params: {} }
    return isObject(params) ? { operation, params } : malformed('params', 'params must be an object.')
  }

  override refuse(refusal: Refusal, decisionId: string, headers: OutgoingHttpHeaders): void {
    // Under 200, a 0.3 client that asked for a stream reads nothing else.
    const asEvent = this.#version === '0.3' && this.#operation && isStreaming(this.#operation)
    if (asEvent && this.errorStatus(refusal) === 200) this.openStream(headers).fail(refusal, decisionId)
    else super.refuse(refusal, decisionId, headers)
  }

  async forward(channel: Channel, { operation, params }: A2aRequest, tap?: Tap) {
    const { origin, pathname, search } = channel.url
    const headers = {
      'content-type': 'application/json',
      accept: isStreaming(operation) ? 'text/event-stream' : 'application/json',
      'a2a-version': this.dialect.version,
    }
    const method = this.#version === '0.3' ? LEGACY_NAMES[operation] : operation
    const body = writeJson({ jsonrpc: '2.0', id: this.#id, method, params })
    return this.readReply(await channel.http(origin, { method: 'POST', path: pathname + search, headers, body }, tap))
  }

  answer(result: JsonObject): HttpAnswer {
    return { failed: false, result, status: 200, body: { jsonrpc: '2.0', id: this.#id, result } }
  }

  protected classify(body: unknown): Answer | undefined {
    if (!isObject(body)) return undefined
    if (!isObject(body.error)) return 'result' in body ? { failed: false, result: body.result } : undefined
    // A result beside an error would pass unchecked.
    if (body.result !== undefined && body.result !== null) return undefined
    return { failed: true, taskNotFound: body.error.code === TASK_NOT_FOUND, result: body.error }
  }

  protected errorBody(refusal: Refusal) {
    const error = { code: a2aCode(refusal), message: refusal.message, data: [errorInfo(refusal)] }
    return { jsonrpc: '2.0', id: this.#id, error }
  }

  protected override errorStatus(refusal: Refusal): number {
    // The Python client recognises TaskNotFound only under 200.
    return refusal.reason === 'task_not_found' ? 200 : refusal.http
  }
}
