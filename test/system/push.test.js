import { expect, test } from 'vitest'
import { jsonRpcV03 } from '../support/bindings/index.js'
import { hopward } from '../support/cli.js'
import { outboundEntry } from '../support/outbound.js'
import { AGENT, connect, heldBy, OLD_AGENT, pushOptions, startTask, useWebhooks } from '../support/push-world.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { useValkey } from '../support/valkey.js'
import { useWorld } from '../support/world.js'

const valkey = useValkey()
const webhooks = useWebhooks()
const world = useWorld({
  ...pushOptions(webhooks),
  async config(config) {
    await shareKeys(config, world)
    config.store = { url: valkey.url }
    config.outbound = { [AGENT]: await outboundEntry(world, AGENT) }
  },
})

const replicaOf = () =>
  startReplica(world, async (config) => {
    config.outbound[AGENT] = await outboundEntry(world, AGENT)
  })

test('any replica delivers, reads and deletes a registration that another made', async () => {
  const [replica, hook] = [await replicaOf(), webhooks.create()]
  const registered = { id: 'hook', url: hook.url, token: 'ours' }
  const { id } = await startTask(connect(world), registered)
  const [{ url }] = await heldBy(world, AGENT, id)
  const atReplica = Object.assign(new URL(url), { port: replica.config.outbound[AGENT].port })
  const body = JSON.stringify({ artifactUpdate: { taskId: id, artifact: { parts: [{ text: 'news' }] } } })
  const post = (to) => fetch(to, { method: 'POST', headers: { 'content-type': 'application/json' }, body })

  expect((await post(atReplica)).status).toBe(200)
  expect(hook.got).toContainEqual({ body, headers: expect.objectContaining({ 'x-a2a-notification-token': 'ours' }) })
  expect(await connect(replica).getWebhook(id, 'hook')).toMatchObject(registered)
  await connect(replica).deleteWebhook(id, 'hook')
  expect((await post(url)).status).toBe(404)
})

test('a replica deletes a direct webhook that a lost one registered', async () => {
  const replica = await replicaOf()
  const { id } = await startTask(connect(replica, { binding: jsonRpcV03, agent: OLD_AGENT }), {
    url: webhooks.create().url,
  })
  const { chainId } = world.received(OLD_AGENT).message.metadata.hopward
  await replica.gateway.stop()
  expect(await heldBy(world, OLD_AGENT, id)).toHaveLength(1)
  await hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', chainId])
  await world.advanceClock(61_000)
  await expect.poll(() => heldBy(world, OLD_AGENT, id), { timeout: 20_000 }).toEqual([])
})
