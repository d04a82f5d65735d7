import { randomUUID } from 'node:crypto'
import { expect, test } from 'vitest'
import { authorize } from '../../dist/chain/authorize.js'
import { Owner } from '../../dist/chain/owner.js'
import { Sessions } from '../../dist/chain/sessions.js'
import { shadowVerdict } from '../../dist/gateway/shadow.js'
import { V1 } from '../../dist/protocols/a2a/bindings/dialect-1.0.js'
import { Ownership } from '../../dist/protocols/a2a/ownership.js'
import { a2aProtocol } from '../../dist/protocols/a2a/protocol.js'
import { NOW, policyOf, scratch, verdict } from './support.js'

const { store } = scratch()
const ownerOf = (agent, ticket) => new Owner({ agent }, ticket)
const sendOf = ({ skill, inputs } = {}) => ({
  ticket: { chainId: randomUUID(), links: [{ skill, work: [randomUUID()] }], expiresAt: NOW },
  inputs: inputs?.[0],
})
const task = (id, contextId, more) => ({ kind: 'task', object: { id, contextId, ...more } })
const message = (object) => ({ kind: 'message', object })

/** A new agent, at which two callers each have a task and a context. Gives a fresh view for each call. */
async function agentWithTasks(pin = {}) {
  const target = { name: `a/${randomUUID()}` }
  const view = (owner = 'a/app') => new Ownership({ store, policy, target, owner: ownerOf(owner) })
  await view().release(task('mine', 'my'), sendOf(pin))
  await view('a/them').release(task('theirs', 'their'), sendOf())
  for (const inputs of pin.inputs ?? []) await view().tasks.addInputs(await view().task('mine'), inputs)
  return Object.assign(view, { agent: target.name })
}

test.each([
  ['its own task', task('mine', 'my'), /^ok$/],
  ['a message without ids', message({ taskId: '', contextId: '' }), /^ok$/],
  ['an update of its own task', { kind: 'update', object: { taskId: 'mine' } }, /^ok$/],
  ['mentions of its own and unknown tasks', message({ referenceTaskIds: ['mine', 'unknown', 1] }), /^ok$/],
  ['a new task, after a send', task('new', 'fresh'), /^ok$/, {}],
  ['a new task, otherwise', task('new'), "else's task"],
  ["another's task", task('theirs'), "else's task"],
  ["another's task, after a send", task('theirs'), "else's task", {}],
  ["another's context", task('mine', 'their'), "else's context"],
  ["another's context, after a send", task('new', 'their'), "else's context", {}],
  ["another's task in the history", task('mine', 'my', { history: [null, { taskId: 'theirs' }] }), "else's task"],
  ["another's task in the status", task('mine', 'my', { status: { message: { taskId: 'theirs' } } }), "else's task"],
  ["a reference to another's task", message({ referenceTaskIds: ['theirs'] }), "else's task"],
  ['a task without an id', task(''), 'no usable task id'],
  ['a task id that is not text', message({ taskId: 1 }), 'no usable task id'],
  ['a context id that is not text', task('mine', 1), 'no usable context id'],
])('a reply with %s is judged alike each time', async (_, subject, expected, pin) => {
  const mine = (await agentWithTasks())()
  const send = pin && sendOf(pin)
  expect(verdict(await mine.release(subject, send))).toMatch(expected)
  expect(verdict(await mine.release(subject, send))).toMatch(expected)
})

test('a caller finds only its own tasks and contexts', async () => {
  const view = await agentWithTasks({ skill: 'read' })
  expect((await view().task('mine')).record).toMatchObject({ skill: 'read', context: 'my' })
  expect(await view().task('theirs')).toBeUndefined()
  expect(await view().tasks.page(9)).toMatchObject([{ id: 'mine' }])
  expect(await view().context('my')).toBe('my')
})

test('a context that a caller names is private to it, and comes back under that name', async () => {
  const view = await agentWithTasks()
  const mine = view()
  const id = await mine.context('their')
  expect(await view('a/third').context('their')).not.toBe(id)
  for (const call of [mine, view()]) {
    const reply = task('new', id, { history: [{ contextId: id }, { contextId: 'other' }] })
    await call.release(reply, sendOf())
    expect(reply).toEqual(task('new', 'their', { history: [{ contextId: 'their' }, { contextId: 'other' }] }))
    expect(call.edited).toBe(true)
    await call.release(task('mine', 'my'))
    expect(call.edited).toBe(false)
  }
})

