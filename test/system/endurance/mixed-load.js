import { setTimeout as sleep } from 'node:timers/promises'
import { expect } from 'vitest'
import { envelope } from '../../support/caller.js'
import { message } from '../../support/messages.js'
import { task } from '../../support/raw-agent.js'
import { AGENT, callerOver, PROTOCOLS } from './protocols.js'

const MAX_CALLS_PER_LANE = 1500
const MAX_MS = 50_000
const PAUSE_MS = 40

/** As a request id, it shows a forbidden call in an agent's records. */
export const FORBIDDEN = 'forbidden-call'
export const sendBody = (fields, id = 'allowed-call') =>
  envelope('SendMessage', { message: message('run', fields) }, id)

/** Makes a task for each send, and shows any task to anyone, so that all separation is the gateway's. */
export function trusting({ body, result }) {
  result(body.method === 'SendMessage' ? { task: task() } : task({ id: body.params.id }))
}

/** For a world's `policy`: only the raw agent runs. */
export function onlyRawAgent(policy) {
  const kept = ['retail/kiosk', 'retail/batch', 'acme/buyer', AGENT]
  policy.agents = Object.fromEntries(kept.map((name) => [name, policy.agents[name]]))
  policy.agents[AGENT].skills.guarded = { scopes: ['orders:high-value'] }
  Object.assign(policy, { allow: { 'retail-agents': policy.allow['retail-agents'] }, require: {} })
}

const resultOf = ({ text }) => (text.startsWith('{') ? JSON.parse(text).result : undefined)

async function forbiddenCalls(world, protocol, owners, tasks) {
  const [stranger, anonymous, forger] = await Promise.all([
    callerOver(protocol, world, 'acme/buyer'),
    callerOver(protocol, world),
    callerOver(protocol, world, 'retail/batch', {
      token: `${(await world.caller('retail/batch').token).slice(0, -8)}AAAAAAAA`,
    }),
  ])
  const asOtherOwner = (body) => () => {
    const { id, owner } = tasks.at(-1) ?? { id: 'none-yet' }
    return owners.find(({ name }) => name !== owner).post(body(id))
  }
  return [
    ...[stranger, anonymous, forger].map((caller) => () => caller.post(sendBody({}, FORBIDDEN))),
    () => owners[1].post(envelope('SendMessage', { message: message('guarded') }, FORBIDDEN)),
    asOtherOwner((id) => envelope('GetTask', { id }, FORBIDDEN)),
    asOtherOwner((id) => envelope('CancelTask', { id }, FORBIDDEN)),
    asOtherOwner((taskId) => sendBody({ taskId }, FORBIDDEN)),
  ]
}

async function expectOwned(tasks, owners) {
  const left = [...tasks]
  const check = async () => {
    for (let next = left.pop(); next; next = left.pop()) {
      for (const caller of owners) {
        const owns = caller.name === next.owner
        const reply = await caller.post(envelope('GetTask', { id: next.id }, owns ? 'allowed-call' : FORBIDDEN))
        if (owns) expect(resultOf(reply)?.id, reply.text).toBe(next.id)
        else expect(reply.reason, reply.text).toBe('task_not_found')
      }
    }
  }
  await Promise.all(Array.from({ length: 8 }, check))
}

/**
 * Runs `scenario(load)` while two owners send and others try what they may not, over both protocols. The scenario
 * must leave the deployment healthy. Then proves that nothing forbidden reached the agent or was answered as allowed,
 * and that each acknowledged task is its owner's alone. Gives the load.
 *
 *   load.tasks        the acknowledged tasks
 *   load.failures     how each other send of an owner ended: `{owner, outcome}`, with a reason or `disconnected`
 *   load.note         takes the owner and reply of a send that the scenario made itself
 *   load.served()     waits until every owner's lane has had more tasks, and each forbidden call has been refused again
 *   load.refused(r)   the same, for sends that fail with the outcome `r`; a second argument asks for more than one
 */
