import { describe, expect, onTestFinished, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { scopes } from '../support/company.js'
import { collect, message, stateOf } from '../support/messages.js'
import { startOAuthServer } from '../support/oauth-server.js'
import { useWorld } from '../support/world.js'
import { callerOver, readReply } from '../system/endurance/protocols.js'
import { checkStock, expectCaller, reserve, starter } from './calls.js'

/** `settings` gives the introspection keys of each issuer of opaque tokens. */
function useOpaqueWorld(settings) {
  const world = useWorld({
    policy({ agents }) {
      for (const issuer of Object.keys(settings))
        agents[`retail/${issuer}`] = starter({ oauth: { issuer, client: 'app' } })
    },
    async config(config, { issuers, url: audience }) {
      for (const [name, keys] of Object.entries(settings)) {
        const server = await startOAuthServer({ audience, scopes, clients: ['app'], format: 'opaque' })
        issuers[name] = server
        config.issuers[name] = { issuer: server.url, audience, introspection: { ...server.introspector, ...keys } }
      }
    },
  })
  const grant = (options) => world.issuers.opaque.token('app', ['inventory:read'], options)
  return { world, grant, bearer: (token) => world.caller(undefined, { token }) }
}

const statusOf = (caller) => async () => (await checkStock(caller)).status

describe('with answers kept for long', () => {
  const { world, grant, bearer } = useOpaqueWorld({ opaque: { cacheFor: '5m' }, other: { tokenPrefix: 'other.' } })
  const asked = () => ({ opaque: world.issuers.opaque.introspections, other: world.issuers.other.introspections })

  test('many calls cause one question, and the scopes are checked on each', async () => {
    const caller = bearer(await grant())
    const before = asked()
    await Promise.all([1, 2, 3, 4, 5].map(() => expectCaller(world, 'retail/opaque', checkStock(caller))))
    await world.expectRefusal('missing_scope', () => reserve(caller))
    expect(asked()).toEqual({ ...before, opaque: before.opaque + 1 })
  })

  test.each([
    ['that the issuer does not know', () => 'never-granted'],
    ['for another audience', () => grant({ resource: 'https://other.test' })],
  ])('a token %s is refused', async (_, token) => {
    const { headers } = await world.expectRefusal('unauthenticated', () => checkStock(bearer(token())))
    expect(headers['www-authenticate']).toContain('error="invalid_token"')
  })

  test('an answer is not kept past the expiry', async () => {
    const caller = bearer(await grant({ lifetime: 30 }))
    expect(await statusOf(caller)()).toBe(200)
    await world.advanceClock(30_000)
    await expect.poll(statusOf(caller), { interval: 200 }).toBe(401)
  })

  test.each([
    ['other.unknown', 'other'],
    ['unknown', 'opaque'],
  ])('the token %s is shown to the issuer %s alone', async (token, issuer) => {
    const before = asked()
    await world.expectRefusal('unauthenticated', () => checkStock(bearer(token)))
    expect(asked()).toEqual({ ...before, [issuer]: before[issuer] + 1 })
  })

  test("another issuer's JWT is never shown, valid or not", async () => {
    const before = asked()
    await expectCaller(world, 'retail/batch', checkStock(world.caller('retail/batch')))
    for (const claims of [{ exp: 1 }, { iss: 'https://idp.test' }]) {
      await world.expectRefusal('unauthenticated', () => checkStock(world.caller('retail/batch', { claims })))
    }
    expect(asked()).toEqual(before)
  })

  test("neither a token nor the gateway's secret is written down", async () => {
    const token = await grant()
    await expectCaller(world, 'retail/opaque', checkStock(bearer(token)))
    const written = world.audit.text() + JSON.stringify(world.gateway.logs)
    for (const secret of [token, 'never-granted', world.issuers.opaque.introspector.clientSecret]) {
      expect(written).not.toContain(secret)
    }
  })
})

describe('with answers kept for a second', () => {
  const { world, grant, bearer } = useOpaqueWorld({
    opaque: { cacheFor: '1s' },
    mistyped: { tokenPrefix: 'mistyped.', clientSecret: 'wrong' },
  })

  async function hold(token) {
    const events = world
      .client(undefined, 'retail/inventory', { token })
      .stream(message('check-stock', { text: 'hold' }))
    return { events, id: (await events.next()).value.task.id }
  }

  test('a revoked token stops working, on an open stream too, and other streams go on', async () => {
    const kept = await hold(await grant())
    const token = await grant()
    const revoked = await hold(token)
    await world.issuers.opaque.revoke('app', token)

    await expect(collect(revoked.events)).rejects.toMatchObject({ reason: 'unauthenticated' })
    await world.expectRefusal('unauthenticated', () => checkStock(bearer(token)))
    world.agents['retail/inventory'].release(kept.id)
    expect(stateOf((await collect(kept.events)).at(-1))).toBe('COMPLETED')
  })

  test.each([
    ['is still good', 200, () => {}],
    ['has been revoked', 401, (token) => world.issuers.opaque.revoke('app', token)],
    ['cannot be checked', 503, () => Object.assign(world.issuers.opaque, { failing: true })],
  ])('a slow upload whose token %s by its end gets %i', async (_, status, meanwhile) => {
    onTestFinished(() => Object.assign(world.issuers.opaque, { failing: false }))
    for (const waited of [2000, 12_000]) {
      world.issuers.opaque.failing = false
      const token = await grant()
      const body = envelope('SendMessage', { message: message('check-stock') })
      const caller = await callerOver('HTTP/1.1', world, undefined, { token })
      const { sink, head } = caller.begin({ path: '/agents/retail/inventory/' })
      const calls = () => world.gateway.metric('hopward_open_calls')
      await expect.poll(calls).toBe(0)
      sink.write(body.slice(0, 10))
      await expect.poll(calls).toBe(1)
      await meanwhile(token)
      await world.advanceClock(waited, { keep: true })
      const reached = world.requestCount()
      sink.end(body.slice(10))
      expect((await readReply(head)).status).toBe(status)
      expect(world.requestCount() - reached).toBe(status === 200 ? 1 : 0)
    }
  })

  test('an endpoint that is down gives 503 to its own callers only, until it is back', async () => {
    const caller = bearer(await grant())
    const { events } = await hold(caller.token)
    world.issuers.opaque.failing = true
    await expect.poll(statusOf(caller), { interval: 200 }).not.toBe(200)
    await world.expectRefusal('unavailable', () => checkStock(caller))
    await expectCaller(world, 'retail/batch', checkStock(world.caller('retail/batch')))
    await world.advanceClock(11_000, { keep: true })
    await expect(collect(events)).rejects.toMatchObject({ reason: 'unavailable' })

    world.issuers.opaque.failing = false
    await expect.poll(statusOf(caller), { interval: 200 }).toBe(200)
  })

  test("a wrong secret of the gateway's own is not blamed on the caller", async () => {
    const { record } = await world.expectRefusal('unavailable', () => checkStock(bearer('mistyped.token')))
    expect(record.detail).toMatch(/401|clientSecret/)
  })
})