test("a first caller's private context id is a UUID that no release may change", () => {
  expect(ownerOf('a/app').privateContextId('a/desk', 'chat')).toBe('e47dc825-2cb8-81cb-ad9d-e0e7da88f550')
})

test('a task whose reply is refused for what else it names still gets its owner', async () => {
  const view = await agentWithTasks()
  const refused = task('new', 'my', { history: [{ taskId: 'theirs' }] })
  expect(verdict(await view().release(refused, sendOf()))).toMatch("else's task")
  expect(await view().task('new')).toMatchObject({ id: 'new' })
})

test('a refused reply is not marked as edited', async () => {
  const mine = (await agentWithTasks())()
  expect(verdict(await mine.release(task('theirs')))).toMatch("else's task")
  expect(mine.edited).toBe(false)
})

test('a task that had no inputs remembers its first', async () => {
  const view = await agentWithTasks()
  await view().tasks.addInputs(await view().task('mine'), { sum: 1 })
  expect((await view().task('mine')).record.inputs).toEqual([{ sum: 1 }])
})

test('a task remembers 64 distinct sets of inputs, and then none that passes', async () => {
  const sets = Array.from({ length: 64 }, (_, sum) => ({ sum }))
  const view = await agentWithTasks({ inputs: sets.slice(0, 63) })
  const add = async (sum) => {
    await view().tasks.addInputs(await view().task('mine'), { sum })
    return (await view().task('mine')).record.inputs
  }
  expect([await add(63), await add(0), await add(64)]).toEqual([sets, sets, [{}]])
})

const spiffeId = 'spiffe://a.test/app'
const document = (sum) => ({
  agents: {
    'a/app': { identity: { spiffe: spiffeId }, startsChains: true },
    'a/desk': { dispatch: 'by-skill', skills: { read: {}, shut: {}, pay: { inputs: { [sum]: 'number' } } } },
    'a/chat': { skills: { talk: {} } },
  },
  allow: { some: { from: 'a/app', to: ['a/desk/read', 'a/desk/pay', 'a/chat'] } },
  require: { big: { to: 'a/desk/pay', when: { [sum]: { above: 100 } }, scopes: ['big'] } },
})
const policy = policyOf(document('sum'))
const credentials = { workloads: [{ spiffeId }], secrets: [] }

/** Takes a call through its protocol and `authorize`, as the pipeline does. */
async function judged(view, fields, { target = 'a/desk', shadow } = {}) {
  const { operation, task, references, data, skill, context } = { operation: 'SendMessage', task: 'mine', ...fields }
  const parts = data?.map((one) => ({ data: one })) ?? []
  const message = { taskId: task ?? '', contextId: context ?? '', referenceTaskIds: references ?? [], parts }
  const params = operation === 'GetTask' ? { id: task } : { message }
  const binding = { dialect: V1, transport: 'JSONRPC', decode: () => ({ operation, params }) }
  const decoded = await a2aProtocol({ header: () => skill }, binding).decode()
  const call = await decoded.gather({
    store,
    owner: ownerOf('a/app'),
    policy,
    target: { ...policy.parties.get(target), name: view.agent },
    upstream: { config: {}, card: { get: () => undefined } },
  })
  const known = { now: NOW, caller: 'a/app', scopes: [], chain: { ticket: 'none', hops: 0 }, target }
  const { facts, first, outcome } = await authorize({ policy, store, known, call, objection: call.objection })
  const request = { credentials, call, snapshot: { policy } }
  const live = { facts: first, chainId: randomUUID(), goesOn: true }
  return { decision: outcome, facts, task: call.task, shadow: shadow && (await shadowVerdict(shadow, request, live)) }
}

const reading = { skill: 'read' }
const paying = (...sums) => ({ skill: 'pay', inputs: sums.map((sum) => ({ sum })) })

