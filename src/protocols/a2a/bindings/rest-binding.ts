import { encodeJson } from '../../../core/json/write.js'
import { isObject, type JsonObject, objectOr } from '../../../core/json.js'
import { malformed, Refusal, upstreamFailed } from '../../../core/refusal.js'
import { quote } from '../../../core/text.js'
import type { Channel, Headers, Tap } from '../../http/channel.js'
import { readJsonBody } from '../../http/hygiene.js'
import type { Wire } from '../../http/wire.js'
import type { A2aBinding, Answer } from './binding.js'
import type { A2aRequest } from './call.js'
import { V03_PROTO } from './dialect-0.3-proto.js'
import { V1 } from './dialect-1.0.js'
import { a2aCode, errorInfo, grpcStatus, protocolError } from './errors.js'
import { type HttpAnswer, HttpBinding } from './http-binding.js'
import { isStreaming, type Operation } from './operations.js'
import { fillPath, fitsInPath, REST_ROUTES } from './rest-routes.js'
import { protoName } from './spellings.js'
import { requestedVersion, unsupportedVersion } from './version.js'

export class RestBinding extends HttpBinding implements A2aBinding<HttpAnswer> {
  readonly transport = 'HTTP+JSON'
  readonly dialect
  readonly label
  protected readonly contentType
  protected readonly errorEvent = 'error'
  readonly #version

  /** `path` is below the agent's own. */
  constructor(
    wire: Wire,
    private readonly path: string,
  ) {
    super(wire)
    this.#version = requestedVersion(wire)
    // When path and header disagree, the path tells which error form the client reads.
    const legacy = path.startsWith('/v1/') && this.#version !== '1.0'
    this.dialect = legacy ? V03_PROTO : V1
    this.label = `HTTP+JSON ${this.dialect.version}`
    this.contentType = legacy ? 'application/json' : 'application/a2a+json'
  }

  async decode(body: Buffer): Promise<A2aRequest | Refusal> {
    const { version } = this.dialect
    if (this.#version !== version || (version === '1.0' && this.path.startsWith('/v1/'))) {
      return unsupportedVersion(this.#version && 'Paths under /v1 are A2A 0.3, and the others are 1.0.')
    }
    const route = REST_ROUTES[version].find(
      ({ methods, pattern }) => methods.includes(this.wire.method) && pattern.test(this.path),
    )
    if (!route) return malformed('method', `A2A ${version} has no ${this.wire.method} at this path.`)

    const { operation } = route
    this.operation = operation
    const isPost = this.wire.method === 'POST'
    const params = isPost ? await this.#readBody(body) : this.#readQuery(body, operation)
    if (params instanceof Refusal) return params
    const queryRead = isPost ? [] : Object.keys(params)
    const [, , ...written] = route.pattern.exec(this.path) ?? []
    for (const [at, field] of route.fields.entries()) {
      const id = decodeSegment(written[at] ?? '')
      if (!fitsInPath(id)) return malformed('params', 'An id in the path cannot hold / \\ : ; or %.')
      const name = protoName(field) in params ? protoName(field) : field
      if (params[name] && params[name] !== id) return malformed('params', `${name} differs from the path's.`)
      params[name] = id
    }
    return { operation, params, queryRead }
  }

  async #readBody(body: Buffer): Promise<JsonObject | Refusal> {
    const json = body.length === 0 ? { value: {} } : await readJsonBody(this.wire, body, this.dialect.view)
    if (json instanceof Refusal) return json
    return isObject(json.value) ? json.value : malformed('params', 'The body must be an object.')
  }

  /** Takes the operation's own fields. What becomes of other parameters is the upstream's setting. */
  #readQuery(body: Buffer, operation: Operation): JsonObject | Refusal {
    if (body.length > 0) return malformed('envelope', `A ${this.wire.method} has no body.`)
    const shape = this.dialect.shapes[operation]
    const query = [...new URLSearchParams(this.wire.query)].filter(([name]) => shape?.knows(name))
    const seen = new Set<string>()
    for (const [name] of query) {
      if (seen.has(name)) return malformed('params', `The parameter ${quote(name)} is repeated.`)
      seen.add(name)
    }
    return Object.fromEntries(query)
  }

  async forward(channel: Channel, { operation, params }: A2aRequest, tap?: Tap) {
    const { restUrl } = channel
    const { version } = this.dialect
    const route = REST_ROUTES[version].find((one) => one.operation === operation)
    if (!restUrl || !route?.fields.every((field) => fitsInPath(params[field]))) {
      return upstreamFailed('the call cannot be put in a REST path')
    }
    const { tenant, ...rest } = params
    const others = Object.entries(rest).filter(([name, value]) => value !== undefined && !route.fields.includes(name))
    const method = route.methods.find((one) => one === this.wire.method) ?? route.methods[0] ?? 'GET'
    const headers: Headers = {}
    const query = new URLSearchParams(restUrl.search)
    if (method !== 'POST') for (const [name, value] of others) query.set(name, String(value))
    else headers['content-type'] = 'application/json'
    headers.accept = isStreaming(operation) ? 'text/event-stream' : 'application/a2a+json, application/json'
    headers['a2a-version'] = version

    const prefix = version === '0.3' ? '/v1' : tenant ? `/${tenant}` : ''
    const base = restUrl.pathname.replace(/\/$/, '')
    const path = `${base}${prefix}${fillPath(route, params)}${query.size > 0 ? `?${query}` : ''}`
    const body = method === 'POST' ? await encodeJson(Object.fromEntries(others)) : undefined
    return this.readReply(await channel.http(restUrl.origin, { method, path, headers, body }, tap))
  }

  answer(result: JsonObject): HttpAnswer {
    return { failed: false, result, status: 200, body: result }
  }

  protected classify(body: unknown, status: number, event?: string): Answer | undefined {
    if (status < 300 && event !== 'error' && !isObject(objectOr(body).error)) return { failed: false, result: body }
    // An error is relayed unchecked, so it must not also be a task or an event.
    const isError = isObject(body) && !this.dialect.subject(body) && body.id === undefined
    const code = status < 300 ? objectOr(objectOr(body).error).code : status
    return isError ? { failed: true, taskNotFound: status === 404, code, result: body } : undefined
  }

  protected errorBody(refusal: Refusal) {
    const { message, http } = refusal
    const details = [errorInfo(refusal)]
    if (this.dialect.version === '0.3') {
      return { code: a2aCode(refusal), type: protocolError(refusal)?.type, message, data: details }
    }
    return { error: { code: http, status: grpcStatus(refusal).name, message, details } }
  }
}

function decodeSegment(segment: string): string | undefined {
  try {
    return decodeURIComponent(segment)
  } catch {
    return undefined
  }
}
