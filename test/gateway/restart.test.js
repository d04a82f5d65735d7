import { expect, test } from 'vitest'
import { walk } from '../support/chains.js'
import { message, stateOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const world = useWorld({ policy: ({ limits }) => Object.assign(limits, { maxCallsPerChain: 2 }) })
const inventory = (name, options) => world.client(name, 'retail/inventory', options)

test('owners, pinned skills, contexts, budgets and keys survive kill -9', async () => {
  const jwks = (await world.caller().request('/.well-known/jwks.json')).json
  const { ticket } = await walk(world, ['retail/storefront', 'retail/orders/place-order'])
  const delegate = () => inventory('retail/orders', { ticket }).send(message('reserve'))
  await delegate()
  const owner = inventory('retail/storefront')
  await owner.send(message('check-stock', { contextId: 'session-1' }))
  const privateContext = world.received('retail/inventory').contextId
  const waiting = await Promise.all(
    Array.from({ length: 20 }, () => owner.send(message('reserve', { text: 'need input' }))),
  )

  // The gateway dies the moment that this task's id is out.
  const events = owner.stream(message('check-stock', { text: 'hold' }))
  const { task: streamed } = (await events.next()).value
  await world.restart()

  const returning = inventory('retail/storefront')
  for (const { id } of [streamed, ...waiting]) expect((await returning.getTask(id)).id).toBe(id)
  await world.expectRefusal('task_not_found', () => inventory('acme/buyer').getTask(streamed.id))
  expect((await returning.listTasks()).totalSize).toBe(22)

  await returning.send(message(undefined, { taskId: waiting[0].id }))
  expect(world.received('retail/inventory').message.metadata.skillId).toBe('reserve')
  await returning.send(message('check-stock', { contextId: 'session-1' }))
  expect(world.received('retail/inventory').contextId).toBe(privateContext)

  expect((await world.caller().request('/.well-known/jwks.json')).json).toEqual(jwks)
  expect(stateOf(await delegate())).toBe('COMPLETED')
  await world.expectRefusal('chain_budget', delegate)
})

test('a request to stop ends the gateway cleanly, even with a stream open', async () => {
  const events = inventory('acme/buyer').stream(message('check-stock', { text: 'hold' }))
  await events.next()
  expect(await world.gateway.stop('SIGTERM')).toBe(0)
  await expect(events.next()).rejects.toThrow()
})
