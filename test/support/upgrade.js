import { randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { ann, bob, buyer, ORDERS, orders, PAYMENTS, policy, STOCK } from '../fixtures/format-1/deployment.js'
import { message, stateOf } from './messages.js'
import { PuppetWorld } from './puppet-world.js'

export const fixture = (file) => fileURLToPath(new URL(`../fixtures/format-1/${file}`, import.meta.url))

export const readLines = (path) =>
  readFileSync(path, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))

const { tasks, sessions, agents } = JSON.parse(readFileSync(fixture('ids.json'), 'utf8'))
const contextOf = (agent, id) => agents[agent].find((task) => task.id === id).contextId

function recordsIn(path) {
  const keyOf = ({ kind, agent, id, flag }) => flag ?? `${kind} ${agent} ${id}`
  const records = readLines(path).slice(1, -1)
  return records.sort((one, other) => keyOf(one).localeCompare(keyOf(other)))
}

async function run(world, ...args) {
  const { code, output } = await world.run(...args)
  expect(code, output).toBe(0)
  return output
}

async function exported(world) {
  const path = world.path(`${randomUUID()}.jsonl`)
  await run(world, 'store', 'export', '--out', path)
  return path
}

/** Calls that say what should come of them. Without a `reason` they must be allowed. */
function callsTo(world) {
  async function gives(reason, call) {
    const before = world.callCount()
    const reply = await call()
    expect(reply.reason, reply.text).toBe(reason)
    if (reason) expect(world.callCount(), 'calls that reached an agent').toBe(before)
    else expect(reply.result, reply.text).toBeDefined()
    return reply.result
  }
  const a2a = (caller, target, method, params, reason) => gives(reason, () => world.a2a(caller, target, method, params))

  /** Gives the `task`, and the `message` and `ticket` that the agent got. */
  async function send(caller, target, { skill, ...fields }, reason) {
    const params = { message: message(skill, { text: 'INPUT_REQUIRED', ...fields }) }
    const result = await a2a(caller, target, 'SendMessage', params, reason)
    if (reason) return undefined
    const received = world.puppets[target].calls.at(-1)
    return { task: result.task, message: received.params.message, ticket: received.ticket }
  }

  return {
    a2a,
    send,
    /** The orders agent, on a new chain of this first caller. */
    ordersFor: async (caller) => orders((await send(caller, ORDERS, { skill: 'order', data: { amount: 1 } })).ticket),
    charge: (ticket, reason) => send(orders(ticket), PAYMENTS, { skill: 'charge', data: { amount: 1 } }, reason),
    list: async (caller, target) => (await a2a(caller, target, 'ListTasks', {})).tasks.map(({ id }) => id).sort(),
    use: (caller, session, reason) =>
      gives(reason, () => world.mcp(caller, STOCK, 'tools/call', { session, tool: 'count' })),
  }
}

/**
 * What must hold for each kind of store after an upgrade from format 1.
 *
 *   store()          the settings of a new, empty store
 *   install(world)   puts the released store's data into it
 *   formatOf(world)  the format that it is marked with
 *   exportFile       the released export of that data
 */
