import { randomUUID } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { afterEach, expect, onTestFinished, test } from 'vitest'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { listen } from '../support/loopback.js'
import { PORTAL, revokePerson, someone } from '../support/people-world.js'
import {
  AGENT,
  CALLER,
  connect,
  denyAll,
  heldBy,
  pushOptions,
  startTask,
  useWebhooks,
  ways,
} from '../support/push-world.js'
import { useWorld } from '../support/world.js'

const webhooks = useWebhooks()
const world = useWorld(pushOptions(webhooks))
afterEach(async () => {
  if (JSON.stringify(world.policy) !== JSON.stringify(world.editedPolicy())) await world.changePolicy()
})

const urlsAt = async (task, agent = AGENT) => (await heldBy(world, agent, task)).map(({ url }) => url)
const isWithdrawn = (task, agent) => expect.poll(() => urlsAt(task, agent), { timeout: 20_000 }).toEqual([])
const withdrawal = (task) =>
  world.audit.find((record) => record.operation === 'WithdrawPushNotificationConfig' && record.task === task)

async function watchedTask(options) {
  const hook = webhooks.create()
  const { id } = await startTask(connect(world, options), { url: hook.url })
  expect(await urlsAt(id)).toEqual([hook.url])
  return { id, hook }
}

/** Puts a server before the agent until the test ends. `handle` gets each call, and a way to have the agent answer it. */
async function inFront(handle) {
  const { url } = world.agents[AGENT].upstream
  const front = await listen(
    createServer(async (request, response) => {
      if (request.method !== 'POST') return response.writeHead(404).end()
      const headers = { 'content-type': 'application/json', 'a2a-version': request.headers['a2a-version'] }
      const call = await json(request)
      const pass = async () => (await fetch(url, { method: 'POST', headers, body: JSON.stringify(call) })).text()
      const answer = await handle(call, pass)
      response.writeHead(answer ? 200 : 503, headers).end(answer)
    }),
  )
  const before = world.config.upstreams[AGENT]
  onTestFinished(async () => {
    world.config.upstreams[AGENT] = before
    await world.restart()
    await front.stop()
  })
  world.config.upstreams[AGENT] = { url: front.origin }
  await world.restart()
}

/** The task's registrations in the store. */
async function storedFor(task) {
  const file = world.path(`${randomUUID()}.jsonl`)
  await world.gateway.stop()
  await hopward(['store', 'export', '--out', file, '--config', world.path('gateway.yaml')])
  await world.restart()
  return (await readFile(file, 'utf8')).split('\n').filter((line) => line.includes('"terms"') && line.includes(task))
}

function gate() {
  let open
  const opened = new Promise((resolve) => {
    open = resolve
  })
  return { open, opened }
}

test('a deny deletes the webhooks at the agent, however they were registered, and leaves those of others', async () => {
  const tasks = []
  for (const way of ways) {
    const [client, hook] = [connect(world, way), webhooks.create()]
    const { id } = await startTask(client, { url: hook.url })
    await client.createWebhook(id, { id: 'second', url: hook.url })
    expect(await urlsAt(id, way.agent), way.name).toEqual([hook.url, hook.url])
    tasks.push({ ...way, id, hook })
  }
  const other = await watchedTask({ caller: PORTAL, ...someone() })

  await world.changePolicy(denyAll)
  for (const { id, agent } of tasks) {
    await isWithdrawn(id, agent)
    expect(await withdrawal(id)).toMatchObject({ decision: 'deny', reason: 'denied', caller: CALLER, target: agent })
    world.agents[agent].release(id)
  }
  world.agents[AGENT].release(other.id)
  await other.hook.sees(/COMPLETED/)
  for (const { hook } of tasks) expect(hook.bodies()).not.toContain('echo')
})

test('revoking a chain or a person deletes its webhooks, and the task takes no new one', async () => {
  const leaver = someone()
  const [byChain, byPerson, kept] = [
    await watchedTask(),
    await watchedTask({ caller: PORTAL, ...leaver }),
    await watchedTask(),
  ]
  const { chainId } = world.agents[AGENT].received.at(-3).message.metadata.hopward
  await hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', chainId])
  await revokePerson(world, leaver)
  for (const { id } of [byChain, byPerson]) {
    await isWithdrawn(id)
    expect(await withdrawal(id)).toMatchObject({ reason: 'revoked' })
  }
  expect(await urlsAt(kept.id)).toEqual([kept.hook.url])
  await world.expectRefusal('revoked', () => connect(world).createWebhook(byChain.id, { url: byChain.hook.url }))
})

