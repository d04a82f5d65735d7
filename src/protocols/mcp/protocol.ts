import { type Conversations, usesMarks } from '../../chain/marks.js'
import { Sessions } from '../../chain/sessions.js'
import { type OwnedTask, Tasks } from '../../chain/tasks.js'
import { type JsonObject, objectOr } from '../../core/json.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import type { AuthorizationRequest, Intent } from '../../policy/facts.js'
import { skillsNeeded } from '../../policy/lookup.js'
import type { Party } from '../../policy/model.js'
import { findTemplate, PROMPT, resourceId, toolId, UNLISTED, unlistedResource } from '../../policy/resources.js'
import { chainBearer } from '../../store/bearer-names.js'
import type { HttpReply } from '../http/channel.js'
import { isId } from '../http/shape.js'
import type { Wire } from '../http/wire.js'
import { readInputs } from '../inputs.js'
import type { Call, Protocol, Scope } from '../protocol.js'
import { type Item, isOpenEnded, type McpCall } from './call.js'
import { mcpContent } from './content.js'
import { McpBinding } from './mcp-binding.js'
import { relayReply } from './relay.js'
import { refuseRevision } from './revisions.js'
import { openCursor, openEventId } from './sealed.js'

/** `resource` is the server's canonical URI. */
export function mcpProtocol(wire: Wire, resource: URL): Protocol {
  const binding = new McpBinding(wire, resource)
  return {
    binding,
    readsBody: true,
    async decode(body) {
      const call = await binding.decode(body)
      if (call instanceof Refusal) return call
      // The refusal quotes it, once the server has answered.
      if (call.unknownRevision !== undefined) wire.keepRequest()
      const gather = (scope: Scope) => gatherFacts(scope, wire, binding, call)
      const content = () => mcpContent(wire, call, binding.stateless)
      return { operation: call.operation, targetKind: 'server', task: call.tasks?.[0], content, gather }
    },
  }
}

async function gatherFacts(scope: Scope, wire: Wire, binding: McpBinding, call: McpCall): Promise<Call<HttpReply>> {
  const { target, store, owner, ticket } = scope
  const { session } = binding
  const sessions = new Sessions(store, target.name, owner)
  // Without a ticket, an agent's handshakes and lists are for nobody in particular.
  const showsOrigin =
    !target.sharedSessions && (ticket !== undefined || call.items.length > 0 || call.operation.startsWith('tasks/'))
  const [isOpener, use] = session
    ? await Promise.all([sessions.isOpener(session), showsOrigin && sessions.useOf(session)])
    : [true]

  const read = async (item: Item | undefined, server: Party) => {
    const skill = item && idOf(item, server)
    return { skill, inputs: item && (await readInputs(skillsNeeded(server, skill), call.arguments)) }
  }
  const [first] = call.items
  const { task, found, requests: ofTasks } = await gatherTasks(scope, call)
  const ofItems = await Promise.all(
    call.items.map(
      async (item): Promise<AuthorizationRequest> => ({ intent: call.intent, ...(await read(item, target)) }),
    ),
  )
  const [request = { intent: call.intent }, ...further] = [...ofItems, ...ofTasks.named]
  const isTaskMissing = [...ofTasks.named, ...ofTasks.related].some(({ foreignTask }) => foreignTask)
  binding.missing = isTaskMissing && isOpener && use !== 'other' ? 'task' : 'session'

  const lastEventId = wire.method === 'GET' ? wire.header('last-event-id') : undefined
  const resumption = session && lastEventId !== undefined ? openEventId(scope, session, lastEventId) : undefined
  const resumed = resumption instanceof Refusal ? undefined : resumption
  const message = onwardMessage(scope, call)
  return {
    requests: [
      { ...request, foreignTask: !isOpener || request.foreignTask, sessionTaken: use === 'other' },
      ...further,
      ...ofTasks.related,
    ],
    reread: async (server) => (first ? read(first, server) : { skill: request.skill }),
    task,
    conversations: usesMarks(scope.policy) ? conversationsOf(call, found, resumed?.chainId) : undefined,
    followsTask: call.operation !== 'tasks/get' && call.operation !== 'tasks/cancel',
    writes: session && use === 'nobody' ? { claim: sessions.dedication(session) } : undefined,
    opensStream: isOpenEnded(call),
    givesUp: call.operation === 'notifications/cancelled',
    inputData: call.arguments,
    needsStore: call.operation === 'initialize' || call.operation === 'tasks/list' || call.takesTask === true,
    makesRecords: call.operation === 'initialize' || call.takesTask === true,
    objection: () => [resumption, message].find((part) => part instanceof Refusal),
    forward: async (channel) => (message instanceof Refusal ? message : binding.forward(channel, message, resumed?.id)),
    async relay(reply, exchange) {
      const { body } = reply
      if (!Buffer.isBuffer(body)) wire.onGone(() => body.close())
      if (call.unknownRevision !== undefined) return refuseRevision(call.unknownRevision, reply)
      const given = reply.headers['mcp-session-id']
      if (given !== undefined && given !== session) {
        if (!isId(given)) return upstreamFailed('the reply has no usable session id')
        if (!(await sessions.claim(given, showsOrigin))) return upstreamFailed("the reply names someone else's session")
      }
      const isDeleted = wire.method === 'DELETE' && reply.status >= 200 && reply.status < 300
      if (session && (isDeleted || reply.status === 404)) await sessions.forget(session)
      return relayReply({ scope, wire, binding, call, resumed }, reply, exchange)
    },
  }
}

