import { isObject, readJson, writeJson } from '../../core/json.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import { decodeUtf8 } from '../../core/text.js'
import type { HttpReply } from '../http/channel.js'
import { relayedHeaders, unusableStatus } from '../http/replies.js'
import { readEvents, type SseEvent } from '../http/sse.js'
import type { Wire } from '../http/wire.js'
import type { Exchange, Scope } from '../protocol.js'
import { isOpenEnded, type McpCall } from './call.js'
import { filterMessage } from './filter.js'
import type { McpBinding } from './mcp-binding.js'

/** Event ids are sealed to their session, so that nobody can resume another's stream by guessing one. */
export const eventBinding = (server: string, session: string) => `event/1 ${server} ${session}`

export function relayReply(
  { scope, wire, binding, call }: { scope: Scope; wire: Wire; binding: McpBinding; call: McpCall },
  { status, headers: replyHeaders, body }: HttpReply,
  exchange: Exchange,
): Refusal | undefined {
  const server = scope.target.name
  const headers = exchange.headers(relayedHeaders(replyHeaders, ['mcp-session-id', 'retry-after', 'allow']))

  const usable = () => {
    const decision = exchange.decide({ intent: 'preview' })
    return new Map(decision instanceof Refusal ? [] : decision.skills.map((skill) => [skill.id, skill]))
  }
  /** The text to pass on, which is empty for a message that is withheld. */
  const clear = (text: string | undefined): string | Refusal => {
    const json = readJson(text ?? '')
    if (text === undefined || json instanceof Refusal || !isObject(json.value) || json.value.jsonrpc !== '2.0') {
      return upstreamFailed(`the server's answer (HTTP ${status}) is not one JSON-RPC message`)
    }
    const verdict = filterMessage(json.value, usable)
    return verdict === 'same' ? text : verdict === 'edited' ? writeJson(json.value) : ''
  }

  if (Buffer.isBuffer(body)) {
    const unusable = unusableStatus(status)
    if (unusable) return unusable
    const text = clear(decodeUtf8(body))
    if (typeof text === 'string')
      return void wire.send(status, { ...headers, 'content-type': 'application/json' }, text)
    // Here the status alone is the answer: accepted, session ended, session unknown, no stream offered.
    const statusSuffices =
      status === 404 ? binding.session : status < 500 && (status !== 200 || wire.method === 'DELETE')
    return statusSuffices ? void wire.send(status, headers) : text
  }

  const session = binding.session ?? headers['mcp-session-id']
  const vet = (event: SseEvent) => {
    // An event without data only gives the client an id to resume from.
    const data = event.data === '' ? '' : clear(event.data)
    if (data instanceof Refusal) return data
    event.data = data
    const resumable = event.id && typeof session === 'string'
    event.id = resumable ? scope.keys.current.seal(eventBinding(server, session), event.id, Date.now()) : undefined
    return undefined
  }
  const sink = binding.openStream(headers)
  exchange.stream({
    source: { events: readEvents(body, wire.limits.maxReplyBytes), close: () => body.destroy() },
    sink: { ...sink, write: (event) => (event.data || event.id ? sink.write(event) : undefined) },
    vet,
    onStop: isOpenEnded(call) ? 'at once' : 'let it finish',
  })
  return undefined
}
