import { isObject, readJson, writeJson } from '../../core/json.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import { decodeUtf8 } from '../../core/text.js'
import { decide } from '../../policy/decide.js'
import { relayedHeaders, unusableStatus } from '../../protocols/http/replies.js'
import { readEvents, type SseEvent } from '../../protocols/http/sse.js'
import { isOpenEnded, type McpCall } from '../../protocols/mcp/call.js'
import type { McpBinding } from '../../protocols/mcp/mcp-binding.js'
import { type Admission, factsFor } from '../admit/admit.js'
import type { Exchange } from '../exchange.js'
import { relayStream } from '../relay/relay-stream.js'
import type { HttpReply } from '../upstream/http-call.js'
import { filterMessage } from './filter.js'

/** Event ids are sealed to their session, so that nobody can resume another's stream by guessing one. */
export const eventBinding = (server: string, session: string) => `event/1 ${server} ${session}`

export function relayReply(
  exchange: Exchange,
  binding: McpBinding,
  call: McpCall,
  admission: Admission,
  { status, headers: replyHeaders, body }: HttpReply,
): Refusal | undefined {
  const { parts, wire } = exchange
  const server = admission.permit.target.name
  const headers = exchange.headers(relayedHeaders(replyHeaders, ['mcp-session-id', 'retry-after', 'allow']))

  const usable = () => {
    const facts = factsFor({ ...admission.asker, now: Date.now() }, { intent: 'preview', target: server })
    const decision = decide(parts.policy.current, facts)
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
    event.id = resumable ? parts.keys.current.seal(eventBinding(server, session), event.id, Date.now()) : undefined
    return undefined
  }
  const sink = binding.openStream(headers)
  relayStream(exchange, admission, {
    source: { events: readEvents(body, wire.limits.maxReplyBytes), close: () => body.destroy() },
    sink: { ...sink, write: (event) => (event.data || event.id ? sink.write(event) : undefined) },
    vet,
    onStop: isOpenEnded(call) ? 'at once' : 'let it finish',
  })
  return undefined
}