function idOf({ kind, name }: Item, server: Party): string {
  if (kind === 'tool') return toolId(name)
  if (kind === 'prompt') return PROMPT + name
  if (kind === 'resource') return resourceId(server, name)
  // At an observed server, `UNLISTED` alone would pass as a tool.
  return findTemplate(server.skills.values(), name)?.id ?? (server.observed ? unlistedResource(name) : UNLISTED)
}

/** Each task that a call names is judged against the tool that made it. */
async function gatherTasks({ store, target, owner, ticket, keys }: Scope, call: McpCall) {
  const tasks = new Tasks(store, target.name, owner, keys)
  const gather = async (id: string, intent: Intent) => {
    const task = await tasks.find(id)
    const windsUp = intent === 'observe' || intent === 'cancel'
    const request: AuthorizationRequest = {
      intent,
      skill: task?.record.skill,
      foreignTask: !task || undefined,
      unrelatedTask: (windsUp && task && ticket && !(await tasks.isRelated(task, ticket))) || undefined,
    }
    return { task, request }
  }
  const intent = call.intent === 'work' ? 'observe' : call.intent
  const named = await Promise.all((call.tasks ?? []).map((id) => gather(id, intent)))
  // The official server queues its answer to such a request with that task, for the task's owner to receive.
  const related = call.relatedTask === undefined ? [] : [await gather(call.relatedTask, 'observe')]
  return {
    task: named[0]?.task,
    found: { named: named.map(({ task }) => task), related: related.map(({ task }) => task) },
    requests: { named: named.map(({ request }) => request), related: related.map(({ request }) => request) },
  }
}

/** A session is not a conversation: one client keeps it for all its chains. */
function conversationsOf(
  { operation }: McpCall,
  { named, related }: Record<'named' | 'related', (OwnedTask | undefined)[]>,
  resumedChain: string | undefined,
): Conversations {
  const bearers = (tasks: (OwnedTask | undefined)[]) => tasks.flatMap((task) => (task ? chainBearer(task.chainId) : []))
  return {
    reads: [...bearers(named), ...(resumedChain ? [chainBearer(resumedChain)] : [])],
    joins: bearers(operation === 'tasks/update' ? [...named, ...related] : related),
  }
}

/** The message with the server's own cursor in it. */
function onwardMessage(scope: Scope, { operation, message }: McpCall): JsonObject | undefined | Refusal {
  const params = objectOr(message?.params)
  if (operation !== 'tasks/list' || typeof params.cursor !== 'string') return message
  const cursor = openCursor(scope, params.cursor)
  return cursor instanceof Refusal ? cursor : { ...message, params: { ...params, cursor } }
}
