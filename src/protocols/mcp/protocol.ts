import { Sessions } from '../../chain/sessions.js'
import { malformed, Refusal, upstreamFailed } from '../../core/refusal.js'
import type { AuthorizationRequest } from '../../policy/facts.js'
import { pickInputs } from '../../policy/inputs.js'
import { skillsNeeded } from '../../policy/lookup.js'
import type { Party } from '../../policy/model.js'
import { findTemplate, PROMPT, resourceId, toolId, UNLISTED } from '../../policy/resources.js'
import type { HttpReply } from '../http/channel.js'
import { isId } from '../http/shape.js'
import type { Wire } from '../http/wire.js'
import type { Call, Protocol, Scope } from '../protocol.js'
import { type Item, isOpenEnded, type McpCall } from './call.js'
import { McpBinding } from './mcp-binding.js'
import { eventBinding, relayReply } from './relay.js'

/** `resource` is the server's canonical URI. */
export function mcpProtocol(wire: Wire, resource: URL): Protocol {
  const binding = new McpBinding(wire, resource)
  return {
    binding,
    readsBody: true,
    decode(body) {
      const call = binding.decode(body)
      if (call instanceof Refusal) return call
      const gather = (scope: Scope) => gatherFacts(scope, wire, binding, call)
      return { operation: call.operation, targetKind: 'server', gather }
    },
  }
}

async function gatherFacts(scope: Scope, wire: Wire, binding: McpBinding, call: McpCall): Promise<Call<HttpReply>> {
  const { target, store, owner, ticket } = scope
  const { session } = binding
  const sessions = new Sessions(store, target.name, owner)
  // Without a ticket, an agent's handshakes and lists are for nobody in particular.
  const showsOrigin = !target.sharedSessions && (ticket !== undefined || call.items.length > 0)
  const [isOpener, use] = session
    ? await Promise.all([sessions.isOpener(session), showsOrigin && sessions.useOf(session)])
    : [true]

  const read = (item: Item | undefined, server: Party) => {
    const skill = item && idOf(item, server)
    return { skill, inputs: item && pickInputs(skillsNeeded(server, skill), call.arguments) }
  }
  const requestFor = (item: Item | undefined): AuthorizationRequest => ({ intent: call.intent, ...read(item, target) })
  const [first, ...further] = call.items
  const resumeFrom = resumption(scope, wire, session)
  return {
    requests: [
      { ...requestFor(first), foreignTask: !isOpener || undefined, sessionTaken: use === 'other' },
      ...further.map(requestFor),
    ],
    reread: (server) => read(first, server),
    writes: session && use === 'nobody' ? { claim: sessions.dedication(session) } : undefined,
    opensStream: isOpenEnded(call),
    needsStore: call.operation === 'initialize',
    objection: () => (resumeFrom instanceof Refusal ? resumeFrom : undefined),
    forward: (channel) => binding.forward(channel, call, typeof resumeFrom === 'string' ? resumeFrom : undefined),
    async relay(reply, exchange) {
      const { body } = reply
      if (!Buffer.isBuffer(body)) wire.onGone(() => body.destroy())
      const given = reply.headers['mcp-session-id']
      if (given !== undefined && given !== session) {
        if (!isId(given)) return upstreamFailed('the reply has no usable session id')
        if (!(await sessions.claim(given, showsOrigin))) return upstreamFailed("the reply names someone else's session")
      }
      return relayReply({ scope, wire, binding, call }, reply, exchange)
    },
  }
}

function idOf({ kind, name }: Item, server: Party): string {
  if (kind === 'tool') return toolId(name)
  if (kind === 'prompt') return PROMPT + name
  return kind === 'resource' ? resourceId(server, name) : (findTemplate(server.skills.values(), name)?.id ?? UNLISTED)
}

/** The server's own id for the event that the caller resumes from. */
function resumption({ keys, target }: Scope, wire: Wire, session: string | undefined) {
  const sealed = wire.header('last-event-id')
  if (sealed === undefined || session === undefined || wire.method !== 'GET') return undefined
  const id = keys.current.open<string>(eventBinding(target.name, session), sealed)
  return id ?? malformed('envelope', 'Last-Event-ID is not from this session.')
}