test.each([
  ['a new task', {}, { task: undefined, skill: 'pay', data: [{ sum: 1 }] }, /^ok$/],
  ['two data parts', {}, { task: undefined, skill: 'pay', data: [{ sum: 1 }, { sum: 1 }] }, 'bad_input'],
  ['a follow-up', reading, { skill: 'read', context: 'my', references: ['mine'] }, /^ok$/],
  ['a follow-up with the stored inputs', paying(1, 2), {}, /^ok$/],
  ['a follow-up to any inputs that need more', paying(1, 500), {}, 'missing_scope'],
  ['a follow-up with its own inputs', paying(1), { data: [{ sum: 500 }] }, 'missing_scope'],
  ['a follow-up to no stored inputs', { skill: 'pay' }, {}, 'bad_input'],
  ['a poll', paying(500), { operation: 'GetTask' }, /^ok$/],
  ["another's task", reading, { task: 'theirs', skill: 'read' }, 'task_not_found'],
  ["a reference to another's task", reading, { references: ['mine', 'theirs'] }, 'task_not_found'],
  [
    'a reference to a forbidden skill',
    { skill: 'shut' },
    { task: undefined, ...reading, references: ['mine'] },
    'not_allowed',
  ],
  ['a forbidden task under an allowed skill', { skill: 'shut' }, reading, 'not_allowed'],
  ['a change of skill', reading, { skill: 'pay' }, 'another skill'],
  ['a change of context', reading, { context: 'other' }, 'another context'],
  ['a known skill for an unpinned task', {}, { skill: 'talk' }, /^ok$/, 'a/chat'],
  ['an unknown skill for an unpinned task', {}, { skill: 'nope' }, 'another skill', 'a/chat'],
])('a call is judged by its tasks: %s', async (_, pin, fields, expected, target) => {
  const { decision } = await judged(await agentWithTasks(pin), fields, { target })
  expect(verdict(decision)).toMatch(expected)
})

test.each([
  ['a poll', paying(1), { operation: 'GetTask' }],
  ['a follow-up to a task that has none', reading, {}],
])('no inputs go on the record for %s', async (_, pin, fields) => {
  const { facts } = await judged(await agentWithTasks(pin), fields)
  expect(facts).toMatchObject({ skill: pin.skill, inputs: undefined })
})

test('a task without a context may be given one', async () => {
  const view = await agentWithTasks()
  await view().release(task('loose'), sendOf(reading))
  expect(verdict((await judged(view, { task: 'loose', context: 'my' })).decision)).toBe('ok')
})

test('a task whose id is "undefined" is not taken for an absent id', async () => {
  const view = await agentWithTasks()
  await view().release(task('undefined'), sendOf(reading))
  expect(await view('a/them').release(task('theirs'))).toBeUndefined()
  expect((await judged(view, { task: undefined, ...reading })).task).toBeUndefined()
})

test('a shadow policy reads the inputs that it declares', async () => {
  const call = { task: undefined, skill: 'pay', data: [{ sum: 1, total: 500 }] }
  const { shadow } = await judged(await agentWithTasks(), call, { shadow: policyOf(document('total')) })
  expect(shadow).toMatchObject({ reason: 'missing_scope', rule: 'require.big' })
})

test('a session stays with its opener, and with the origin that uses it', async () => {
  const server = `a/${randomUUID()}`
  const as = (name, first) =>
    new Sessions(store, server, ownerOf(name, first && { origin: { agent: first }, links: [] }))
  expect(await as('a/app').isOpener('s')).toBe(false)
  expect([await as('a/app').claim('s', false), await as('a/other').claim('s', false)]).toEqual([true, false])
  expect([await as('a/app', 'a/one').isOpener('s'), await as('a/other').isOpener('s')]).toEqual([true, false])
  expect(await as('a/app', 'a/one').useOf('s')).toBe('nobody')
  const use = (first) => as('a/app', first).claim('s', true)
  expect([await use('a/one'), await use('a/two'), await use('a/one')]).toEqual([true, false, true])
  expect([await as('a/app', 'a/one').useOf('s'), await as('a/app', 'a/two').useOf('s')]).toEqual(['owner', 'other'])
})
