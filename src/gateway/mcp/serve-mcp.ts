import { malformed, Refusal } from '../../core/refusal.js'
import { pickInputs } from '../../policy/inputs.js'
import { skillsNeeded } from '../../policy/lookup.js'
import type { Party } from '../../policy/model.js'
import { findTemplate, PROMPT, resourceId, toolId, UNLISTED } from '../../policy/resources.js'
import { type Item, isOpenEnded, type McpCall } from '../../protocols/mcp/call.js'
import type { McpBinding } from '../../protocols/mcp/mcp-binding.js'
import { type Ask, admit, findDestination, judge } from '../admit/admit.js'
import type { Exchange } from '../exchange.js'
import { onwardHeaders } from '../forward/onward-headers.js'
import { receive } from '../receive/asker.js'
import { eventBinding, relayReply } from './relay.js'
import { SessionOwnership } from './session.js'

/** authenticate → decode → gather facts → decide → audit → forward → relay */
export async function serveMcp(exchange: Exchange, binding: McpBinding): Promise<Refusal | undefined> {
  const { parts, wire, notes } = exchange
  const received = await receive(exchange)
  if (received instanceof Refusal) return received
  const { asker } = received

  const call = binding.decode(received.body)
  if (call instanceof Refusal) return call
  notes.operation = call.operation
  const destination = findDestination(exchange, 'server')
  if (destination instanceof Refusal) return destination
  const { party, upstream } = destination

  const { session } = binding
  const ownership = new SessionOwnership(parts.store, party.name, asker)
  const [ask = { intent: call.intent, target: party.name }, ...further] = asksOf(call, party)
  const judgeAs = (foreignTask: boolean) => judge(exchange, asker, foreignTask ? { ...ask, foreignTask } : ask, further)
  let decision = judgeAs(session !== undefined && !(await ownership.isOpener(session)))
  // Only a call that is allowed may dedicate the session.
  if (session && call.items.length > 0 && !(decision instanceof Refusal) && !(await ownership.dedicate(session))) {
    decision = judgeAs(true)
  }
  const resumeFrom = decision instanceof Refusal ? undefined : resumption(exchange, party.name, session)
  if (resumeFrom instanceof Refusal) return resumeFrom
  const admission = await admit(exchange, asker, decision, {
    stream: isOpenEnded(call),
    store: call.operation === 'initialize',
  })
  if (admission instanceof Refusal) return admission

  const headers = await onwardHeaders(exchange, admission, upstream)
  if (resumeFrom !== undefined) headers['last-event-id'] = resumeFrom
  const reply = await binding.forward(upstream, call, headers)
  if (reply instanceof Refusal) return reply

  const { body } = reply
  if (!Buffer.isBuffer(body)) wire.onGone(() => body.destroy())
  const given = reply.headers['mcp-session-id']
  const foreign = given === undefined || given === session ? undefined : await ownership.claim(given)
  return foreign ?? relayReply(exchange, binding, call, admission, reply)
}

function asksOf({ intent, items, arguments: args }: McpCall, server: Party): Ask[] {
  return items.map((item) => {
    const reread = (party: Party) => {
      const skill = idOf(item, party)
      return { skill, inputs: pickInputs(skillsNeeded(party, skill), args) }
    }
    return { intent, target: server.name, reread, ...reread(server) }
  })
}

function idOf({ kind, name }: Item, server: Party): string {
  if (kind === 'tool') return toolId(name)
  if (kind === 'prompt') return PROMPT + name
  return kind === 'resource' ? resourceId(server, name) : (findTemplate(server.skills.values(), name)?.id ?? UNLISTED)
}

/** The server's own id for the event that the caller resumes from. */
function resumption({ wire, parts }: Exchange, server: string, session: string | undefined) {
  const sealed = wire.header('last-event-id')
  if (sealed === undefined || session === undefined || wire.method !== 'GET') return undefined
  const id = parts.keys.current.open<string>(eventBinding(server, session), sealed)
  return id ?? malformed('envelope', 'Last-Event-ID is not from this session.')
}
