import { once } from 'node:events'
import { connect } from 'node:tls'
import { describe, expect, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { spiffeId } from '../support/company.js'
import { now } from '../support/issuer.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const HOUR = 3_600_000
const kiosk = spiffeId('retail/kiosk')
const scanner = spiffeId('retail/scanner', 'partner.test')
// The same subject as the company's root, so that only signatures tell the two apart.
const partner = createAuthority({ name: 'corp.test', keyType: 'rsa' })

const world = useWorld({
  policy({ agents }) {
    agents['retail/scanner'] = { identity: { spiffe: scanner }, scopes: ['inventory:read'], startsChains: true }
  },
  config(config, world) {
    config.trustDomains['partner.test'] = { bundle: world.write('certs/partner.test.pem', partner.cert) }
  },
})
const send = (caller) => caller.send('retail/inventory', message('check-stock'))
const holder = (certificate) => world.caller(undefined, { certificate })
const fromCorp = (options) => issue(world.authority, { uris: [kiosk], ...options })

describe('a valid X.509-SVID names its caller', () => {
  test.each([
    ['an EC key', 'retail/kiosk', () => fromCorp()],
    ['an RSA key', 'retail/kiosk', () => fromCorp({ keyType: 'rsa' })],
    ['DNS names beside the ID', 'retail/kiosk', () => fromCorp({ dnsNames: ['kiosk.corp.test'] })],
    [
      'an intermediate',
      'retail/kiosk',
      () => issue(createAuthority({ name: 'team', parent: world.authority }), { uris: [kiosk] }),
    ],
    ["a second trust domain's RSA root", 'retail/scanner', () => issue(partner, { uris: [scanner] })],
  ])('with %s', async (_, caller, certificate) => {
    const reply = await send(holder(certificate()))
    expect(reply.status).toBe(200)
    expect(await world.audit.find(reply.decision)).toMatchObject({ decision: 'allow', caller })
  })
})

describe('a certificate proves nothing', () => {
  const past = { notBefore: new Date(Date.now() - 2 * HOUR), notAfter: new Date(Date.now() - HOUR) }

  test.each([
    ['from an unknown authority', () => issue(createAuthority({ name: 'corp.test' }), { uris: [kiosk] })],
    ["from another trust domain's authority", () => issue(partner, { uris: [kiosk] })],
    [
      "from another domain's authority, with the right root attached",
      () => {
        const { cert, key } = issue(partner, { uris: [kiosk] })
        return { cert: cert + world.authority.cert, key }
      },
    ],
    ['for a trust domain that has no bundle', () => fromCorp({ uris: [spiffeId('retail/kiosk', 'other.test')] })],
    ['that has expired', () => fromCorp(past)],
    ['that is not valid yet', () => fromCorp({ notBefore: new Date(Date.now() + HOUR) })],
    [
      'under an expired intermediate',
      () => issue(createAuthority({ name: 'team', parent: world.authority, ...past }), { uris: [kiosk] }),
    ],
    ['signed by a leaf', () => issue({ ...fromCorp(), parent: world.authority }, { uris: [kiosk] })],
    ['that is an authority', () => fromCorp({ ca: true })],
    ['that may sign certificates', () => fromCorp({ keyUsage: ['digitalSignature', 'keyCertSign'] })],
    ['that may sign revocation lists', () => fromCorp({ keyUsage: ['digitalSignature', 'cRLSign'] })],
    ['with two IDs', () => fromCorp({ uris: [kiosk, spiffeId('retail/orders')] })],
    ['with the ID inside a DNS name', () => fromCorp({ uris: [], dnsNames: [`x.test, URI:${kiosk}`] })],
    ['with no path in its ID', () => fromCorp({ uris: ['spiffe://corp.test'] })],
    ['with a dot segment in its ID', () => fromCorp({ uris: ['spiffe://corp.test/ns/x/../retail/sa/kiosk'] })],
    ['with an escape in its ID', () => fromCorp({ uris: [kiosk.replace('kiosk', '%6biosk')] })],
    ['with a query in its ID', () => fromCorp({ uris: [`${kiosk}?x`] })],
  ])('%s', async (_, certificate) => {
    await world.expectRefusal('unauthenticated', () => send(holder(certificate())))
  })

  test('once it expires, even on a connection that is already open', async () => {
    const caller = holder(fromCorp({ notAfter: new Date((now() + 3) * 1000) }))
    expect((await send(caller)).status).toBe(200)
    await world.advanceClock(3000)
    await expect.poll(async () => (await send(caller)).status, { interval: 200 }).toBe(401)
  })
})

test.each([`${kiosk}-2`, `${kiosk}/child`, kiosk.replace('kiosk', 'Kiosk')])(
  'the valid ID %s is not the listed one',
  async (id) => {
    await world.expectRefusal('unknown_caller', () => send(holder(fromCorp({ uris: [id] }))))
  },
)

test('a bad certificate is final, whatever token comes with it', async () => {
  const certificate = issue(partner, { uris: [kiosk] })
  await world.expectRefusal('unauthenticated', () => send(world.caller('acme/buyer', { certificate })))
})

test('no header stands in for a certificate', async () => {
  const headers = {
    'x-forwarded-client-cert': `URI=${kiosk}`,
    'ssl-client-verify': 'SUCCESS',
    'ssl-client-cert': encodeURIComponent(fromCorp().cert),
    'x-forwarded-for': '127.0.0.1',
    'user-agent': 'kube-probe/1.33',
  }
  await world.expectRefusal('unauthenticated', () => send(world.caller(undefined, { headers })))
})

test.each(['TLSv1.2', 'TLSv1.3'])('a %s session cannot be resumed', async (maxVersion) => {
  async function visit(session) {
    const { port } = world.config.listen
    const socket = connect({ host: '127.0.0.1', port, ca: world.authority.cert, ...fromCorp(), maxVersion, session })
    const seen = {}
    socket.on('session', (ticket) => Object.assign(seen, { session: ticket }))
    await once(socket, 'secureConnect')
    Object.assign(seen, { resumed: socket.isSessionReused(), session: socket.getSession() })
    socket.write('GET /.well-known/jwks.json HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n')
    await once(socket.resume(), 'close')
    return seen
  }
  const { session } = await visit()
  expect(session).toBeInstanceOf(Buffer)
  expect((await visit(session)).resumed).toBe(false)
})
