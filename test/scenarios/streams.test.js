import { describe, expect, test } from 'vitest'
import { issue } from '../../dist/cli/pki/authority.js'
import { follow } from '../support/bindings/follow.js'
import { bindings } from '../support/bindings/index.js'
import { spiffeId } from '../support/company.js'
import { now } from '../support/issuer.js'
import { collect, message, stateOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

describe.each(bindings)('streams over $name', (binding) => {
  const world = useWorld({ binding })
  const inventory = (name, options) => world.client(name, 'retail/inventory', options)
  const agent = () => world.agents['retail/inventory']

  /** Opens a stream on a task that keeps working, and reads its first event. */
  async function hold(client, skill = 'check-stock') {
    const events = client.stream(message(skill, { text: 'hold' }))
    const { task } = (await events.next()).value
    return { events, id: task.id }
  }

  test('events arrive in order while the agent is still working', async () => {
    const { events, id } = await hold(inventory('retail/storefront'))
    agent().release(id)
    expect((await collect(events)).map((event) => Object.keys(event)[0])).toEqual(['artifactUpdate', 'statusUpdate'])
  })

  test('a stream may be one message and no task', async () => {
    const events = await collect(inventory('acme/buyer').stream(message('check-stock', { text: 'chat' })))
    expect(events).toMatchObject([{ message: { parts: [{ text: 'hi' }] } }])
  })

  test('a stream is judged like a send', async () => {
    await world.expectRefusal('not_allowed', () => collect(inventory('acme/buyer').stream(message('reserve'))))
    await world.expectRefusal('unauthenticated', () => collect(inventory().stream(message('check-stock'))))
  })

  test('a task has its owner from the first event on', async () => {
    const { events, id } = await hold(inventory('retail/storefront'))
    await world.expectRefusal('task_not_found', () => collect(inventory('acme/buyer').subscribe(id)))
    await world.expectRefusal('task_not_found', () => inventory('acme/buyer').cancelTask(id))

    const second = inventory('retail/storefront').subscribe(id)
    const { rest } = await follow(second, binding, agent())
    agent().release(id)
    expect(stateOf((await rest).at(-1))).toBe('COMPLETED')
    expect(stateOf((await collect(events)).at(-1))).toBe('COMPLETED')
  })

  if (binding.features.includes('subscribeError')) {
    test("the agent's error before a first event reaches the caller", async () => {
      const client = inventory('retail/storefront')
      const { id } = await client.send(message('check-stock'))
      await expect(collect(client.subscribe(id))).rejects.toMatchObject({ kind: binding.subscribeError })
    })
  }

  test('a caller that leaves closes the call to the agent, and its task goes on', async () => {
    const client = inventory('retail/storefront')
    const { events, id } = await hold(client)
    const upstreamCall = agent().requests.at(-1)
    expect(upstreamCall.closed).toBe(false)
    await events.return()
    await expect.poll(() => upstreamCall.closed).toBe(true)
    expect(stateOf(await client.getTask(id))).toBe('WORKING')
  })

  test('a stream ends when its token, its certificate or the rule that allowed it runs out', async () => {
    const exp = now() + 60
    const notAfter = new Date(exp * 1000)
    await world.changePolicy(({ allow }) => {
      allow['acme-checks-stock'].until = notAfter.toISOString()
    })
    const certificate = issue(world.authority, { uris: [spiffeId('retail/kiosk')], notAfter })
    const expiring = [
      inventory('retail/batch', { claims: { exp } }),
      inventory('retail/kiosk', { certificate }),
      inventory('acme/buyer'),
    ]
    const streams = await Promise.all(expiring.map((client) => hold(client)))
    const upstreamCalls = agent().requests.slice(-3)

    const ending = ({ events }) =>
      collect(events).catch(({ reason }) => ({ reason, early: world.now() < notAfter - 100 }))
    const endings = Promise.all(streams.map(ending))
    // One look at the streams shortly before, which must end none of them.
    await world.advanceClock(notAfter - world.now() - 2000)
    await world.gateway.admin('/healthz')
    await world.advanceClock(2000)
    expect(await endings).toEqual(
      ['unauthenticated', 'unauthenticated', 'not_allowed'].map((reason) => ({ reason, early: false })),
    )
    await expect.poll(() => upstreamCalls.map((call) => call.closed)).toEqual([true, true, true])
  })

  test('a stream ends when the policy no longer allows it, and other streams go on', async () => {
    const revoked = await hold(inventory('retail/storefront'), 'reserve')
    const upstreamCall = agent().requests.at(-1)
    const subscription = await follow(inventory('retail/storefront').subscribe(revoked.id), binding, agent())
    const untouched = await hold(inventory('retail/storefront'), 'check-stock')

    await world.changePolicy(({ deny }) => {
      deny.incident = { from: ['retail/storefront'], to: ['retail/inventory/reserve'] }
    })

    await expect(collect(revoked.events)).rejects.toMatchObject({ reason: 'denied' })
    await expect(subscription.rest).rejects.toMatchObject({ reason: 'denied' })
    await expect.poll(() => upstreamCall.closed).toBe(true)
    agent().release(untouched.id)
    expect(stateOf((await collect(untouched.events)).at(-1))).toBe('COMPLETED')
  })
})
