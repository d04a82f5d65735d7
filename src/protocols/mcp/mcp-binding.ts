import type { OutgoingHttpHeaders } from 'node:http'
import { encodeJson, writeJson } from '../../core/json/write.js'
import { type JsonObject, objectOr } from '../../core/json.js'
import { malformed, Refusal } from '../../core/refusal.js'
import type { Binding, EventSink, Heartbeat } from '../http/binding.js'
import type { Channel, Headers, HttpReply } from '../http/channel.js'
import { readJsonBody } from '../http/hygiene.js'
import { type RpcId, readEnvelope, rpcCode, rpcId } from '../http/json-rpc.js'
import { isId } from '../http/shape.js'
import { openEventStream, type SseEvent } from '../http/sse.js'
import type { Wire } from '../http/wire.js'
import { type McpCall, readMessage } from './call.js'
import { REVISION_KEY } from './meta-keys.js'
import { checkMirrors, writeMirrors } from './mirror-headers.js'
import { PROGRESS_MS, progressOf, progressTokenOf } from './progress.js'
import { type Refused, refusalStatus } from './refusal-status.js'
import {
  DISCOVERY,
  isKnownRevision,
  LAST_SESSION_REVISION,
  STATELESS_REVISION,
  UNSUPPORTED_REVISION,
  UnknownRevision,
} from './revisions.js'
import { CLIENT_VIEW } from './views.js'

const HEADER_MISMATCH = -32020
const INVALID_PARAMS = -32602

/** MCP's Streamable HTTP, in the session era and the stateless one. */
export class McpBinding implements Binding {
  readonly label: string
  readonly stateless: boolean
  readonly session: string | undefined
  /** What the call names and the caller does not own, if anything. */
  missing: Refused['missing'] = 'session'
  #revision: string | undefined
  #id: RpcId | null = null
  #isRequest = false
  #progressToken: RpcId | undefined
  #beats = 0

  /** `resource` is this server's canonical URI, which tokens may name as their audience. */
  constructor(
    private readonly wire: Wire,
    readonly resource: URL,
  ) {
    this.#revision = wire.header('mcp-protocol-version')
    this.stateless = this.#revision === STATELESS_REVISION
    this.session = wire.header('mcp-session-id')
    this.label = isKnownRevision(this.#revision) ? `MCP ${this.#revision}` : 'MCP'
  }

  async decode(body: Buffer): Promise<McpCall | Refusal> {
    const call = this.wire.method === 'POST' ? await this.#readPost(body) : this.#readOther(body)
    if (call instanceof Refusal) return call
    if (this.session !== undefined && !isId(this.session)) return malformed('envelope', 'Mcp-Session-Id is not an id.')
    // Outside a session, nothing says that the server's question was put to this caller.
    if (call.operation === 'response' && !this.session) return malformed('envelope', 'A response needs a session.')
    return call
  }

  async #readPost(body: Buffer): Promise<McpCall | Refusal> {
    const json = await readJsonBody(this.wire, body, CLIENT_VIEW)
    const envelope = json instanceof Refusal ? json : readEnvelope(json.value)
    if (envelope instanceof Refusal) return envelope
    this.#id = rpcId(envelope) ?? null
    this.#isRequest = this.#id !== null && 'method' in envelope
    const mismatch = checkMirrors(this.wire, envelope)
    if (mismatch) return mismatch
    const params = objectOr(envelope.params)
    this.#progressToken = progressTokenOf(params)
    if (envelope.method === 'initialize') this.#negotiate(params)
    return this.#ofUnknownRevision(objectOr(params._meta)[REVISION_KEY]) ?? readMessage(envelope)
  }

  /** The server is offered the newest revision that the gateway knows, and answers with that or one of its own. */
  #negotiate(params: JsonObject): void {
    const asked = params.protocolVersion
    const offered = isKnownRevision(asked) ? asked : LAST_SESSION_REVISION
    if (typeof asked === 'string') params.protocolVersion = offered
    if (this.#revision !== undefined && !isKnownRevision(this.#revision)) this.#revision = offered
    const meta = objectOr(params._meta)
    if (!isKnownRevision(meta[REVISION_KEY])) delete meta[REVISION_KEY]
  }

