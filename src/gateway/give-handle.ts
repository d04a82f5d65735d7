import { Handles } from '../chain/handles.js'
import { openTicket, sealTicket, sendOf, type TracedTicket } from '../chain/ticket.js'
import { tenantOf } from '../core/names.js'
import type { Exchange } from '../protocols/protocol.js'
import { StoreError } from '../store/store.js'
import type { Permitted } from './request.js'
import type { Services } from './services.js'

export type GivenHandle = { readonly handle: string } & Pick<Exchange, 'onJoin'>

/** Stores the ticket of a call to an agent that has an outbound entry, before the agent can ask for it. */
export async function giveHandle(services: Services, request: Permitted, ticket: TracedTicket): Promise<GivenHandle> {
  const { upstream, permit, known, snapshot } = request
  const { task } = permit.call
  const agent = upstream.name
  const handles = new Handles(services.store, agent)
  const seal = (one: TracedTicket) => sealTicket(services.keys.current, agent, one, known.now)
  const group = `handles ${agent} ${known.caller} ${tenantOf(ticket.origin.agent)}`
  const quota = { group, limit: snapshot.config.limits.maxHandles }
  const sealed = seal(ticket)

  if (permit.allows[0].facts.intent !== 'work') {
    if (!task) return { handle: await handles.brief(sealed, quota) }
    const opens = (text: string) => openTicket(services.keys.current, agent, text) !== undefined
    // A store that cannot write must not stop a poll.
    await handles.keep(task.work[0], sealed, quota, opens).catch((error: unknown) => {
      if (!(error instanceof StoreError)) throw error
    })
    return { handle: handles.of(task.work[0]) }
  }

  const send = sendOf(ticket)
  if (task) {
    await handles.followUp(task, { sealed, send }, ticket.expiresAt, quota)
    return { handle: handles.of(task.work[0]) }
  }
  await handles.begin({ sealed, send }, ticket.expiresAt, quota)
  return {
    handle: handles.of(send),
    onJoin(taskWork) {
      // It names the task as a follow-up's ticket does, or it could not wind up what the earlier sends started.
      const links = ticket.links.map((link) => (link.work.includes(send) ? { ...link, work: [taskWork, send] } : link))
      return handles.join(taskWork, { sealed: seal({ ...ticket, links }), send }, ticket.expiresAt, quota)
    },
  }
}
