import { UnsecuredJWT } from 'jose'
import { describe, expect, test } from 'vitest'
import { createAuthority } from '../../dist/cli/pki/authority.js'
import { spiffeId } from '../support/company.js'
import { now } from '../support/issuer.js'
import { collect, message } from '../support/messages.js'
import {
  addScanner,
  checkStock,
  createJwtAuthority,
  kiosk,
  scanner,
  seenAs,
  spiffeBundle,
  svid,
} from '../support/spiffe.js'
import { useWorld } from '../support/world.js'

const [corp, corpRsa, corpEdwards, partner, stranger] = await Promise.all(
  [{ kid: 'one' }, { alg: 'PS256' }, { alg: 'EdDSA' }, { kid: 'one' }, { kid: 'one' }].map(createJwtAuthority),
)

function useBundles(jwtSvids) {
  const world = useWorld({
    policy: addScanner,
    config(config, world) {
      const unknown = { jwk: { ...stranger.jwk, use: 'wit-svid' } }
      const own = spiffeBundle(world.authority, corp, corpRsa, corpEdwards, unknown)
      config.trustDomains = {
        'corp.test': { bundle: world.write('corp.json', own) },
        'partner.test': { bundle: world.write('partner.json', spiffeBundle(partner)) },
      }
      if (jwtSvids) config.jwtSvids = jwtSvids
    },
  })
  return {
    world,
    sign: (claims, authority = corp, header = {}) =>
      authority.sign({ sub: kiosk, aud: [world.url], ...claims }, header),
    bearer: (token) => world.caller(undefined, { token }),
    refuses: (caller) => world.expectRefusal('unauthenticated', () => checkStock(caller)),
  }
}

describe('with jwtSvids', () => {
  const { world, sign, bearer, refuses } = useBundles({})

  test.each([
    ['signed with an EC key', 'retail/kiosk', () => sign()],
    ['signed with an RSA key', 'retail/kiosk', () => sign({}, corpRsa)],
    [
      'with no kid, typ or iat',
      'retail/kiosk',
      () => sign({ iat: undefined }, corp, { kid: undefined, typ: undefined }),
    ],
    ['with an issuer', 'retail/kiosk', () => sign({ iss: 'https://spire.corp.test' })],
    ['from a second domain that uses the same kid', 'retail/scanner', () => sign({ sub: scanner }, partner)],
  ])('a JWT-SVID %s names its caller', async (_, name, token) => {
    expect(await seenAs(world, bearer(token()))).toBe(name)
    expect(world.received('retail/inventory').headers).not.toHaveProperty('authorization')
  })

  test.each([
    ["signed by another domain's key", () => sign({}, partner)],
    ['signed by a key that the bundle lists for another use', () => sign({}, stranger)],
    ['signed with EdDSA', () => sign({}, corpEdwards)],
    ['not signed', () => new UnsecuredJWT({ sub: kiosk, aud: world.url, exp: now() + 60 }).encode()],
    ['for another audience', () => sign({ aud: 'https://other.test' })],
    ['without an audience', () => sign({ aud: undefined })],
    ['expired', () => sign({ exp: now() - 2 })],
    ['without an expiry', () => sign({ exp: undefined })],
    ['of another type', () => sign({}, corp, { typ: 'at+jwt' })],
    ['for a domain without a bundle', () => sign({ sub: spiffeId('retail/kiosk', 'other.test') })],
    ['for a malformed ID', () => sign({ sub: 'spiffe://corp.test/ns/x/../retail/sa/kiosk' })],
  ])('a JWT-SVID is refused when %s', async (_, token) => {
    await refuses(bearer(token()))
  })

  test('access tokens work beside them, and one whose subject is a SPIFFE ID does not become that workload', async () => {
    expect(await seenAs(world, world.caller('retail/batch', { claims: { sub: kiosk } }))).toBe('retail/batch')
  })

  test('a JWT-SVID does not stand in for the access token of an agent that needs both', async () => {
    const token = sign({ sub: spiffeId('retail/storefront'), client_id: 'storefront', scope: 'inventory:read' })
    const before = world.requestCount()
    expect(await seenAs(world, bearer(token))).toMatch(/^(unauthenticated|unknown_caller)$/)
    expect(world.requestCount()).toBe(before)
  })

  test('a scope claim grants nothing', async () => {
    const caller = bearer(sign({ scope: 'inventory:write' }))
    await world.expectRefusal('missing_scope', () => caller.send('retail/inventory', message('reserve')))
  })

  test("a SPIFFE bundle's X.509 authorities vouch for certificates", async () => {
    expect(await seenAs(world, world.caller('retail/kiosk'))).toBe('retail/kiosk')
    await refuses(world.caller(undefined, { certificate: svid(createAuthority({ name: 'corp.test' }), kiosk) }))
  })

  test('an emptied bundle revokes its domain, with its open streams, and no other', async () => {
    const [byToken, byCertificate] = [bearer(sign()), world.caller('retail/kiosk')]
    for (const caller of [byToken, byCertificate]) expect(await seenAs(world, caller)).toBe('retail/kiosk')
    const client = world.client(undefined, 'retail/inventory', { token: sign() })
    const events = client.stream(message('check-stock', { text: 'hold' }))
    await events.next()

    world.write('corp.json', spiffeBundle())
    await expect(collect(events)).rejects.toMatchObject({ reason: 'unauthenticated' })
    for (const caller of [byToken, byCertificate]) await refuses(caller)
    expect(await seenAs(world, bearer(sign({ sub: scanner }, partner)))).toBe('retail/scanner')
  })
})

describe('with an audience of its own', () => {
  const { world, sign, bearer, refuses } = useBundles({ audience: ['hopward'] })

  test('that audience replaces the public URL', async () => {
    expect(await seenAs(world, bearer(sign({ aud: 'hopward' })))).toBe('retail/kiosk')
    await refuses(bearer(sign()))
  })
})

describe('without jwtSvids', () => {
  const { sign, bearer, refuses } = useBundles()

  test('a JWT-SVID is refused, though the bundle holds its key', () => refuses(bearer(sign())))
})
