import { randomUUID } from 'node:crypto'
import { describe, expect, test, vi } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { STATELESS, useMcpWorld } from '../support/mcp-world.js'
import { collect, hold, message } from '../support/messages.js'
import { toYaml, useWorld } from '../support/world.js'

/** A window that no test outlasts. */
const every = '7d'
const passed = (replies) => replies.filter(({ status }) => status === 200).length
const burst = (count, call) => Promise.all(Array.from({ length: count }, call))

describe.each(bindings)('over $name', (binding) => {
  const rateLimits = {
    calls: { from: ['acme/buyer'], requests: 2, every },
    streams: { from: ['retail/*'], streams: 2 },
  }
  const world = useWorld({ binding, policy: (policy) => Object.assign(policy, { rateLimits }) })
  const inventory = (name) => world.client(name, 'retail/inventory')

  test('a call beyond the limit is refused, and the record names the limit', async () => {
    const send = () => inventory('acme/buyer').send(message('check-stock'))
    await send()
    await send()
    expect((await world.expectRefusal('rate_limited', send)).record.rule).toBe('rateLimits.calls')
  })

  test("a caller's streams are capped, and a place comes back however a stream ends", async () => {
    const client = inventory('retail/storefront')
    const [finished, abandoned] = [await hold(client), await hold(client)]
    await world.expectRefusal('rate_limited', () => hold(client))
    await world.expectRefusal('rate_limited', () => collect(client.subscribe(finished.id)))
    await client.send(message('check-stock'))
    await hold(inventory('retail/kiosk'))

    world.agents['retail/inventory'].release(finished.id)
    await collect(finished.events)
    await abandoned.events.return()
    await expect.poll(() => world.gateway.metric('hopward_open_streams')).toBe(1)
    await hold(client)
    await hold(client)
    await world.expectRefusal('rate_limited', () => hold(client))
  })
})