test("a webhook goes when an earlier call of its chain is denied, or a rule's until passes", async () => {
  const { ticket } = await walk(world, ['retail/kiosk', 'retail/orders/place-order'])
  const [delegated, dated] = [await watchedTask({ caller: 'retail/orders', ticket }), await watchedTask()]
  await world.changePolicy(({ allow, deny }) => {
    deny.kiosk = { from: ['retail/kiosk'], to: ['retail/orders'] }
    allow['retail-agents'].until = new Date(world.now() + 120_000).toISOString()
  })
  await isWithdrawn(delegated.id)
  expect(await urlsAt(dated.id)).toEqual([dated.hook.url])
  await world.advanceClock(121_000)
  await isWithdrawn(dated.id)
})

test('a webhook is deleted after a restart, and once an agent that was down is back', async () => {
  const { id } = await watchedTask()
  let isDown = true
  let failures = 0
  await inFront((_call, pass) => (isDown ? void failures++ : pass()))
  await world.changePolicy(denyAll)
  await expect.poll(() => failures, { timeout: 20_000 }).toBeGreaterThan(0)
  expect(await urlsAt(id)).toHaveLength(1)
  isDown = false
  await isWithdrawn(id)
})

test('a delete whose answer comes late does not end the watch over a newer webhook of that id', async () => {
  const [deleted, late] = [gate(), gate()]
  await inFront(async ({ method }, pass) => {
    const answer = await pass()
    if (method !== 'DeleteTaskPushNotificationConfig') return answer
    deleted.open()
    return late.opened.then(() => answer)
  })
  const [client, { url }] = [connect(world), webhooks.create()]
  const { id } = await startTask(client)
  const deleting = client.deleteWebhook(id, 'hook')
  await deleted.opened
  await client.createWebhook(id, { id: 'hook', url })
  late.open()
  await deleting
  expect(await urlsAt(id)).toEqual([url])
  await world.changePolicy(denyAll)
  await isWithdrawn(id)
})

test('a webhook that reaches its agent only after the deny is deleted too', async () => {
  const [arrived, searched, late] = [gate(), gate(), gate()]
  await inFront(async ({ method }, pass) => {
    if (method === 'CreateTaskPushNotificationConfig') {
      arrived.open()
      await late.opened
    }
    const answer = await pass()
    if (method === 'ListTaskPushNotificationConfigs') searched.open()
    return answer
  })
  const client = connect(world)
  const { id } = await startTask(client)
  const creating = client.createWebhook(id, { id: 'hook', url: webhooks.create().url })
  await arrived.opened
  await world.changePolicy(denyAll)
  await searched.opened
  late.open()
  await creating
  await isWithdrawn(id)
})

test('a webhook is deleted at an agent that gives it another id, and spells its URL otherwise', async () => {
  await inFront(({ params }, pass) => {
    const config = params.configuration?.taskPushNotificationConfig
    if (config) Object.assign(config, { id: 'theirs', url: new URL(config.url).href })
    return pass()
  })
  const [client, { url }] = [connect(world), webhooks.create()]
  const { id } = await startTask(client, { id: 'ours', url: url.replace('http', 'HTTP') })
  await client.deleteWebhook(id, 'ours')
  expect(await urlsAt(id)).toEqual([url])
  await world.changePolicy(denyAll)
  await isWithdrawn(id)
})

test('a webhook in a send is withdrawn once the send would fail a require', async () => {
  const { id } = await watchedTask()
  await world.changePolicy(({ require }) => Object.assign(require, { write: { to: [AGENT], scopes: ['sign'] } }))
  await isWithdrawn(id)
  expect(await withdrawal(id)).toMatchObject({ reason: 'missing_scope', rule: 'require.write' })
})

test('follow-ups that repeat a webhook leave one registration to withdraw', async () => {
  const [client, { url }] = [connect(world), webhooks.create()]
  const { id } = await startTask(client, { url })
  for (let sent = 0; sent < 3; sent++) await startTask(client, { url }, { taskId: id })
  expect(await storedFor(id)).toHaveLength(1)
  await world.changePolicy(denyAll)
  await isWithdrawn(id)
})

test('a registration that its agent never deletes outlasts its task by one retention, and no more', async () => {
  const { id } = await watchedTask()
  world.config.store = { retention: '1h' }
  await inFront(() => undefined)
  const sweepAfter = async (minutes) => {
    // Only the next gateway sees the time pass, and it sweeps as it starts.
    world.clock.ahead += minutes * 60_000
    await world.restart()
    await expect.poll(() => world.gateway.logs.some(({ removed }) => removed > 0)).toBe(true)
  }
  await sweepAfter(70)
  expect(await storedFor(id)).toHaveLength(1)
  expect(await withdrawal(id)).toMatchObject({ reason: 'task_not_found' })
  await sweepAfter(70)
  expect(await storedFor(id)).toEqual([])
})
