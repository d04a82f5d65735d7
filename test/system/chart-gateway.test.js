import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { message } from '../support/messages.js'
import { useCluster } from './support/cluster.js'
import { documented, minimal, render } from './support/helm.js'
import { objectsOf } from './support/kubernetes.js'

const cluster = useCluster()
const AGENT = 'retail/inventory'
const reserve = (pod, name) => cluster.caller(pod.url, name).send(AGENT, message('reserve'))

async function start(values) {
  const config = { ...values.config, upstreams: { [AGENT]: cluster.inventory.upstream } }
  return cluster.start(objectsOf(await render({ ...values, config })))
}

test('the fewest values start a gateway that guards its agent, and keeps its state on the volume', async () => {
  const pod = await start(minimal)
  expect((await reserve(pod, 'retail/kiosk')).json.result.task.status.state).toBe('TASK_STATE_COMPLETED')
  expect(readdirSync(join(pod.root, 'var/lib/hopward'))).toContain('keys.json')

  const before = cluster.inventory.requests.length
  expect((await reserve(pod)).reason).toBe('unauthenticated')
  expect(cluster.inventory.requests.length).toBe(before)
})

test.each([
  ['a password', {}],
  ['a client certificate too', { clientSecret: 'hopward-tls', username: 'default', prefix: 'edge:', retention: '90d' }],
])('the documented values start replicas that share their tasks, in a store with %s', async (_, more) => {
  const values = { ...documented, store: { ...documented.store, url: cluster.storeUrl, ...more } }
  const [first, second] = await Promise.all([start(values), start(values)])
  const files = () => readdirSync(join(first.root, 'etc'), { recursive: true })
  const atStart = files()

  const { id } = (await reserve(first, 'retail/kiosk')).json.result.task
  const reply = await cluster.caller(second.url, 'retail/kiosk').rpc(AGENT, 'GetTask', { id })
  expect(reply.json.result.id).toBe(id)

  await expect.poll(() => readdirSync(join(first.root, 'var/lib/hopward'))).toEqual(['audit-head.json'])
  // Every other mount is read-only, so nothing may be written.
  expect(files()).toEqual(atStart)
  expect(readdirSync(join(first.root, 'etc/hopward/config'))).toEqual(['gateway.yaml'])
})
