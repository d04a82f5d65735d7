import type { OutgoingHttpHeaders } from 'node:http'
import { writeJson } from '../../core/json.js'
import { malformed, Refusal } from '../../core/refusal.js'
import type { Binding, EventSink } from '../http/binding.js'
import type { Channel, Headers, HttpReply } from '../http/channel.js'
import { readJsonBody } from '../http/hygiene.js'
import { type RpcId, readEnvelope, rpcCode, rpcId } from '../http/json-rpc.js'
import { isId } from '../http/shape.js'
import { openEventStream, type SseEvent } from '../http/sse.js'
import type { Wire } from '../http/wire.js'
import { type McpCall, readMessage } from './call.js'
import { REVISIONS, STATELESS_REVISION } from './methods.js'
import { checkMirrors, writeMirrors } from './mirror-headers.js'

const HEADER_MISMATCH = -32020
const UNSUPPORTED_REVISION = -32022

/** MCP's Streamable HTTP, in the session era and the stateless one. */
export class McpBinding implements Binding {
  readonly label: string
  readonly stateless: boolean
  readonly session: string | undefined
  readonly #revision: string | undefined
  #id: RpcId | null = null

  /** `resource` is this server's canonical URI, which tokens may name as their audience. */
  constructor(
    private readonly wire: Wire,
    readonly resource: URL,
  ) {
    this.#revision = wire.header('mcp-protocol-version')
    this.stateless = this.#revision === STATELESS_REVISION
    this.session = wire.header('mcp-session-id')
    this.label = this.#revision && REVISIONS.includes(this.#revision) ? `MCP ${this.#revision}` : 'MCP'
  }

  decode(body: Buffer): McpCall | Refusal {
    const call = this.wire.method === 'POST' ? this.#readPost(body) : this.#readOther(body)
    if (call instanceof Refusal) return call
    if (this.#revision !== undefined && !REVISIONS.includes(this.#revision)) {
      return malformed('version', 'The gateway does not know this MCP revision.')
    }
    if (this.session !== undefined && !isId(this.session)) return malformed('envelope', 'Mcp-Session-Id is not an id.')
    // Outside a session, nothing says that the server's question was put to this caller.
    if (call.operation === 'response' && !this.session) return malformed('envelope', 'A response needs a session.')
    return call
  }

  #readPost(body: Buffer): McpCall | Refusal {
    const json = readJsonBody(this.wire, body)
    const envelope = json instanceof Refusal ? json : readEnvelope(json.value)
    if (envelope instanceof Refusal) return envelope
    this.#id = rpcId(envelope) ?? null
    return checkMirrors(this.wire, envelope) ?? readMessage(envelope)
  }

  #readOther(body: Buffer): McpCall | Refusal {
    const operation = { GET: 'session/stream', DELETE: 'session/end' }[this.wire.method]
    if (!operation || !this.session) {
      return new Refusal('bad_request', { http: 405, message: 'Use POST, or GET and DELETE within a session.' })
    }
    return body.length > 0
      ? malformed('envelope', 'Only a POST has a body.')
      : { operation, intent: this.wire.method === 'DELETE' ? 'close' : 'preview', items: [] }
  }

  forward(channel: Channel, { message }: McpCall, resumeFrom: string | undefined): Promise<HttpReply | Refusal> {
    const { origin, pathname, search } = channel.url
    const headers: Headers = { accept: 'application/json, text/event-stream' }
    if (resumeFrom !== undefined) headers['last-event-id'] = resumeFrom
    if (this.#revision) headers['mcp-protocol-version'] = this.#revision
    if (this.session) headers['mcp-session-id'] = this.session
    if (message) {
      headers['content-type'] = 'application/json'
      writeMirrors(this.wire, message, this.stateless, headers)
    }
    const request = { method: this.wire.method, path: pathname + search, headers, body: message && writeJson(message) }
    return channel.http(origin, request)
  }

  openStream(headers: OutgoingHttpHeaders): EventSink<SseEvent> {
    // Clients take an error for their request from an ordinary event, and skip events of other types.
    const event = this.#id === null ? 'error' : 'message'
    return openEventStream(this.wire, headers, (refusal) => ({ event, data: this.#errorText(refusal) }))
  }

  refuse(refusal: Refusal, _decisionId: string, headers: OutgoingHttpHeaders): void {
    // In the session era, 404 would tell the client that its session is gone.
    const status = refusal.fields.malformation === 'method' && this.stateless ? 404 : refusal.http
    headers['content-type'] = 'application/json'
    if (status === 405) headers.allow = 'POST'
    this.wire.send(status, headers, this.#errorText(refusal))
  }

  #errorText(refusal: Refusal): string {
    const { reason, fields } = refusal
    const message = reason === 'task_not_found' ? 'Session not found.' : refusal.message
    let error: object = { code: rpcCode(refusal), message, data: { reason, scopes: fields.scopes } }
    if (fields.malformation === 'mirror') error = { ...error, code: HEADER_MISMATCH }
    if (fields.malformation === 'version') {
      error = { code: UNSUPPORTED_REVISION, message, data: { supported: REVISIONS, requested: this.#revision } }
    }
    return writeJson({ jsonrpc: '2.0', id: this.#id, error })
  }
}