export function upgradeContract({ store, install, formatOf, exportFile }) {
  const released = recordsIn(fixture(exportFile))

  /** The agents hold the tasks that they held under the released gateway. */
  async function createWorld(held = agents) {
    const settings = store()
    const world = Object.assign(await PuppetWorld.create({ policy, store: settings }), { store: settings })
    for (const [name, all] of Object.entries(held)) {
      for (const task of all) world.puppets[name].tasks.set(task.id, { ...task })
    }
    // Their numbering of contexts goes on, too.
    world.puppets[ORDERS].contexts = 100
    world.puppets[PAYMENTS].contexts = 100
    return world
  }

  const sources = [
    { name: 'a store of format 1', fill: install },
    { name: 'an import of format 1', fill: (world) => run(world, 'store', 'import', fixture(exportFile)) },
  ]

  test('people keep their tasks when their web app gets forPeople, and their revocation reaches those', async () => {
    const world = await createWorld()
    onTestFinished(() => world.stop())
    const edited = structuredClone(policy)
    edited.agents[ann.agent].identity.oauth.forPeople = true
    world.write('policy.yaml', edited)
    await install(world)
    await world.serve()
    const calls = callsTo(world)
    expect(await calls.list(ann, ORDERS)).toEqual([tasks.ann, tasks.annCompleted])
    await calls.a2a(bob, ORDERS, 'GetTask', { id: tasks.ann }, 'task_not_found')

    await run(world, 'revoke', '--person', ann.subject)
    await calls.send(ann, ORDERS, { taskId: tasks.ann, data: { amount: 1 } }, 'revoked')
    for (const [name, caller] of Object.entries({ bob, buyer }))
      await calls.send(caller, ORDERS, { taskId: tasks[name], data: { amount: 1 } })
  })

  // The tests of one deployment go in order: those that change its tasks come last.
  describe.each(sources)('$name', ({ fill }) => {
    let world
    let calls
    beforeAll(async () => {
      world = await createWorld()
      calls = callsTo(world)
      await fill(world)
      await world.serve()
    })
    afterAll(() => world.stop())

    test('has every record', async () => {
      expect(new Set(released.map(({ kind }) => kind))).toEqual(new Set(['task', 'context', 'session', 'session-use']))
      expect(recordsIn(await exported(world))).toEqual(released)
    })

    test('shows first callers their own tasks, under their own names for the contexts', async () => {
      expect(await calls.list(ann, ORDERS)).toEqual([tasks.ann, tasks.annCompleted])
      expect(await calls.list(bob, ORDERS)).toEqual([tasks.bob])
      expect(await calls.list(buyer, ORDERS)).toEqual([tasks.buyer])
      for (const [name, caller] of Object.entries({ ann, bob, buyer })) {
        const id = tasks[name]
        expect(await calls.a2a(caller, ORDERS, 'GetTask', { id })).toMatchObject({ id, contextId: 'session-1' })
      }
    })

    test("shows a delegated caller the tasks of its chain's first caller", async () => {
      for (const [caller, id] of [
        [ann, tasks.forAnn],
        [buyer, tasks.forBuyer],
        // Format 1 did not record the first caller's subject, and a record keeps its owner.
        [bob, tasks.forAnn],
      ]) {
        const delegate = await calls.ordersFor(caller)
        expect(await calls.list(delegate, PAYMENTS)).toEqual([id])
        expect(await calls.a2a(delegate, PAYMENTS, 'GetTask', { id })).toMatchObject({ id, contextId: 'session-1' })
      }
    })

    test('keeps everyone else from them', async () => {
      const strangers = [
        [bob, ORDERS, tasks.ann],
        [buyer, ORDERS, tasks.ann],
        [await calls.ordersFor(buyer), PAYMENTS, tasks.forAnn],
        [await calls.ordersFor(ann), PAYMENTS, tasks.forBuyer],
        [{ ...(await calls.ordersFor(ann)), subject: 'other' }, PAYMENTS, tasks.forAnn],
      ]
      for (const [caller, target, id] of strangers) {
        for (const method of ['GetTask', 'SubscribeToTask', 'CancelTask']) {
          await calls.a2a(caller, target, method, { id }, 'task_not_found')
        }
        await calls.send(caller, target, { taskId: id, data: { amount: 1 } }, 'task_not_found')
      }
    })

    test("gives a first caller's named context the private id that it had", async () => {
      for (const [name, caller] of Object.entries({ ann, bob, buyer })) {
        const sent = await calls.send(caller, ORDERS, { skill: 'order', data: { amount: 1 }, contextId: 'session-1' })
        expect(sent.message.contextId).toBe(contextOf(ORDERS, tasks[name]))
        expect(sent.task.contextId).toBe('session-1')
      }
    })

    test('takes follow-ups with the stored context, skill and inputs', async () => {
      for (const [caller, target, taskId, skillId] of [
        [ann, ORDERS, tasks.ann, 'order'],
        [await calls.ordersFor(ann), PAYMENTS, tasks.forAnn, 'charge'],
      ]) {
        const sent = await calls.send(caller, target, { taskId, contextId: 'session-1' })
        expect(sent.message).toMatchObject({ contextId: contextOf(target, taskId), metadata: { skillId } })
        expect(sent.task).toMatchObject({ id: taskId, contextId: 'session-1' })
        // Only the stored amount of 5000 asks for a scope.
        await calls.send({ ...caller, scopes: [] }, target, { taskId }, 'missing_scope')
      }
    })

    test('keeps sessions for those who had them', async () => {
      const [forAnn, forBob, forBuyer] = [
        await calls.ordersFor(ann),
        await calls.ordersFor(bob),
        await calls.ordersFor(buyer),
      ]
      await calls.use(ann, sessions.ann)
      for (const stranger of [bob, buyer, forAnn]) await calls.use(stranger, sessions.ann, 'task_not_found')
      await calls.use(forAnn, sessions.forAnn)
      for (const stranger of [ann, forBuyer]) await calls.use(stranger, sessions.forAnn, 'task_not_found')
      // One that was never used is tied by today's rules.
      await calls.use(forBob, sessions.unused)
      await calls.use(forAnn, sessions.unused, 'task_not_found')
    })

    test("ends a follow-up's ticket when the old task completes", async () => {
      const { ticket } = await calls.send(bob, ORDERS, { taskId: tasks.bob })
      await calls.charge(ticket)
      world.puppets[ORDERS].tasks.get(tasks.bob).state = 'COMPLETED'
      await calls.a2a(bob, ORDERS, 'GetTask', { id: tasks.bob })
      await calls.charge(ticket, 'chain_ended')
    })

    test("lets owners cancel, which ends a follow-up's ticket", async () => {
      const { ticket } = await calls.send(ann, ORDERS, { taskId: tasks.ann })
      expect(stateOf(await calls.a2a(orders(ticket), PAYMENTS, 'CancelTask', { id: tasks.forAnn }))).toBe('CANCELED')
      expect(stateOf(await calls.a2a(ann, ORDERS, 'CancelTask', { id: tasks.ann }))).toBe('CANCELED')
      await calls.charge(ticket, 'chain_ended')
    })

    test("revokes an old task through its follow-up's chain", async () => {
      const followUp = (reason) => calls.send(buyer, ORDERS, { taskId: tasks.buyer }, reason)
      const [first, second] = [await followUp(), await followUp()]
      const { chainId } = first.message.metadata.hopward
      expect(second.message.metadata.hopward.chainId).toBe(chainId)

      await run(world, 'revoke', '--chain', chainId)
      for (const { ticket } of [first, second]) await calls.charge(ticket, 'revoked')
      await followUp('revoked')
      await calls.a2a(buyer, ORDERS, 'GetTask', { id: tasks.buyer })
      await calls.charge((await calls.ordersFor(buyer)).ticket)
    })
  })

  async function installedWorld() {
    const world = await createWorld()
    onTestFinished(() => world.stop())
    await install(world)
    return world
  }

  test('an export leaves format 1 for the release that may still use it, and serving moves it to 2', async () => {
    const world = await installedWorld()
    expect(recordsIn(await exported(world))).toEqual(released)
    expect(await formatOf(world)).toBe(1)
    await world.serve()
    await world.halt()
    expect(await formatOf(world)).toBe(2)
  })

  test('an export of format 2 carries ends and revocations to a new store', async () => {
    const old = await installedWorld()
    await old.serve()
    const before = callsTo(old)
    const order = (text) => before.send(ann, ORDERS, { skill: 'order', data: { amount: 1 }, text })
    const [live, completed, revoked] = [await order('WORKING'), await order('COMPLETED'), await order('WORKING')]
    const cancelled = await before.send(bob, ORDERS, { taskId: tasks.bob })
    await before.a2a(bob, ORDERS, 'CancelTask', { id: tasks.bob })
    await run(old, 'revoke', '--chain', revoked.message.metadata.hopward.chainId)
    const file = await exported(old)
    expect(readLines(file)[0]).toEqual({ hopwardStore: 2 })

    const fresh = await createWorld({ [ORDERS]: [...old.puppets[ORDERS].tasks.values()], [PAYMENTS]: agents[PAYMENTS] })
    onTestFinished(() => fresh.stop())
    fresh.write('keys.json', JSON.parse(readFileSync(old.path('keys.json'), 'utf8')))
    await run(fresh, 'store', 'import', file)
    await fresh.serve()
    const after = callsTo(fresh)
    await after.charge(live.ticket)
    for (const { ticket } of [completed, cancelled]) await after.charge(ticket, 'chain_ended')
    await after.charge(revoked.ticket, 'revoked')
    await after.send(ann, ORDERS, { taskId: revoked.task.id }, 'revoked')
  })
}
