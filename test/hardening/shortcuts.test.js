import { describe, expect, test } from 'vitest'
import { addressMatcher } from '../../dist/core/net/address.js'
import { createCaller } from '../support/caller.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const send = (caller, headers) => caller.send('retail/inventory', message('check-stock'), { headers })

describe('with TLS', () => {
  const world = useWorld()

  test.each([
    { 'user-agent': 'kube-probe/1.30' },
    { 'x-middleware-subrequest': 'middleware' },
    { 'x-forwarded-uri': '/.well-known/jwks.json', 'x-original-url': '/.well-known/jwks.json' },
    { 'x-forwarded-for': '127.0.0.1', 'x-envoy-internal': 'true' },
    { 'x-http-method-override': 'OPTIONS', 'access-control-request-method': 'POST' },
    { ['__proto__']: 'a', constructor: 'b' },
  ])('no header switches authentication off: %j', async (headers) => {
    await world.expectRefusal('unauthenticated', () => send(world.caller(), headers))
    expect((await send(world.caller('retail/kiosk'), headers)).status).toBe(200)
  })

  test('no server name or Host lifts the need for a certificate', async () => {
    async function calling(options) {
      const { tls, token } = world.caller('retail/storefront', options)
      const named = { ...tls, servername: 'public.test', checkServerIdentity: () => undefined }
      return send(createCaller({ url: world.url, tls: named, token }), { host: 'other.test' })
    }
    expect((await calling()).status).toBe(200)
    await world.expectRefusal('unauthenticated', () => calling({ certificate: null }))
  })

  test('a token that shares any two parts with a known one is checked afresh', async () => {
    const [known, other] = await Promise.all(
      [1, 2].map((n) => world.issuers.lab.sign({ client_id: 'batch', scope: 'inventory:read' }, { header: { n } })),
    )
    expect((await send(world.caller(undefined, { token: known }))).status).toBe(200)
    for (const [at, part] of other.split('.').entries()) {
      const token = known.split('.').with(at, part).join('.')
      await world.expectRefusal('unauthenticated', () => send(world.caller(undefined, { token })))
    }
  })
})

describe('behind a mesh', () => {
  const world = useWorld({ mesh: { header: 'xfcc' } })

  test('a missing mesh identity is refused, and the record names the header', async () => {
    const { record } = await world.expectRefusal('unauthenticated', () => send(world.caller()))
    expect(record.detail).toContain('no x-forwarded-client-cert header')
  })
})

test('an address is in a range by its value, not its spelling', () => {
  const inRange = addressMatcher(['10.9.0.0/16', 'fd00::1'])
  const inside = ['10.9.0.1', '::ffff:10.9.0.1', '::FFFF:a09:1', 'fd00:0:0:0:0:0:0:1']
  const outside = [
    '10.90.0.1',
    '::ffff:10.90.0.1',
    '::10.9.0.1',
    '010.9.0.1',
    '10.9.0.1.test',
    'fd00::10',
    '',
    undefined,
  ]
  expect([...inside, ...outside].filter((address) => inRange(address))).toEqual(inside)
})
