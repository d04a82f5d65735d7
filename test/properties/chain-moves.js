import { difference, ownerOf, owns, pathOf, personOf } from './chain-model.js'
import { CALLS, FIRST_CALLERS, SERVERS, SUBJECTS } from './chain-network.js'

/** Mulberry32, with the ways to choose that the moves need. */
export function seeded(seed) {
  let state = seed
  function next() {
    state = (state + 0x6d2b79f5) | 0
    let mixed = Math.imul(state ^ (state >>> 15), state | 1)
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61)
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32
  }
  const pick = (items) => items[Math.floor(next() * items.length)]
  const weighted = (weights) => pick(Object.entries(weights).flatMap(([key, weight]) => Array(weight).fill(key)))
  return {
    pick,
    weighted,
    chance: (probability) => next() < probability,
    /** Picks a group by its weight and then a member, so that the rare kinds get their turn. */
    grouped(items, groupOf, weights) {
      const groups = new Map()
      for (const item of items) {
        const group = groupOf(item)
        if (!groups.has(group)) groups.set(group, [])
        groups.get(group).push(item)
      }
      const present = [...groups.keys()].map((group) => [group, weights[group] ?? 1])
      return pick(groups.get(weighted(Object.fromEntries(present))) ?? [])
    },
  }
}

const OPERATIONS = { send: 9, 'follow-up': 4, get: 4, subscribe: 2, cancel: 2, list: 3, mcp: 6 }
const ANSWERS = {
  WORKING: 12,
  INPUT_REQUIRED: 3,
  COMPLETED: 2,
  FAILED: 1,
  REJECTED: 1,
  CANCELED: 1,
  message: 2,
  error: 1,
}
const CONTEXT_NAMES = ['session-1', 'session-2']

