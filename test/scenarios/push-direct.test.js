import { createServer } from 'node:http'
import { buffer } from 'node:stream/consumers'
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
  const { upstream } = world.agents[AGENT]
  let isDown = true
  let failures = 0
  const front = await listen(
    createServer(async (request, response) => {
      if (request.method !== 'POST') return response.writeHead(404).end()
      if (isDown) return response.writeHead(503).end(String(++failures))
      const headers = { 'content-type': 'application/json', 'a2a-version': request.headers['a2a-version'] }
      const reply = await fetch(upstream.url, { method: 'POST', headers, body: await buffer(request) })
      response.writeHead(reply.status, headers).end(await reply.text())
    }),
  )
  onTestFinished(front.stop)
  world.config.upstreams[AGENT] = { url: front.origin }
  await world.restart()
  await world.changePolicy(denyAll)
  await expect.poll(() => failures, { timeout: 20_000 }).toBeGreaterThan(0)
  expect(await urlsAt(id)).toHaveLength(1)
  isDown = false
  await isWithdrawn(id)
})
