import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { walk } from '../support/chains.js'
import { collect, message, stateOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const operationsOnATask = {
  get: (client, id) => client.getTask(id),
  cancel: (client, id) => client.cancelTask(id),
  subscribe: (client, id) => collect(client.subscribe(id)),
  'follow up': (client, taskId) => client.send(message('check-stock', { taskId })),
  'follow up in a stream': (client, taskId) => collect(client.stream(message('check-stock', { taskId }))),
  'refer to': (client, id) => client.send(message('check-stock', { referenceTaskIds: [id] })),
  'add a webhook to': (client, id) => client.createWebhook(id, { url: 'https://hooks.acme.test/stolen' }),
  'read a webhook of': (client, id) => client.getWebhook(id, 'hook'),
  'list the webhooks of': (client, id) => client.listWebhooks(id),
  'delete a webhook of': (client, id) => client.deleteWebhook(id, 'hook'),
}

describe.each(bindings)('ownership over $name', (binding) => {
  const world = useWorld({ binding })
  const inventory = (name, options) => world.client(name, 'retail/inventory', options)
  const checkStock = (fields) => message('check-stock', fields)
  const contextAtAgent = () => world.received('retail/inventory').contextId

  const canRefer = binding.features.includes('referenceTaskIds')
  const operations = Object.keys(operationsOnATask).filter((name) => canRefer || name !== 'refer to')

  test.each(operations)("to %s someone else's task is like a missing task", async (name) => {
    const owner = inventory('retail/storefront')
    const { id } = await owner.send(checkStock({ text: 'need input' }))
    await owner.createWebhook(id, { id: 'hook', url: 'https://hooks.retail.test/a2a/' })
    const missingId = randomUUID()

    const attempt = (taskId) => () => operationsOnATask[name](inventory('acme/buyer'), taskId)
    const foreign = await world.expectRefusal('task_not_found', attempt(id))
    const missing = await world.expectRefusal('task_not_found', attempt(missingId))

    const seen = ({ kind, message, status, details }) => JSON.stringify({ kind, message, status, details })
    if (binding.features.includes('errorKinds')) expect(foreign.kind).toBe('TaskNotFoundError')
    expect(seen(foreign).replaceAll(id, missingId)).toBe(seen(missing))
  })

  test('the owner gets and cancels its task, with a fresh token', async () => {
    const { id } = await inventory('retail/storefront').send(checkStock({ text: 'hold' }), { returnImmediately: true })
    expect(stateOf(await inventory('retail/storefront').getTask(id))).toBe('WORKING')
    expect(stateOf(await inventory('retail/storefront').cancelTask(id))).toBe('CANCELED')
  })

  test("the agent's own error reaches the owner as it is", async () => {
    const client = inventory('retail/storefront')
    const { id } = await client.send(checkStock())
    const kind = binding.features.includes('agentErrorKinds') ? 'TaskNotCancelableError' : expect.any(String)
    await expect(client.cancelTask(id)).rejects.toMatchObject({ kind, reason: expect.not.stringMatching('upstream') })
  })

  if (canRefer) {
    test('a task may refer to its owner’s tasks, and one foreign task among them spoils the send', async () => {
      const client = inventory('acme/buyer')
      const own = await client.send(checkStock())
      const foreign = await inventory('retail/storefront').send(checkStock())

      await client.send(checkStock({ referenceTaskIds: [own.id] }))
      expect(world.received('retail/inventory').references).toEqual([own.id])
      await world.expectRefusal('task_not_found', () =>
        client.send(checkStock({ referenceTaskIds: [own.id, foreign.id] })),
      )
    })
  }

  test('a neighbour in the same tenant does not own the task', async () => {
    const { id } = await inventory('retail/storefront').send(checkStock())
    await world.expectRefusal('task_not_found', () => inventory('retail/kiosk').getTask(id))
  })

  test('two subjects of one OAuth client do not share tasks', async () => {
    const subject = (sub) => inventory('retail/batch', { claims: { sub } })
    const { id } = await subject('user-1').send(checkStock())
    expect((await subject('user-1').getTask(id)).id).toBe(id)
    await world.expectRefusal('task_not_found', () => subject('user-2').getTask(id))
  })

  test('an agent serving one first caller cannot read what it started for another', async () => {
    const servingFor = async (first) =>
      inventory('retail/orders', { ticket: (await walk(world, [first, 'retail/orders/place-order'])).ticket })
    const { id } = await (await servingFor('retail/storefront')).send(message('reserve'))

    expect((await (await servingFor('retail/storefront')).getTask(id)).id).toBe(id)
    const forKiosk = await servingFor('retail/kiosk')
    await world.expectRefusal('task_not_found', () => forKiosk.getTask(id))
  })

  test('a task belongs to the agent that made it', async () => {
    const { id } = await inventory('retail/storefront').send(checkStock())
    await world.expectRefusal('task_not_found', () => world.client('retail/storefront', 'retail/orders').getTask(id))
  })

  test("the owner must still be allowed the task's skill", async () => {
    const { id } = await inventory('retail/storefront').send(message('reserve', { text: 'need input' }))
    const reader = inventory('retail/storefront', { scopes: ['inventory:read'] })
    await world.expectRefusal('missing_scope', () => reader.getTask(id))
    await world.expectRefusal('missing_scope', () => reader.cancelTask(id))
    await world.expectRefusal('missing_scope', () => reader.send(message(undefined, { taskId: id })))
    if (canRefer) await world.expectRefusal('missing_scope', () => reader.send(checkStock({ referenceTaskIds: [id] })))
  })

  test.each([
    ['need input', 'INPUT_REQUIRED'],
    ['need auth', 'AUTH_REQUIRED'],
  ])('a task that says "%s" goes on with a follow-up that names no skill', async (text, state) => {
    const client = inventory('acme/buyer')
    const task = await client.send(checkStock({ text }))
    expect(stateOf(task)).toBe(state)

    const done = await client.send(message(undefined, { taskId: task.id, contextId: task.contextId }))
    expect([done.id, stateOf(done)]).toEqual([task.id, 'COMPLETED'])
    expect(world.received('retail/inventory').message.metadata.skillId).toBe('check-stock')
  })

  test("a follow-up cannot change the task's skill", async () => {
    const client = inventory('retail/storefront')
    const { id } = await client.send(checkStock({ text: 'need input' }))
    await world.expectRefusal('bad_request', () => client.send(message('reserve', { taskId: id })))
  })

  test('two tenants can both call their conversation session-1', async () => {
    const converse = async (name) => {
      const task = await inventory(name).send(checkStock({ contextId: 'session-1' }))
      expect(task.contextId).toBe('session-1')
      expect(JSON.stringify(task)).not.toContain(contextAtAgent())
      expect((await inventory(name).getTask(task.id)).contextId).toBe('session-1')
      return contextAtAgent()
    }
    const storefronts = await converse('retail/storefront')
    expect(await converse('acme/buyer')).not.toBe(storefronts)
    expect(await converse('retail/storefront')).toBe(storefronts)
  })

  test("a caller's own name for a context comes back in every event and follow-up", async () => {
    const client = inventory('acme/buyer')
    const events = await collect(client.stream(checkStock({ contextId: 'session-2', text: 'need input' })))
    expect(events.map((event) => Object.values(event)[0].contextId)).toEqual(['session-2', 'session-2'])

    const done = await client.send(message(undefined, { taskId: events[0].task.id, contextId: 'session-2' }))
    expect([stateOf(done), done.contextId]).toEqual(['COMPLETED', 'session-2'])
  })

  test.each(['hello', 'chat'])(
    'a context that the agent made for "%s" is continued by its owner alone',
    async (text) => {
      const { contextId } = await inventory('retail/storefront').send(checkStock({ text }))
      const original = contextAtAgent()

      await inventory('retail/storefront').send(checkStock({ contextId }))
      expect(contextAtAgent()).toBe(original)
      const intruder = await inventory('acme/buyer').send(checkStock({ contextId }))
      expect(contextAtAgent()).not.toBe(original)
      expect(intruder.contextId).toBe(contextId)
    },
  )

  test('a follow-up in another context is refused, and shows no private name', async () => {
    const client = inventory('acme/buyer')
    const { id } = await client.send(checkStock({ contextId: 'session-4', text: 'need input' }))
    const privateName = contextAtAgent()
    const error = await world.expectRefusal('bad_request', () =>
      client.send(checkStock({ taskId: id, contextId: 'session-5' })),
    )
    expect(error.message).not.toContain(privateName)
  })

  test('knowing the private name of a context does not open it', async () => {
    await inventory('retail/storefront').send(checkStock({ contextId: 'session-3' }))
    const privateName = contextAtAgent()
    await inventory('acme/buyer').send(checkStock({ contextId: privateName }))
    expect(contextAtAgent()).not.toBe(privateName)
  })
})