export async function underLoad(world, scenario) {
  const agent = world.agents[AGENT]
  agent.requests.length = 0
  agent.answerAlways(trusting)
  const [tasks, failures, leaks, senders, intruders] = [[], [], [], [], []]
  const deadline = Date.now() + MAX_MS
  let running = true

  function note(owner, reply) {
    const id = reply && resultOf(reply)?.task.id
    const outcome = id ? 'served' : reply ? (reply.reason ?? `status ${reply.status}`) : 'disconnected'
    if (id) tasks.push({ id, owner, decision: reply.decision })
    else failures.push({ owner, outcome })
    return outcome
  }
  async function repeat(step) {
    for (let call = 0; running && call < MAX_CALLS_PER_LANE && Date.now() < deadline; call++) {
      await step(call)
      await sleep(PAUSE_MS)
    }
  }
  async function more(outcome, times) {
    const count = (outcomes) => outcomes.filter((each) => each === outcome).length
    const goals = senders.map((outcomes) => count(outcomes) + times)
    const rounds = intruders.map(({ refusals, kinds }) => refusals + kinds)
    const lacking = () => [
      ...senders.filter((outcomes, at) => count(outcomes) < goals[at]).map((outcomes) => outcomes.at(-1)),
      ...intruders.filter(({ refusals }, at) => refusals < rounds[at]).map(() => 'forbidden calls'),
    ]
    await expect.poll(lacking, { message: `lanes that wait for "${outcome}"` }).toEqual([])
  }

  const steps = []
  let owners
  for (const protocol of PROTOCOLS) {
    owners = await Promise.all(['retail/kiosk', 'retail/batch'].map((name) => callerOver(protocol, world, name)))
    for (const owner of owners) {
      const outcomes = []
      senders.push(outcomes)
      const send = () => owner.post(sendBody({ text: owner.name })).catch(() => undefined)
      steps.push(async () => outcomes.push(note(owner.name, await send())))
    }
    const calls = await forbiddenCalls(world, protocol, owners, tasks)
    const intruder = { refusals: 0, kinds: calls.length }
    intruders.push(intruder)
    steps.push(async (call) => {
      const reply = await calls[call % calls.length]().catch(() => undefined)
      if (reply?.reason && !resultOf(reply)) intruder.refusals++
      else if (reply?.status < 300) leaks.push(reply.text)
    })
  }

  const load = {
    tasks,
    failures,
    note,
    served: () => more('served', 3),
    refused: (outcome, times = 1) => more(outcome, times),
  }
  const lanes = steps.map(repeat)
  try {
    await load.served()
    await scenario(load)
    await load.served()
  } catch (error) {
    running = false
    // Lanes may be stuck in the fault that the scenario left behind. They end with their connections.
    throw Object.assign(error, { message: `${error.message}\n${JSON.stringify(world.gateway.logs.slice(-8))}` })
  }
  running = false
  await Promise.all(lanes)

  expect(leaks, 'forbidden calls answered as allowed').toEqual([])
  await expectOwned(tasks, owners)
  const reached = agent.requests.map(({ text }) => text ?? '')
  expect(reached.filter((text) => text.includes('allowed-call')).length).toBeGreaterThan(tasks.length)
  expect(
    reached.filter((text) => text.includes(FORBIDDEN)),
    'forbidden calls that reached the agent',
  ).toEqual([])
  return load
}

export const outcomesOf = ({ failures }) => [...new Set(failures.map(({ outcome }) => outcome))].sort()

/** Proves that each acknowledged task has a whole `allow` record among these lines. A fault may have cut others. */
export function expectAudited({ tasks }, lines) {
  const whole = lines.flatMap((line) => {
    try {
      return [JSON.parse(line)]
    } catch {
      return []
    }
  })
  const allowed = new Set(whole.filter(({ decision }) => decision === 'allow').map(({ id }) => id))
  expect(
    tasks.filter(({ decision }) => !allowed.has(decision)),
    'tasks without a record',
  ).toEqual([])
}
