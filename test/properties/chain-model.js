import { FIRST_CALLERS, SERVERS, SKILLS, WEB_APP } from './chain-network.js'

// What the documents promise about chains, as a graph of plain objects. It shares no code with the gateway.
//
//   caller   { agent, subject, groups?, ticket? }
//   ticket   { agent, caller, chain, work, skill, answered?, expired? }: what `agent` got with a call from `caller`
//   work     { owner, chain, skill, startedWith, reached, id?, finished?, cancelled? }: a task, once it has an `id`
//   session  { opener, owner? }
//
// A verdict is `{ outcome, why }`. The outcome is "allowed" or a reason, and `why` only serves the tally.

const verdict = (outcome, why) => ({ outcome, why })
const principalOf = ({ agent, subject }) => `${agent} as ${subject}`

/** Every caller on the path, first to last. */
export const pathOf = (caller) => [...(caller.ticket ? pathOf(caller.ticket.caller) : []), caller]

/** The first caller, if that is a person. Their groups are those of the token that began this path. */
export const personOf = (caller) => [pathOf(caller)[0]].find(({ agent }) => agent === WEB_APP)

export function ownerOf(caller) {
  const path = pathOf(caller)
  const tenants = new Set(path.map(({ agent }) => agent.split('/')[0]))
  return { caller: principalOf(caller), origin: principalOf(path[0]), tenants: [...tenants].sort().join() }
}

/** The first part in which two owners differ, if any. */
export const difference = (one, other) => ['caller', 'origin', 'tenants'].find((part) => one[part] !== other[part])

export const owns = (caller, task) => task.owner !== undefined && !difference(task.owner, ownerOf(caller))

/** A ticket is beneath its task, beneath whatever started that task, and beneath whatever sent its message. */
function isCancelled(ticket) {
  if (!ticket) return false
  return ticket.work.cancelled || isCancelled(ticket.caller.ticket) || isCancelled(ticket.work.startedWith)
}

function isRevoked(ticket) {
  if (!ticket) return false
  const { chain, work, caller } = ticket
  return chain.revoked || work.chain.revoked || isRevoked(caller.ticket) || isRevoked(work.startedWith)
}

function endOf(ticket) {
  if (isCancelled(ticket)) return ticket.work.cancelled ? 'cancelled' : 'cancelled above'
  if (SKILLS[ticket.skill].outlivesTask) return undefined
  if (ticket.work.finished) return `finished in ${ticket.work.finished}`
  return ticket.answered && `answered with ${ticket.answered}`
}

export class ChainModel {
  withdrawn = []
  tickets = []
  tasks = []
  sessions = []
  #revokedPeople = new Set()

