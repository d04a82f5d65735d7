// Ends, revocations and inputs, with an agent that answers as no SDK would.
import { randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { message, order, stateOf } from '../support/messages.js'
import { task } from '../support/raw-agent.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { useWorld } from '../support/world.js'

const world = useWorld({
  policy({ agents, limits, require }) {
    limits.maxCallsPerChain = 2
    agents['retail/raw'].skills.run = { mayCall: ['retail/inventory/check-stock', 'retail/orders/place-order'] }
    agents['retail/raw'].skills.pay = { inputs: { amount: 'number' } }
    agents['retail/raw'].scopes = ['inventory:read', 'orders:write']
    require.large = { to: ['retail/raw/pay'], when: { amount: { above: 100 } }, scopes: ['orders:high-value'] }
  },
  config: shareKeys,
})
const raw = () => world.agents['retail/raw']
const kiosk = () => world.caller('retail/kiosk')
const use = (ticket, at = world) => at.client('retail/raw', 'retail/inventory', { ticket }).send(message('check-stock'))
const revoke = (id, config = world.path('gateway.yaml')) => hopward(['revoke', '--config', config, '--chain', id])
const inState = (state, fields) => task({ ...fields, status: { state } })
const remark = (fields) => ({ message: { messageId: 'm', role: 'ROLE_AGENT', parts: [], ...fields } })

/** Sends, has the agent answer so, and gives what the agent was handed. */
async function send(answer, fields) {
  raw().answerNext(typeof answer === 'function' ? answer : ({ result }) => result(answer))
  await kiosk().send('retail/raw', message('run', fields))
  const { headers, text } = raw().requests.at(-1)
  return { ticket: headers['hopward-chain'], chainId: JSON.parse(text).params.message.metadata.hopward.chainId }
}
const expectLive = async ({ ticket }) => expect(stateOf(await use(ticket))).toBe('COMPLETED')
const expectEnded = ({ ticket }) => world.expectRefusal('chain_ended', () => use(ticket))

test.each(['TASK_STATE_FAILED', 'TASK_STATE_REJECTED', 'TASK_STATE_CANCELED', 'TASK_STATE_CANCELLED', 'completed', 3])(
  'the state %s ends a ticket',
  async (state) => void (await expectEnded(await send({ task: inState(state) }))),
)

test.each(['TASK_STATE_SUBMITTED', 'TASK_STATE_AUTH_REQUIRED', 6, undefined])('the state %s does not', async (state) =>
  expectLive(await send({ task: inState(state) })),
)

test('an error or a message in answer to a follow-up ends only the ticket of that send', async () => {
  const open = task()
  const first = await send({ task: open })
  await expectEnded(await send(({ error }) => error({ code: -32602, message: 'no' }), { taskId: open.id }))
  await expectEnded(await send(remark({ taskId: open.id }), { taskId: open.id }))
  await expectLive(first)
})

test('a task that a message names can be continued', async () => {
  const open = task()
  await expectEnded(await send(remark({ taskId: open.id })))
  await expectLive(await send({ task: open }, { taskId: open.id }))
})

test("a cancel's ticket winds up what a send that joined the task had followed up", async () => {
  const inventory = ({ ticket }) => world.client('retail/raw', 'retail/inventory', { ticket })
  const waits = { text: 'need input' }
  const { id } = await inventory(await send({ task: task() })).send(message('check-stock', waits))
  const parent = task()
  await send({ task: parent })
  await inventory(await send({ task: parent })).send(message(undefined, { taskId: id, ...waits }))

  raw().answerNext(({ result }) => result(parent))
  await kiosk().rpc('retail/raw', 'CancelTask', { id: parent.id })
  const ticket = raw().requests.at(-1).headers['hopward-chain']
  expect(stateOf(await inventory({ ticket }).cancelTask(id))).toBe('CANCELED')
})

test('the end of a send without a task is forgotten once its ticket has expired', async () => {
  const exported = async (name) => {
    await hopward(['store', 'export', '--config', world.path('gateway.yaml'), '--out', world.path(name)])
    return readFileSync(world.path(name), 'utf8')
  }
  const { id } = await use((await send({ task: task() })).ticket)
  const answered = await send(remark())
  const readOthers = () => world.client('retail/raw', 'retail/inventory', answered).getTask(id)
  await world.expectRefusal('chain_ended', readOthers)
  expect(await exported('before.jsonl')).toContain('"answered ')
  await world.advanceClock(20 * 60_000)
  await expect.poll(() => exported(`${randomUUID()}.jsonl`)).not.toContain('"answered ')
  await world.expectRefusal('chain_invalid', () => use(answered.ticket))
  await world.expectRefusal('chain_ended', readOthers)
})

test("the ticket of a list reads delegated tasks, though its caller may use only one of the agent's skills", async () => {
  onTestFinished(() => world.changePolicy())
  await world.changePolicy(({ deny }) => Object.assign(deny, { one: { from: 'retail/kiosk', to: 'retail/raw/pay' } }))
  const { id } = await use((await send({ task: task() })).ticket)
  raw().answerNext(({ result }) => result({ tasks: [] }))
  await kiosk().rpc('retail/raw', 'ListTasks', {})
  const ticket = raw().requests.at(-1).headers['hopward-chain']
  expect((await world.client('retail/raw', 'retail/inventory', { ticket }).getTask(id)).id).toBe(id)
})

test('a send that is answered with an earlier task ends with that task', async () => {
  const open = task()
  const tickets = [await send({ task: open }), await send({ task: open })]
  const child = await use(tickets[1].ticket)
  raw().answerNext(({ result }) => result(open))
  await kiosk().rpc('retail/raw', 'CancelTask', { id: open.id })
  const windingUp = { ticket: raw().requests.at(-1).headers['hopward-chain'] }
  expect(await world.client('retail/raw', 'retail/inventory', windingUp).getTask(child.id)).toMatchObject({
    id: child.id,
  })
  for (const one of [...tickets, await send({ task: open }), await send({ task: open }, { taskId: open.id })]) {
    await expectEnded(one)
  }
})

test.each([
  ['chain_ended', ({ id }) => kiosk().rpc('retail/raw', 'CancelTask', { id })],
  ['revoked', ({ chainId }) => revoke(chainId)],
])('a task that another chain has continued is still %s with what started it', async (reason, stop) => {
  const [parent, other] = [task(), task()]
  const [first, second] = [await send({ task: parent }), await send({ task: other })]
  const orders = ({ ticket }) => world.client('retail/raw', 'retail/orders', { ticket })
  const { id } = await orders(first).send(order(10, { text: 'need input' }))
  await orders(second).send(message(undefined, { taskId: id, text: 'need input' }))
  const { ticket } = world.received('retail/orders')
  const reserve = () => world.client('retail/orders', 'retail/inventory', { ticket }).send(message('reserve'))

  if (reason === 'chain_ended') raw().answerNext(({ result }) => result(parent))
  await stop({ ...parent, ...first })
  await world.expectRefusal(reason, reserve)
  await expectLive(second)
})

test('an end that shows in a list counts, on any page', async () => {
  const [shown, beyond] = [task(), task()]
  const tickets = [await send({ task: shown }), await send({ task: beyond })]
  const done = [shown, beyond].map((one) => inState('TASK_STATE_COMPLETED', one))
  raw().answerNext(({ result }) => result({ tasks: done }))
  raw().answerNext(({ body, result }) => result(done.find(({ id }) => id === body.params.id)))
  expect((await kiosk().rpc('retail/raw', 'ListTasks', { pageSize: 1 })).json.result.tasks).toHaveLength(1)
  for (const one of tickets) await expectEnded(one)
})

test("a first caller's follow-up has a fresh budget", async () => {
  const open = task()
  const first = await send({ task: open })
  for (const _ of [1, 2]) await expectLive(first)
  await world.expectRefusal('chain_budget', () => use(first.ticket))
  await expectLive(await send({ task: open }, { taskId: open.id }))
})

test('every one of many parallel follow-ups has its inputs remembered', async () => {
  const pay = (fields, scopes) => world.caller('retail/batch', { scopes }).send('retail/raw', message('pay', fields))
  for (const largeAt of [0, 3, 7]) {
    const open = task()
    raw().answerAlways(({ result }) => result({ task: open }))
    await pay({ data: { amount: 1 } })
    const amounts = Array.from({ length: 8 }, (_, at) => (at === largeAt ? 500 : at + 2))
    const replies = await Promise.all(
      amounts.map((amount) => pay({ taskId: open.id, data: { amount } }, ['orders:high-value'])),
    )
    expect(replies.map(({ status }) => status)).toEqual(Array(8).fill(200))
    await world.expectRefusal('missing_scope', () => pay({ taskId: open.id }))
  }
  raw().answerAlways()
})

test('ends and revocations outlast a kill', async () => {
  const [ended, revoked] = [await send({ task: inState('TASK_STATE_COMPLETED') }), await send({ task: task() })]
  await revoke(revoked.chainId)
  await world.restart()
  await expectEnded(ended)
  await world.expectRefusal('revoked', () => use(revoked.ticket))
  expect(await revoke(revoked.chainId)).toMatchObject({ code: 0, stdout: expect.stringContaining('already revoked') })
})

test("`revoke` refuses what cannot be a chain's id, and a store that is not there", async () => {
  for (const id of [randomUUID(), 'chain 1']) {
    expect(await revoke(id)).toMatchObject({ code: 2, stderr: expect.stringContaining('chainId field') })
  }
  const elsewhere = world.write('elsewhere.yaml', 'publicUrl: http://127.0.0.1:8443\ndataDir: nowhere\n')
  const { chainId } = await send({ task: task() })
  expect(await revoke(chainId, elsewhere)).toMatchObject({ code: 2, stderr: expect.stringContaining('no store') })
})

test('a gateway with another store says once that it cannot see ends, and heeds its own revocations', async () => {
  const sidecar = await startReplica(world)
  const { ticket, chainId } = await send({ task: task() })
  const warnings = ({ gateway }) => gateway.logs.filter((entry) => entry.message.includes('cannot see the ends'))
  for (const at of [sidecar, sidecar, world]) expect(stateOf(await use(ticket, at))).toBe('COMPLETED')
  await revoke(chainId, sidecar.configFile)
  await sidecar.expectRefusal('revoked', () => use(ticket, sidecar))
  expect([warnings(sidecar).length, warnings(world).length]).toEqual([1, 0])
})
