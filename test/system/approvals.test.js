import { randomUUID } from 'node:crypto'
import { expect, test } from 'vitest'
import { addApprovals, approvalsConfig, approver, untilHeld } from '../support/approvals.js'
import { order } from '../support/messages.js'
import { PORTAL, someone } from '../support/people-world.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { useValkey } from '../support/valkey.js'
import { useWorld } from '../support/world.js'

const valkey = useValkey()
const world = useWorld({
  policy: addApprovals,
  async config(config) {
    await shareKeys(config, world)
    approvalsConfig({ hold: '0s', maxOpen: 5 })(config)
    config.store = { url: valkey.url }
  },
})
const send = (at, who, ...args) => at.caller(PORTAL, who).send('retail/orders', order(...args))
const spread = (both, count, call) => Promise.all(Array.from({ length: count }, (_, at) => call(both[at % 2], at)))

test('replicas share one request, and its approval lets exactly one call through', async () => {
  const [both, asker] = [[world, await startReplica(world)], someone()]
  const many = () => spread(both, 20, (at) => send(at, asker, 500))
  const ids = new Set((await many()).map(({ headers }) => headers['hopward-approval']))
  expect(ids.size).toBe(1)
  expect((await approver(both[1]).approve([...ids][0])).status).toBe(200)
  const before = world.requestCount()
  const reasons = (await many()).map(({ reason }) => reason)
  expect(reasons.filter((reason) => reason !== 'approval_pending')).toEqual([undefined])
  expect(world.requestCount()).toBe(before + 1)
})

test('a call that one replica holds goes on when it is approved at another', async () => {
  const other = await startReplica(world, (config) => Object.assign(config.approvals, { hold: '1m' }))
  const [boss, text] = [approver(world), randomUUID()]
  const held = send(other, someone(), 500, { text })
  await untilHeld(other, 1)
  await boss.approve((await boss.find(text)).id)
  expect((await held).json.result.task.status.state).toBe('TASK_STATE_COMPLETED')
})

test("the cap on a caller's open requests is exact across replicas", async () => {
  const [both, asker] = [[world, await startReplica(world)], someone()]
  const reasons = (await spread(both, 20, (at, number) => send(at, asker, 500 + number))).map(({ reason }) => reason)
  expect(reasons.sort()).toEqual([...Array(5).fill('approval_pending'), ...Array(15).fill('rate_limited')])
})

test('a held call outlasts a failure of the store, in which nothing is decided or forwarded', async () => {
  const other = await startReplica(world, (config) => Object.assign(config.approvals, { hold: '5m' }))
  const [boss, text, before] = [approver(other), randomUUID(), world.requestCount()]
  const held = send(other, someone(), 500, { text })
  await untilHeld(other, 1)
  const { id } = await boss.find(text)
  await valkey.kill()
  expect((await boss.approve(id)).reason).toBe('unavailable')
  expect((await send(other, someone(), 500)).reason).toBe('unavailable')
  await untilHeld(other, 1)
  expect(world.requestCount()).toBe(before)

  await valkey.start()
  await expect.poll(async () => (await boss.caller.request(`/approvals/${id}`)).status).toBe(200)
  await boss.approve(id)
  expect((await held).json.result.task.status.state).toBe('TASK_STATE_COMPLETED')
  expect(world.requestCount()).toBe(before + 1)
})