  /** The refusal of one call by the rules alone. */
  #linkRefusal(caller, target) {
    const names = pathOf(caller).map(({ agent }) => agent)
    const person = personOf(caller)
    const hits = (by, callers) =>
      this.withdrawn.find((link) => link.by === by && link.to === target && callers.includes(link.from))
    if (hits('deny', names)) return verdict('denied', 'deny')
    if (person && hits('subject', names)?.person === person.subject) return verdict('denied', 'subject')
    if (hits('payers', [caller.agent]) && !person?.groups.includes('payers')) return verdict('not_allowed', 'payers')
    if (hits('allow', [caller.agent])) return verdict('not_allowed', 'allow')
    if (hits('mayCall', [caller.agent])) return verdict('not_delegable', 'mayCall')
    if (hits('never', names)) return verdict('denied', 'never')
  }

  #earlierRefusal(ticket) {
    if (!ticket) return undefined
    return this.#earlierRefusal(ticket.caller.ticket) ?? this.#linkRefusal(ticket.caller, ticket.agent)
  }

  standing(ticket) {
    if (ticket.expired) return 'expired'
    if (isRevoked(ticket)) return 'revoked'
    if (endOf(ticket)) return 'ended'
    return this.#earlierRefusal(ticket) ? 'withdrawn' : 'live'
  }

  /** What ended or withdrew a ticket. */
  causeOf(ticket) {
    return endOf(ticket) ?? this.#earlierRefusal(ticket)?.why
  }

  /** `task` is the one that the call acts on, and `reference` one that it only names. A missing one has no owner. */
  judge({ operation, caller, target, task, reference, session }) {
    const { ticket } = caller
    const stolen = ticket !== undefined && ticket.agent !== caller.agent
    const direct = this.#linkRefusal(stolen ? { ...caller, ticket: undefined } : caller, target)
    if (['deny', 'subject'].includes(direct?.why)) return verdict('denied', `this link: ${direct.why}`)
    if (stolen) return verdict('chain_invalid', "another agent's ticket")

    const windsDown = ['get', 'subscribe', 'cancel'].includes(operation)
    if (ticket?.expired && !windsDown) return verdict('chain_invalid', 'not from a send')
    const isOwn = task !== undefined && owns(caller, task)
    const excused = windsDown && (!isOwn || ticket?.work.reached.has(task))

    if (isRevoked(ticket) && !(excused && operation === 'cancel'))
      return verdict('revoked', ticket.chain.revoked === 'person' ? 'the person' : 'the ticket')
    if (
      isOwn &&
      (task.chain.revoked || isRevoked(task.startedWith)) &&
      ['follow-up', 'subscribe'].includes(operation)
    ) {
      return verdict('revoked', 'the task')
    }
    const end = ticket && endOf(ticket)
    if (end && !excused) return verdict('chain_ended', end)
    if (!ticket && !FIRST_CALLERS.includes(caller.agent) && !['initialize', 'tools/list'].includes(operation)) {
      return verdict('chain_required', 'no ticket')
    }

    for (const named of [task, reference]) {
      if (!named || owns(caller, named)) continue
      return verdict(
        'task_not_found',
        named.owner ? `task of other ${difference(named.owner, ownerOf(caller))}` : 'missing',
      )
    }
    if (session && session.opener !== principalOf(caller)) return verdict('task_not_found', 'session of other opener')
    const otherPart = session?.owner && ties(operation, caller) && difference(session.owner, ownerOf(caller))
    if (otherPart && !SERVERS[target].sharedSessions) return verdict('task_not_found', `session of other ${otherPart}`)

    const earlier = this.#earlierRefusal(ticket)
    if (earlier && !excused) return verdict(earlier.outcome, `earlier link: ${earlier.why}`)
    if (direct) return verdict(direct.outcome, `this link: ${direct.why}`)

    if (otherPart) return verdict('allowed', 'shared session')
    if (!ticket) return verdict('allowed', task?.chain.revoked ? 'revoked task' : 'no ticket')
    if (isRevoked(ticket)) return verdict('allowed', 'revoked ticket')
    if (end || earlier) return verdict('allowed', end ? 'ended ticket' : 'withdrawn link')
    if (ticket.work.finished || ticket.answered) return verdict('allowed', 'outlives its task')
    if (ticket.chain.afterRevocation) return verdict('allowed', "a revoked person's later chain")
    return verdict('allowed', ticket.wasWithdrawn ? 'restored link' : 'live ticket')
  }

  /** An allowed send has reached its agent. Gives the ticket that came with it. */
  send({ caller, target, task, skill }) {
    const chain = caller.ticket?.chain ?? task?.chain ?? this.#newChain(personOf(caller)?.subject)
    const work = task ?? {
      target,
      owner: ownerOf(caller),
      chain,
      skill,
      startedWith: caller.ticket,
      reached: new Set(),
    }
    caller.ticket?.work.reached.add(work)
    return this.#issue({ agent: target, caller, chain, work, skill: work.skill })
  }

  /** An allowed cancel has reached its agent. Gives the ticket with which that may cancel what it delegated. */
  cancel({ caller, target, task }) {
    task.cancelled = true
    const chain = caller.ticket?.chain ?? task.chain
    return this.#issue({ agent: target, caller, chain, work: task, skill: task.skill, expired: true })
  }

  #newChain(person) {
    return { person, afterRevocation: this.#revokedPeople.has(person) }
  }

  revokePerson(person) {
    this.#revokedPeople.add(person)
    for (const { chain } of this.tickets) if (chain.person === person) chain.revoked ??= 'person'
  }

  /** What an agent or server is told of the person behind a call. */
  told(caller) {
    const person = personOf(caller)
    const isListed = this.withdrawn.some((link) => link.by === 'subject' && link.person === person?.subject)
    const people = [isListed && 'listed', person?.groups.includes('payers') && 'payers'].filter(Boolean)
    return person ? { sub: person.subject, people } : {}
  }

  #issue(ticket) {
    this.tickets.push(Object.assign(ticket, { name: `ticket-${this.tickets.length + 1}` }))
    return ticket
  }

  /** A task has passed through the gateway, in a `place` such as a list. */
  see(task, state, place) {
    if (['COMPLETED', 'FAILED', 'REJECTED', 'CANCELED'].includes(state)) task.finished ??= place
  }

  /** An allowed MCP call. Gives its session, which a handshake opens. */
  useSession({ operation, caller, target, session }) {
    if (!session) this.sessions.push({ target, opener: principalOf(caller) })
    const used = session ?? this.sessions.at(-1)
    if (ties(operation, caller)) used.owner ??= ownerOf(caller)
    return used
  }

  withdraw(links) {
    for (const ticket of this.tickets) if (this.standing(ticket) === 'withdrawn') ticket.wasWithdrawn = true
    this.withdrawn = links
  }
}

const ties = (operation, caller) => operation === 'tools/call' || caller.ticket !== undefined