/** Chooses calls. Blind choice would nearly always name a stranger's task, so it prefers own ones and near misses. */
export function movesOf(random, model) {
  const { pick, weighted, chance, grouped } = random
  const targetsOf = (caller) => CALLS[caller.agent].filter((to) => !pathOf(caller).some(({ agent }) => agent === to))
  const holderOf = (ticket) => ({ agent: ticket.agent, subject: chance(0.05) ? 'pod-2' : 'pod-1', ticket })

  function anyCaller() {
    const tickets = model.tickets.filter(({ agent }) => CALLS[agent].length > 0 || chance(0.1))
    const standingOf = (ticket) => model.standing(ticket)
    const standing = grouped(tickets.map(standingOf), String, { live: 9, ended: 5, withdrawn: 6, revoked: 3 })
    const kindOf = (ticket) => `${model.causeOf(ticket)} ${ticket.work.reached.size > 0} ${ticket.wasWithdrawn}`
    const candidates = tickets.filter((ticket) => standingOf(ticket) === standing)
    // Live ones are mostly picked evenly, so that new work goes on to delegate.
    const ticket = standing === 'live' && chance(0.7) ? pick(candidates) : grouped(candidates, kindOf, {})
    if (ticket && chance(0.8)) return holderOf(ticket)
    const agent = chance(0.8) ? FIRST_CALLERS[0] : FIRST_CALLERS[1]
    // One person's tokens differ, as they do when an administrator changes a group.
    return { agent, subject: pick([SUBJECTS[0], ...SUBJECTS]), groups: chance(0.5) ? ['staff', 'payers'] : ['staff'] }
  }

  function taskFor(caller, targets) {
    if (chance(0.03)) return { target: pick(targets), id: 'no-such-task' }
    const owner = ownerOf(caller)
    const kindOf = (task) => {
      if (!owns(caller, task)) return difference(task.owner, owner)
      if (caller.ticket?.work.reached.has(task)) return 'reached'
      if (task.chain.revoked) return 'revoked'
      return task.reached.size > 0 ? 'own with tasks' : 'own'
    }
    const tasks = model.tasks.filter(({ target }) => targets.includes(target))
    const own = caller.ticket && model.standing(caller.ticket) !== 'live' ? 10 : 3
    return grouped(tasks, kindOf, { reached: 10, own, 'own with tasks': 5, revoked: 3, tenants: 3, origin: 2 })
  }

  function mcpCall(caller) {
    const target = chance(0.75) ? Object.keys(SERVERS)[0] : Object.keys(SERVERS)[1]
    const owner = ownerOf(caller)
    const kindOf = (session) => {
      if (session.opener !== owner.caller) return 'foreign'
      return session.owner ? (difference(session.owner, owner) ?? 'own') : 'untied'
    }
    const sessions = model.sessions.filter((session) => session.target === target)
    const session = grouped(sessions, kindOf, { own: 3, untied: 3, tenants: 4, origin: 3 })
    const opens = !session || chance(kindOf(session) === 'foreign' ? 0.7 : 0.15)
    if (!opens && chance(0.8)) return { operation: 'tools/call', caller, target, session }
    // These need no ticket, and nothing is promised of one that is no longer live.
    const shown = caller.ticket && model.standing(caller.ticket) === 'live' && chance(0.6)
    const call = { caller: shown ? caller : { ...caller, ticket: undefined }, target }
    return opens ? { ...call, operation: 'initialize' } : { ...call, operation: 'tools/list', session }
  }

  function call(caller) {
    const targets = targetsOf(caller)
    const windsDown = caller.ticket?.work.reached.size > 0 && model.standing(caller.ticket) !== 'live'
    const operation = weighted(windsDown ? { ...OPERATIONS, get: 8, subscribe: 4, cancel: 10 } : OPERATIONS)
    if (operation === 'mcp' || targets.length === 0) return mcpCall(caller)
    if (operation === 'list') {
      return { operation, caller, target: pick(targets), context: chance(0.3) ? pick(CONTEXT_NAMES) : undefined }
    }
    const task = operation === 'send' ? undefined : taskFor(caller, targets)
    const message = { answer: weighted(ANSWERS), streams: chance(0.25), delegates: chance(0.25) }
    if (task) {
      const agentsPart = { refuses: chance(0.4), endsWith: chance(0.4) ? pick(['COMPLETED', 'FAILED']) : undefined }
      return { operation, caller, target: task.target, task, ...(operation === 'follow-up' ? message : agentsPart) }
    }

    const target = pick(targets)
    const send = { operation: 'send', caller, target, skill: chance(0.2) ? 'linger' : 'work', ...message }
    if (caller.ticket && chance(0.05)) {
      const ticket = chance(0.5) ? pick(model.tickets.filter(({ agent }) => agent !== caller.agent)) : undefined
      return { ...send, caller: { ...caller, ticket } }
    }
    const contexts = { none: () => undefined, name: () => pick(CONTEXT_NAMES) }
    // The agent's own id for a context, which may have leaked from someone else's.
    contexts.id = () => taskFor(caller, [target])?.contextId
    const context = contexts[weighted({ none: 2, name: 3, id: 1 })]()
    return { ...send, context, reference: chance(0.1) ? taskFor(caller, [target]) : undefined }
  }

  const busyTickets = () => model.tickets.filter((one) => model.standing(one) === 'live' && one.work.reached.size > 0)

  return {
    call: (ticket) => call(ticket ? holderOf(ticket) : anyCaller()),
    chains: (count) => [...new Set(Array.from({ length: count }, () => pick(busyTickets()).chain))],
    /** For each way to withdraw a link, one that live work came through. They lead to different agents. */
    links(ways) {
      const [links, chosen] = [[], []]
      const needs = {
        mayCall: (caller) => caller.ticket !== undefined,
        subject: (caller) => personOf(caller) !== undefined,
        payers: (caller) => !personOf(caller)?.groups.includes('payers'),
      }
      for (const by of ways) {
        const fits = ({ agent, caller }) =>
          CALLS[agent].length > 0 && (needs[by]?.(caller) ?? true) && !links.some(({ to }) => to === agent)
        // One link above another would hide it.
        const isAbove = (one, other) => pathOf(other.caller).some(({ agent }) => agent === one.agent)
        const isApart = (one) => !chosen.some((other) => isAbove(one, other) || isAbove(other, one))
        const candidates = model.tickets.filter((one) => model.standing(one) === 'live' && fits(one))
        const ticket = pick(candidates.some(isApart) ? candidates.filter(isApart) : candidates)
        chosen.push(ticket)
        links.push({ by, from: ticket.caller.agent, to: ticket.agent, person: personOf(ticket.caller)?.subject })
      }
      return links
    },
  }
}