  /** Only the server can say which revisions it has, so it is asked that instead. */
  #ofUnknownRevision(inBody?: unknown): McpCall | undefined {
    const revision = this.#revision ?? inBody ?? undefined
    if (revision === undefined || isKnownRevision(revision)) return undefined
    return { operation: DISCOVERY.method, intent: 'preview', items: [], message: DISCOVERY, unknownRevision: revision }
  }

  #readOther(body: Buffer): McpCall | Refusal {
    const operation = { GET: 'session/stream', DELETE: 'session/end' }[this.wire.method]
    if (!operation || !this.session) {
      return new Refusal('bad_request', { http: 405, message: 'Use POST, or GET and DELETE within a session.' })
    }
    if (body.length > 0) return malformed('envelope', 'Only a POST has a body.')
    return (
      this.#ofUnknownRevision() ?? { operation, intent: this.wire.method === 'DELETE' ? 'close' : 'preview', items: [] }
    )
  }

  async forward(
    channel: Channel,
    message: JsonObject | undefined,
    resumeFrom: string | undefined,
  ): Promise<HttpReply | Refusal> {
    const { origin, pathname, search } = channel.url
    const headers: Headers = { accept: 'application/json, text/event-stream' }
    if (resumeFrom !== undefined) headers['last-event-id'] = resumeFrom
    if (this.#revision) headers['mcp-protocol-version'] = this.#revision
    if (this.session) headers['mcp-session-id'] = this.session
    if (message) {
      headers['content-type'] = 'application/json'
      if (message !== DISCOVERY) writeMirrors(this.wire, message, this.stateless, headers)
      else Object.assign(headers, { 'mcp-protocol-version': STATELESS_REVISION, 'mcp-method': message.method })
    }
    const request = {
      method: message ? 'POST' : this.wire.method,
      path: pathname + search,
      headers,
      body: message && (await encodeJson(message)),
    }
    return channel.http(origin, request)
  }

  openStream(headers: OutgoingHttpHeaders): EventSink<SseEvent> {
    // Clients take an error for their request from an ordinary event, and skip events of other types.
    const event = this.#id === null ? 'error' : 'message'
    return openEventStream(this.wire, headers, (refusal) => ({ event, data: this.#errorText(refusal) }))
  }

  heartbeat(): Heartbeat | undefined {
    if (!this.#isRequest || !this.wire.header('accept')?.includes('text/event-stream')) return undefined
    const { keepAliveInterval } = this.wire.limits
    const token = this.#progressToken
    if (token === undefined) return { intervalMs: keepAliveInterval, beat: (head) => this.openStream(head).keepAlive() }
    return {
      intervalMs: Math.min(PROGRESS_MS, keepAliveInterval),
      startsAtOnce: true,
      beat: (headers, note) => {
        const sink = this.openStream(headers)
        if (!this.wire.isBehind) void sink.write({ event: 'message', data: progressOf(token, ++this.#beats, note) })
      },
    }
  }

  refuse(refusal: Refusal, decisionId: string, headers: OutgoingHttpHeaders): void {
    if (this.wire.carriesEvents) {
      this.openStream(headers).fail(refusal, decisionId)
      return
    }
    const status = this.statusOf(refusal)
    if (status === 200) delete headers['www-authenticate']
    headers['content-type'] = 'application/json'
    if (status === 405) headers.allow = 'POST'
    this.wire.send(status, headers, this.#errorText(refusal))
  }

  statusOf(refusal: Refusal): number {
    const { stateless, missing } = this
    return refusalStatus(refusal, { isRequest: this.#isRequest, stateless, missing })
  }

  #errorText(refusal: Refusal): string {
    const { reason, fields } = refusal
    const data = { reason, scopes: fields.scopes, approval: fields.approvalId }
    const error = { code: rpcCode(refusal), message: refusal.message, data }
    if (fields.malformation === 'mirror') error.code = HEADER_MISMATCH
    if (reason === 'task_not_found') {
      Object.assign(error, this.missing === 'task' ? { code: INVALID_PARAMS } : { message: 'Session not found.' })
    }
    // This code tells a client not to fall back to `initialize`, so it needs revisions to go with it.
    if (refusal instanceof UnknownRevision && refusal.supported.length > 0) {
      error.code = UNSUPPORTED_REVISION
      Object.assign(error.data, { supported: refusal.supported, requested: refusal.requested })
    }
    return writeJson({ jsonrpc: '2.0', id: this.#id, error })
  }
}
