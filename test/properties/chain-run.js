import { decodeJwt } from 'jose'
import { expect } from 'vitest'
import { message, stateOf } from '../support/messages.js'
import { TERMINAL } from '../support/puppets.js'
import { ChainModel, ownerOf, owns, pathOf } from './chain-model.js'
import { movesOf, seeded } from './chain-moves.js'
import { policyWithout, TOOL } from './chain-network.js'

const METHODS = { get: 'GetTask', subscribe: 'SubscribeToTask', cancel: 'CancelTask' }

/** Plays one history on a deployment and on the model, and compares them after every call. */
export class ChainRun {
  /** How often each outcome came about, by its operation and by its cause. */
  tally = {}
  #model = new ChainModel()
  #history = []
  /** By agent and the agent's id, a context's owner and that owner's name for it. */
  #contexts = new Map()
  #world
  #random
  #moves

  constructor(world, seed) {
    this.#world = world
    this.#random = seeded(seed)
    this.#moves = movesOf(this.#random, this.#model)
  }

  async calls(count) {
    for (let made = 0; made < count; made++) {
      if (this.#random.chance(0.05)) await this.#finishUnseen()
      await this.#play(this.#moves.call())
    }
  }

  async revoke(count) {
    const chains = this.#moves.chains(count)
    const { code, output } = await this.#world.run('revoke', ...chains.flatMap(({ id }) => ['--chain', id]))
    expect(code, output).toBe(0)
    for (const chain of chains) chain.revoked = true
    const tickets = this.#model.tickets.filter(({ chain }) => chains.includes(chain))
    this.#history.push(`* revoke the chains of ${tickets.map(({ name }) => name).join(' ')}`)
  }

  async revokePerson(person) {
    const { code, output } = await this.#world.run('revoke', '--person', person)
    expect(code, output).toBe(0)
    this.#model.revokePerson(person)
    this.#history.push(`* revoke ${person}`)
  }

  /** Withdraws one link in each of these ways, and restores all others. */
  async reload(...ways) {
    const links = this.#moves.links(ways)
    const counts = () =>
      Promise.all(this.#world.gateways.map((gateway) => gateway.metric('hopward_reloads_total', { what: 'policy' })))
    const before = await counts()
    this.#world.write('policy.yaml', policyWithout(links))
    await expect.poll(async () => (await counts()).every((count, at) => count > before[at])).toBe(true)
    this.#model.withdraw(links)
    this.#history.push(`* reload without ${JSON.stringify(links)}`)
    // Left to chance, a link that few tickets came through might never be tried.
    for (const { by } of links) {
      const isHit = (one) => this.#model.standing(one) === 'withdrawn' && this.#model.causeOf(one) === by
      for (let made = 0; made < 10; made++)
        await this.#play(this.#moves.call(this.#random.pick(this.#model.tickets.filter(isHit))))
    }
  }

  async restart() {
    await this.#world.serve()
    this.#history.push('* restart')
  }

  /** The gateway learns of this end only when the task next passes through it. */
  async #finishUnseen() {
    const ticket = this.#random.pick(this.#model.tickets.filter((one) => this.#model.standing(one) === 'live'))
    const held = ticket && this.#held(ticket.work)
    if (!held || TERMINAL.includes(held.state)) return
    held.state = 'COMPLETED'
    this.#history.push(`${held.id} completes unseen`)
    if (this.#random.chance(0.5)) await this.#play({ operation: 'list', caller: ticket.caller, target: ticket.agent })
    await this.#play(this.#moves.call(ticket))
  }

  #held = (task) => this.#world.puppets[task.target].tasks.get(task.id)

  async #play(call) {
    const { operation, caller, target, task, session } = call
    const { outcome, why } = this.#model.judge(call)
    for (const key of [`${operation}: ${outcome}`, `${outcome} (${why})`]) this.tally[key] = (this.tally[key] ?? 0) + 1
    const { skill, answer, context, reference, refuses, endsWith } = call
    const details = JSON.stringify({ skill, answer, context, reference: reference?.id, refuses, endsWith })
    const words = [
      caller.agent,
      caller.subject,
      caller.groups,
      caller.ticket?.name,
      operation,
      (task ?? session)?.id ?? target,
    ]
    const line = this.#history.push(`${words.filter(Boolean).join(' ')} ${details}: ${outcome} (${why})`) - 1
    const note = (name) => {
      this.#history[line] += ` → ${name}`
    }
    try {
      if (outcome === 'allowed') return await this.#allowed(call, note)
      const before = this.#world.callCount()
      const reply = await this.#request(call)
      expect(reply.reason ?? 'allowed').toBe(outcome)
      expect(reply.results).toEqual([])
      expect(this.#world.callCount(), 'calls that reached an agent').toBe(before)
    } catch (error) {
      error.story ??= this.#story(call, line)
      throw error
    }
  }

  #request({ operation, caller, target, task, session, ...call }) {
    const world = this.#world
    const replica = this.#random.pick([0, 1]) % world.gateways.length
    const as = { ...caller, ticket: caller.ticket?.sealed, replica }
    if (operation === 'list') return world.a2a(as, target, 'ListTasks', { pageSize: 100, contextId: call.context })
    if (operation in METHODS) {
      Object.assign(world.puppets[target], { refusesCancels: call.refuses, endsStreamsWith: call.endsWith })
      return world.a2a(as, target, METHODS[operation], { id: task.id })
    }
    if (!call.answer) return world.mcp(as, target, operation, { session: session?.id, tool: TOOL })
    const ids = { taskId: task?.id, contextId: call.context, referenceTaskIds: call.reference && [call.reference.id] }
    const params = { message: message(call.skill, { text: call.answer, ...ids }) }
    return world.a2a(as, target, call.streams ? 'SendStreamingMessage' : 'SendMessage', params)
  }

  async #allowed(call, note) {
    if (call.answer) return this.#send(call, note)
    const { operation, target, task } = call
    const { calls } = this.#world.puppets[target]
    const before = calls.length
    const reply = await this.#request(call)
    expect(reply.reason ?? 'allowed').toBe('allowed')
    expect(calls.length, 'calls that reached the agent').toBeGreaterThan(before)
    this.#checkTold(call, calls.at(-1))

    if (operation === 'list') return this.#checkList(call, reply.result, note)
    if (operation === 'cancel') {
      note(Object.assign(this.#model.cancel(call), { sealed: calls.at(-1).ticket }).name)
      if (reply.result === undefined) return expect(reply.json.error.code).toBe(-32002)
    }
    if (task) return this.#checkShown(task, reply.results, operation === 'subscribe' ? 'an event' : 'a reply')
    expect(reply.result).toBeDefined()
    expect(calls.at(-1).session).toBe(call.session?.id)
    const session = this.#model.useSession(call)
    session.id ??= reply.headers['mcp-session-id']
    note(session.id)
  }

  async #send(call, note) {
    const puppet = this.#world.puppets[call.target]
    const arrival = new Promise((arrived) => {
      puppet.beforeAnswer = () => new Promise(arrived)
    })
    const replying = this.#request(call)
    const answer = await Promise.race([arrival, replying])
    puppet.beforeAnswer = undefined
    expect(typeof answer === 'function' ? 'allowed' : (answer.reason ?? answer.text)).toBe('allowed')

    const { params, ticket: sealed } = puppet.calls.at(-1)
    const ticket = Object.assign(this.#model.send(call), { sealed })
    note(ticket.name)
    this.#checkTold(call, puppet.calls.at(-1))
    this.#checkChain(ticket.chain, params.message.metadata.hopward.chainId)
    expect(params.message.metadata.skillId).toBe(ticket.skill)
    if (call.context) this.#checkContext(call, params.message.contextId)

    // Real agents delegate before they answer, when the gateway does not yet know their task.
    if (call.delegates) for (let made = 0; made < 2; made++) await this.#play(this.#moves.call(ticket))

    const fails = call.answer === 'error' || (call.task && TERMINAL.includes(this.#held(call.task).state))
    answer()
    const reply = await replying
    expect(reply.reason ?? 'allowed').toBe('allowed')
    if (fails || call.answer === 'message') {
      ticket.answered = fails ? 'an error' : 'a message'
      note(ticket.answered)
      return expect(reply.text).toContain(fails ? '-32004' : 'ROLE_AGENT')
    }
    const { work } = ticket
    if (!call.task) {
      const { id, contextId } = [...puppet.tasks.values()].at(-1)
      this.#model.tasks.push(Object.assign(work, { id, contextId }))
      if (!call.context) this.#contexts.set(`${call.target} ${contextId}`, { owner: work.owner, name: contextId })
      note(id)
    }
    this.#checkShown(work, reply.results, call.streams ? 'an event' : 'a reply', call.context)
  }

  #checkTold({ caller }, { identity }) {
    const { person, people } = decodeJwt(identity)
    expect({ sub: person?.sub, people }, 'the person').toEqual(this.#model.told(caller))
  }

  #checkChain(chain, id) {
    if (chain.id) return expect(id, "the chain's id").toBe(chain.id)
    expect(this.#model.tickets.some((ticket) => ticket.chain.id === id)).toBe(false)
    chain.id = id
  }

  /** The agent's id for the context that this caller means by a name, if it has one yet. */
  #contextId({ caller, target, context }) {
    const known = this.#contexts.get(`${target} ${context}`)
    if (known && owns(caller, known)) return context
    for (const [key, other] of this.#contexts) {
      const [agent, id] = key.split(' ')
      if (agent === target && other.name === context && owns(caller, other)) return id
    }
  }

  #checkContext(call, id) {
    const known = this.#contextId(call)
    if (known) return expect(id, 'a context that goes on').toBe(known)
    expect(id).not.toBe(call.context)
    expect(this.#contexts.get(`${call.target} ${id}`), 'an earlier use of a new context').toBeUndefined()
    this.#contexts.set(`${call.target} ${id}`, { owner: ownerOf(call.caller), name: call.context })
  }

  #checkShown(task, results, place, named) {
    const { state } = this.#held(task)
    const contextId = named ?? this.#contexts.get(`${task.target} ${task.contextId}`).name
    const shown = results.map((result) => result.task ?? result.statusUpdate ?? result)
    expect(shown.length).toBeGreaterThan(0)
    for (const one of shown) expect([one.id ?? one.taskId, one.contextId]).toEqual([task.id, contextId])
    expect(stateOf(shown.at(-1))).toBe(state)
    this.#model.see(task, state, place)
  }

  #checkList(call, page, note) {
    const inContext = (task) => !call.context || task.contextId === this.#contextId(call)
    const own = this.#model.tasks.filter((task) => task.target === call.target && owns(call.caller, task))
    const tasks = own.filter(inContext)
    const ids = (some) => some.map(({ id }) => id).sort()
    expect(ids(page.tasks)).toEqual(ids(tasks))
    expect(page.totalSize).toBe(tasks.length)
    for (const task of tasks) this.#checkShown(task, [page.tasks.find(({ id }) => id === task.id)], 'a list')
    note(ids(tasks).join(' '))
  }

  /** The lines of the history that bear on a call. */
  #story({ caller, task, session }, line) {
    const made = new Set()
    const follow = (ticket) => {
      if (!ticket || made.has(ticket)) return
      made.add(ticket)
      for (const above of [...pathOf(ticket.caller).map((one) => one.ticket), ticket.work.startedWith]) follow(above)
    }
    follow(caller.ticket)
    const ids = [task?.id, session?.id, ...[...made].flatMap(({ name, work }) => [`→ ${name}`, work.id])]
    const bears = (text) => text.startsWith('*') || ids.some((id) => id && `${text} `.includes(`${id} `))
    return this.#history.flatMap((text, at) => (at === line || bears(text) ? `${at}. ${text}` : [])).join('\n')
  }
}
