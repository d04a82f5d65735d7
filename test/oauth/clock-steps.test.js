import { decodeJwt } from 'jose'
import { describe, expect, onTestFinished, test } from 'vitest'
import { useWorld } from '../support/world.js'
import { run } from './calls.js'
import { withHeldIssuer } from './held-issuer.js'

const HOUR = 3_600_000
const world = useWorld(withHeldIssuer)

function step(ms) {
  onTestFinished(() => world.gateway.setClockStep(0))
  return world.gateway.setClockStep(ms)
}

const statusWith = async (token) => (await run(world.caller(undefined, { token }))).status

describe.each([
  ['back', -HOUR / 2],
  ['forward', HOUR + 60_000],
])('after the clock is stepped %s', (name, ms) => {
  const labToken = () => {
    const iat = Math.floor((world.now() + ms) / 1000)
    return world.caller('retail/batch', { claims: { iat, exp: iat + 600 } }).token
  }

  test('an answer about a token is kept for cacheFor, no less and no more', async () => {
    const token = `good-${name}`
    expect(await statusWith(token)).toBe(200)
    world.issuers.held.revoked.add(token)
    await step(ms)
    expect(await statusWith(token)).toBe(200)
    await world.advanceClock(30_000)
    await world.expectRefusal('unauthenticated', () => run(world.caller(undefined, { token })))
  })

  test('a new key is fetched', async () => {
    await step(ms)
    await world.issuers.lab.rotate()
    await world.advanceClock(5000)
    expect(await statusWith(labToken())).toBe(200)
  })

  test('keys are not taken for stale', async () => {
    await step(ms)
    world.issuers.lab.failing = true
    onTestFinished(() => Object.assign(world.issuers.lab, { failing: false }))
    expect(await statusWith(labToken())).toBe(200)
  })

  test('the agent gets an identity token that is valid by the new time', async () => {
    await statusWith('good-identity')
    await step(ms)
    expect(await statusWith('good-identity')).toBe(200)
    const { iat, exp } = decodeJwt(world.agents['retail/raw'].requests.at(-1).headers['hopward-identity'])
    expect(iat * 1000).toBeLessThanOrEqual(world.now() + ms)
    expect(exp * 1000).toBeGreaterThan(world.now() + ms)
  })
})

test("a token's own expiry follows the wall clock", async () => {
  expect(await statusWith('good-expiring')).toBe(200)
  await step(3 * HOUR)
  await world.expectRefusal('unauthenticated', () => run(world.caller(undefined, { token: 'good-expiring' })))
})
