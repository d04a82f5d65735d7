import { expect, test } from 'vitest'
import { STATELESS, useMcpWorld } from '../support/mcp-world.js'
import { message } from '../support/messages.js'

// Parsing a URL takes quadratic time in its host, so its length must be limited first.
const world = useMcpWorld(STATELESS)

async function expectLimited(call) {
  expect((await call('a'.repeat(1000))).reason).toBeUndefined()
  const before = world.requestCount()
  const reply = await call('a'.repeat(100_000))
  expect(await world.audit.find(reply.decision)).toMatchObject({ decision: 'deny' })
  expect(world.requestCount()).toBe(before)
}

test('an over-long resource URI is refused', () =>
  expectLimited((tail) => {
    const uri = `file:///public/items/${tail}`
    return world.raw('retail/kiosk').post('resources/read', { uri }, { 'mcp-name': undefined })
  }))

test('an over-long webhook is refused', () =>
  expectLimited((tail) =>
    world.caller('retail/storefront').rpc('retail/inventory', 'SendMessage', {
      message: message('check-stock'),
      configuration: { taskPushNotificationConfig: { url: `https://hooks.retail.test/a2a/${tail}` } },
    }),
  ))