describe('counting', () => {
  const world = useMcpWorld(STATELESS)
  const send = (name, options) => world.caller(name, options).send('retail/inventory', message('check-stock'))
  /** Under new names, so that every count starts at nothing. */
  const limit = (...limits) =>
    world.changePolicy((policy) => {
      policy.rateLimits = Object.fromEntries(limits.map((one) => [`limit-${randomUUID()}`, { every, ...one }]))
    })

  test('is exact under parallel calls, and apart for each caller', async () => {
    await limit({ from: ['*'], requests: 5 })
    const before = world.requestCount()
    for (const name of ['retail/kiosk', 'retail/storefront']) expect(passed(await burst(20, () => send(name)))).toBe(5)
    expect(world.requestCount() - before).toBe(10)
  })

  test('a caller that waits for Retry-After is served again', async () => {
    await limit({ from: ['retail/kiosk'], requests: 1, every: '2s' })
    // One at a time, or a call beside the refused one could use up the next window.
    const refused = await vi.waitUntil(async () => {
      const reply = await send('retail/kiosk')
      return reply.status === 429 && reply
    }, 20_000)
    expect(refused.headers['retry-after']).toMatch(/^[12]$/)
    await world.advanceClock(refused.headers['retry-after'] * 1000 + 10)
    expect((await send('retail/kiosk')).status).toBe(200)
  })

  test("a noisy caller does not use up its tenant's limit, nor a noisy tenant another's", async () => {
    await limit({ from: ['*'], per: 'tenant', requests: 5 }, { from: ['*'], requests: 3 })
    expect(passed(await burst(20, () => send('retail/kiosk')))).toBe(3)
    expect(passed(await burst(20, () => send('retail/storefront')))).toBe(2)
    await world.expectRefusal('rate_limited', () => send('retail/batch'))
    expect(passed(await burst(20, () => send('acme/buyer')))).toBe(3)
  })

  test.each(['caller', 'tenant'])("a shared agent's work for each tenant is counted apart, per %s", async (per) => {
    await limit({ from: ['retail/inventory'], per, requests: 2 })
    for (const first of ['acme/buyer', 'retail/kiosk']) {
      const { ticket } = await walk(world, [first, 'retail/inventory/check-stock'])
      const raw = world.raw('retail/inventory', { ticket })
      const read = () => raw.post('tools/call', { name: 'read-stock', arguments: { item: 'kettle' } })
      expect(passed(await burst(6, read))).toBe(2)
      await world.expectRefusal('rate_limited', read)
    }
  })

  test("a tenant's streams are capped together", async () => {
    await limit({ from: ['*'], per: 'tenant', streams: 1 })
    const open = (name) => hold(world.client(name, 'retail/inventory'))
    await open('retail/kiosk')
    const stream = () =>
      world.caller('retail/storefront').rpc('retail/inventory', 'SendStreamingMessage', { message: message('reserve') })
    expect((await world.expectRefusal('rate_limited', stream)).headers['retry-after']).toMatch(/^[1-9]\d*$/)
    await open('acme/buyer')
  })

  test('refused calls and cards count, and a reload gives no fresh allowance', async () => {
    await limit({ from: ['acme/buyer'], requests: 2 })
    await world.expectRefusal('not_allowed', () =>
      world.caller('acme/buyer').send('retail/inventory', message('reserve')),
    )
    expect((await world.caller('acme/buyer').card('retail/inventory')).status).toBe(200)
    const { rateLimits } = world.policy
    await world.changePolicy((policy) => Object.assign(policy, { rateLimits, limits: { maxHops: 4 } }))
    await world.expectRefusal('rate_limited', () => send('acme/buyer'))
  })

  test("a forged token does not use up its victim's allowance", async () => {
    await limit({ from: ['acme/buyer'], requests: 1 })
    const token = `${(await world.caller('acme/buyer').token).slice(0, -8)}AAAAAAAA`
    await world.expectRefusal('unauthenticated', () => send('acme/buyer', { token }))
    expect((await send('acme/buyer')).status).toBe(200)
  })

  test.each([
    [{ from: ['retail/kisok'], requests: 1 }, 'retail/kisok'],
    [{ from: ['*'] }, 'requests'],
    [{ from: ['*'], requests: 1, every: '0s' }, 'every'],
    [{ from: ['*'], requests: 1, per: 'agent' }, 'tenant'],
  ])('check refuses %j', async (wrong, cause) => {
    const file = world.write('wrong.yaml', toYaml({ ...world.policy, rateLimits: { wrong } }))
    const { code, output } = await hopward(['check', file])
    expect(code).toBeGreaterThan(0)
    expect(output).toContain(cause)
  })
})

describe('failed authentication', () => {
  // Plain HTTP, so that handshakes do not slow a flood down.
  const world = useWorld({ mesh: { header: 'xfcc' } })

  test('is answered without waiting for the body', async () => {
    const unfinished = { body: '{', headers: { 'content-length': '1000000' } }
    await world.expectRefusal('unauthenticated', () => world.caller().request('/agents/retail/inventory/', unfinished))
  })

  test('in a flood is answered late, while good calls from that address are served', async () => {
    const [stranger, kiosk] = [world.caller(), world.caller('retail/kiosk')]
    const call = (caller) => caller.send('retail/inventory', message('check-stock'))
    // Tried again on a machine that was too busy to make a flood.
    await vi.waitFor(
      async () => {
        const recorded = world.audit.records().length
        let answered = 0
        const flood = burst(300, () => call(stranger).finally(() => answered++))
        await expect.poll(() => world.audit.records().length).toBe(recorded + 300)
        const good = await call(kiosk)
        const answeredBefore = answered
        expect(new Set((await flood).map(({ status }) => status))).toEqual(new Set([401]))
        expect(good.status).toBe(200)
        expect(answeredBefore).toBeGreaterThanOrEqual(100)
        expect(answeredBefore).toBeLessThan(300)
      },
      { timeout: 50_000 },
    )
  })
})
