import { describe, expect, test } from 'vitest'
import { createAuthority } from '../../dist/cli/pki/authority.js'
import { spiffeId } from '../support/company.js'
import { collect, message } from '../support/messages.js'
import { checkStock, inSeconds, kiosk, seenAs, spiffeBundle, svid } from '../support/spiffe.js'
import { useWorld } from '../support/world.js'

const stranger = createAuthority({ name: 'corp.test' })
const holder = (world, certificate, headers) => world.caller(undefined, { certificate, headers })
const refuses = (world, caller) => world.expectRefusal('unauthenticated', () => checkStock(caller))

const badLeaves = [
  ['has expired', { notAfter: inSeconds(-60) }],
  ['is not valid yet', { notBefore: inSeconds(3600) }],
  ['is an authority', { ca: true }],
  ['may sign certificates', { keyUsage: ['digitalSignature', 'keyCertSign'] }],
  ['has two IDs', { uris: [kiosk, spiffeId('retail/orders')] }],
  ['has its ID inside a DNS name', { uris: [], dnsNames: [`x.test, URI:${kiosk}`] }],
]

describe.each(['nginx', 'traefik', 'rfc9440'])('a certificate forwarded by %s, with a bundle', (header) => {
  let team
  const world = useWorld({
    mesh: { header },
    config(_, world) {
      team = createAuthority({ name: 'team', parent: world.authority })
      // nginx forwards the leaf alone.
      if (header === 'nginx') world.write('certs/corp.test.pem', world.authority.cert + team.cert)
    },
  })

  test('may come from an intermediate', async () => {
    expect(await seenAs(world, holder(world, svid(team, kiosk)))).toBe('retail/kiosk')
  })

  test('is refused from an authority of the same name, even with that root attached', async () => {
    const { cert, key } = svid(stranger, kiosk)
    await refuses(world, holder(world, { cert, key }))
    await refuses(world, holder(world, { cert: cert + stranger.cert, key }))
  })

  test.each(badLeaves)('is refused when it %s', async (_, options) => {
    await refuses(world, holder(world, svid(world.authority, kiosk, options)))
  })

  test('stops working, on its streams too, when the bundle is emptied', async () => {
    const caller = world.caller('retail/kiosk')
    expect(await seenAs(world, caller)).toBe('retail/kiosk')
    const events = world.client('retail/kiosk', 'retail/inventory').stream(message('check-stock', { text: 'hold' }))
    await events.next()
    world.write('certs/corp.test.pem', spiffeBundle())
    await expect(collect(events)).rejects.toMatchObject({ reason: 'unauthenticated' })
    await refuses(world, caller)
  })
})

describe.each(['nginx', 'rfc9440'])('a certificate forwarded by %s, without a bundle', (header) => {
  const world = useWorld({ mesh: { header }, config: (config) => delete config.trustDomains })

  test("is taken on the proxy's word until it expires", async () => {
    const caller = holder(world, svid(stranger, kiosk, { notAfter: inSeconds(30) }))
    expect(await seenAs(world, caller)).toBe('retail/kiosk')
    await world.advanceClock(30_000)
    await expect.poll(() => seenAs(world, caller), { interval: 200 }).toBe('unauthenticated')
  })

  test.each(badLeaves)('is refused when it %s', async (_, options) => {
    await refuses(world, holder(world, svid(world.authority, kiosk, options)))
  })
})

describe("nginx's verdict", () => {
  const world = useWorld({ mesh: { header: 'nginx' } })

  test.each([['FAILED:self-signed certificate'], ['NONE'], [undefined], [['FAILED:x', 'SUCCESS']]])(
    '%j vouches for nobody',
    async (verdict) => {
      await refuses(world, world.caller('retail/kiosk', { headers: { 'ssl-client-verify': verdict } }))
    },
  )

  test('NONE leaves a token to speak for itself', async () => {
    const buyer = world.caller('acme/buyer', { headers: { 'ssl-client-verify': 'NONE' } })
    expect(await seenAs(world, buyer)).toBe('acme/buyer')
  })
})
